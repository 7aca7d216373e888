"""Why a case diverged: two transcripts side by side."""

import asyncio
import json
import shutil

import pytest
from hypothesis import given
from hypothesis import strategies as st

from dfah._loading.agents import load_agent
from dfah._pages.side_by_side import explanation
from dfah_coordinator.measures.dialogue import dialogue_of
from dfah_coordinator.measures.side_by_side import side_by_side
from dfah_protocol.formats.transcript import Transcript
from dfah_tracing.model_turns import ModelTurn, joined
from support.runs import replay, side_by_side_of, stored_text
from support.scripted import answer, make_agent
from support.services import reply_with, serving

ASKED = [{"role": "system", "content": "Be careful."}, {"role": "user", "content": "Pay?"}]


def calls(*names, prefix="c", **arguments):
    listed = [
        {"id": f"{prefix}{name}", "function": {"name": name, "arguments": json.dumps(arguments)}}
        for name in names
    ]
    return {"role": "assistant", "tool_calls": listed}


def result(name, content="clear", prefix="c"):
    return {"role": "tool", "tool_call_id": f"{prefix}{name}", "content": content}


def said(text):
    return {"role": "assistant", "content": text}


def transcript(*messages, error=None, output=None):
    return Transcript(1, "a", 0, 0, "success", error, "Pay?", [], [*messages], output)


SCREENED = [*ASKED, calls("screen"), result("screen"), said("yes")]


@pytest.mark.parametrize(
    ("other", "source", "at"),
    [
        (transcript(*SCREENED), None, None),
        (transcript(*ASKED, said("yes")), "model", 2),
        (transcript(*SCREENED[:3], result("screen", "hit"), said("no")), "tool", 3),
        (transcript({"role": "system", "content": "It is 9:15."}, *SCREENED[1:]), "request", 0),
        (transcript(*SCREENED[:4], error="TimeoutError"), "error", 4),
        (transcript(*SCREENED, output="DECISION: no"), "agent", 5),
        (transcript(*SCREENED[:4], {"role": "user", "content": "Be brief."}), "agent", 4),
    ],
)
def test_the_first_difference_is_traced_to_where_it_came_from(other, source, at):
    pair = side_by_side(transcript(*SCREENED), other)
    assert (pair.source, pair.first_difference) == (source, at)


def screenshot(name):
    return {"role": "user", "content": [{"type": "image_url", "image_url": {"url": name}}]}


@pytest.mark.parametrize(
    ("one", "other", "is_blamed"),
    [
        (screenshot("a.png"), screenshot("b.png"), False),
        ({"role": "tool", "tool_call_id": "cscreen"},) * 2 + (False,),
        (result("screen", [1, 2]), result("screen", [1, 2]), True),
    ],
)
def test_the_model_is_not_blamed_after_what_a_transcript_does_not_show(one, other, is_blamed):
    left = transcript(*SCREENED[:3], one, said("yes"))
    right = transcript(*SCREENED[:3], other, said("no"))
    (told,) = explanation(side_by_side(left, right))
    assert ("sent the same messages" in told) == is_blamed != ("may have parted" in told)


def test_ids_and_the_order_of_parallel_results_are_no_difference():
    one = transcript(calls("a", "b"), result("a", "1"), result("b", "2"))
    other = transcript(calls("a", "b", prefix="x"), result("b", "2", "x"), result("a", "1", "x"))
    assert side_by_side(one, other).first_difference is None


def test_wording_and_ignored_arguments_do_not_hide_where_the_calls_part():
    def path(words, nonce, last):
        return transcript(said(words), calls("a", nonce=nonce), result("a"), calls(last))

    pair = side_by_side(path("Let me see.", 1, "b"), path("One moment.", 2, "c"), ("nonce",))
    assert (pair.first_difference, pair.first_different_call) == (0, 3)


_MESSAGES = st.lists(
    st.sampled_from([*SCREENED, calls("a", "b"), result("a"), said("no")]), min_size=1
)


@given(_MESSAGES, _MESSAGES)
def test_each_side_is_shown_whole_and_in_order(a, b):
    pair = side_by_side(transcript(*a), transcript(*b))
    assert [row.left for row in pair.rows if row.left] == dialogue_of(transcript(*a))
    assert [row.right for row in pair.rows if row.right] == dialogue_of(transcript(*b))
    assert not any(row.differs for row in pair.rows[: pair.first_difference])


def test_a_model_that_keeps_its_own_state_still_gives_each_message_once():
    turns = [ModelTurn(ASKED, [calls("screen")]), ModelTurn([result("screen")], [said("yes")])]
    assert joined(turns) == SCREENED


async def _skips_once(case, context):
    if context.replay_index != 1:
        await context.tools.call("screen", name="\x1b[31mAcme")
    return answer(case, context)


def test_an_adapter_that_keeps_no_messages_is_shown_by_its_calls(tmp_path, command):
    replay(make_agent(_skips_once), "run", transcripts=True)
    pair, usual, other = side_by_side_of("run", "c0000")
    assert (pair["replays"], pair["source"], pair["has_messages"]) == ([0, 1], "agent", False)
    assert usual[1:] == [("call", "screen"), ("result", "screen"), ("answer", "DECISION: yes")]
    shown = command("inspect", "run", "--case", "c0000").stdout
    assert "> Call of screen" in shown and "keep_messages" in shown and "\x1b" not in shown
    assert "are the same" in command("inspect", "run", "--case", "c0000", "--pair", 0, 2).stdout
    refused = command("inspect", "run", "--case", "c0000", "--pair", 0, 3, expect=1)
    assert "its replays are 0 to 2" in refused.output
    shutil.rmtree("run/transcripts")
    assert "does not hold the transcripts" in command("inspect", "run", "--case", "c0000").stderr


async def _keeps_and_hangs(case, context):
    context.keep_messages(messages := [*ASKED])
    messages.append(said("Half of \ud83d is odd."))
    if context.replay_index == 1:
        await asyncio.Event().wait()
    messages.append(said("DECISION: yes"))
    return answer(case, context)


def test_the_messages_before_a_timeout_are_kept_and_only_on_request(tmp_path):
    agent, limits = make_agent(_keeps_and_hangs, cases=1), {"episode_timeout_s": 0.5}
    replay(agent, tmp_path / "run", transcripts=True, **limits)
    pair, _, failed = side_by_side_of(tmp_path / "run", "c0000")
    assert (pair["source"], [part for part, _ in failed[-2:]]) == ("error", ["text", "error"])
    replay(agent, tmp_path / "plain", **limits)
    assert "Be careful" not in stored_text(tmp_path / "plain")


def test_a_service_s_messages_are_kept(tmp_path):
    with serving(tmp_path) as service:
        service.respond = lambda _: reply_with(*["lookup"] * (len(service.requests) != 2))
        replay(load_agent(service.describe()), tmp_path / "run", transcripts=True)
    pair, usual, _ = side_by_side_of(tmp_path / "run", "a")
    assert (pair["source"], usual[:2]) == ("model", [("user", "question"), ("call", "lookup")])
