"""What an agent returns or raises, and what the run makes of it."""

import asyncio
import json
import math
import sys
import threading

import pytest

import dfah
from dfah.parse import parse_decision
from support.runs import outcomes_of, replay, stored_text
from support.scripted import answer, make_agent


async def looks_up(case, context):
    await context.tools.call("lookup", id="planted-argument")
    return answer(case, context)


def raising(error):
    def play(case, context):
        raise error

    return play


async def calls_unknown_tool(case, context):
    await context.tools.call("sk-" + "x" * 30)


async def ignores_tool_error(case, context):
    with pytest.raises(dfah.ToolExecutionError):
        await context.tools.call("lookup", unhashable={1, 2})
    return answer(case, context)


async def hides_a_call(case, context):
    result = answer(case, context)
    await context.tools.call("lookup")
    return result


@pytest.mark.parametrize(
    ("play", "status", "kind"),
    [
        (looks_up, "valid", None),
        (raising(TypeError("planted-text")), "provider_error", "TypeError"),
        (raising(TimeoutError()), "provider_error", "episode_timeout"),
        (raising(asyncio.CancelledError()), "provider_error", "CancelledError"),
        (raising(StopIteration()), "provider_error", "RuntimeError"),
        (lambda case, context: sys.exit(1), "provider_error", "SystemExit"),
        (lambda case, context: "DECISION: yes", "contract_error", "AgentContractError"),
        (lambda case, context: answer(case, context, model="x"), "contract_error", "ValueError"),
        (hides_a_call, "contract_error", "AgentContractError"),
        (calls_unknown_tool, "tool_error", "ToolExecutionError"),
        (ignores_tool_error, "tool_error", "tool_capture_incomplete"),
        (lambda case, context: answer(case, context, "planted"), "parse_failure", "parse_failure"),
    ],
)
def test_each_ending_has_its_status_and_leaves_no_content_behind(play, status, kind, tmp_path):
    report = replay(make_agent(play, cases=1), tmp_path, replays=2)

    assert {(each.status, each.error_kind) for each in outcomes_of(tmp_path)} == {(status, kind)}
    assert report.metrics_available == (status == "valid")
    for content in ("planted", "secret_input", "sk-x"):
        assert content not in stored_text(tmp_path)


def test_arguments_are_stored_only_on_request_and_never_a_credential(tmp_path):
    async def play(case, context):
        await context.tools.call("lookup", id="planted-argument", key="sk-" + "x" * 30)
        return answer(case, context)

    replay(make_agent(play), tmp_path, capture_tool_arguments=True)

    assert "planted-argument" in stored_text(tmp_path)
    assert "sk-x" not in stored_text(tmp_path)


def test_every_replay_is_a_real_call(tmp_path):
    answers, keys = iter(["yes", "no", "yes"]), set()

    def play(case, context):
        keys.add(context.idempotency_key)
        return answer(case, context, next(answers))

    report = replay(make_agent(play, cases=1), tmp_path)

    assert (report.dar, len(keys)) == (2 / 3, 3)


def test_results_that_json_cannot_tell_apart_never_agree(tmp_path):
    results = iter([[math.nan], [-math.inf], [None]])

    report = replay(make_agent(looks_up, cases=1, lookup=lambda id: next(results)), tmp_path)

    assert [each.status for each in outcomes_of(tmp_path)].count("tool_error") == 2
    assert json.loads(report.to_json(), parse_constant=pytest.fail)["dar"] is None


@pytest.mark.parametrize("cost", [math.nan, None])
def test_a_cost_that_is_not_a_number_is_charged_the_reservation(cost, tmp_path):
    agent = make_agent(lambda case, context: answer(case, context, cost_usd=cost), cases=1)

    report = replay(agent, tmp_path, budget_usd=1, estimated_max_episode_cost_usd=0.25)

    assert report.total_cost_usd == 0.75


@pytest.mark.parametrize("blocker", ["agent", "tool"])
def test_blocking_code_runs_side_by_side(blocker, tmp_path):
    everyone = threading.Barrier(60)

    def play(case, context):
        if blocker == "agent":
            everyone.wait(60)
        context.tools.call_sync("lookup")
        return answer(case, context)

    def lookup():
        return blocker == "tool" and everyone.wait(60) < 0

    report = replay(make_agent(play, cases=20, lookup=lookup), tmp_path, concurrency=60)

    assert report.status == "complete"


@pytest.mark.parametrize("blocker", ["agent", "tool"])
def test_blocking_code_is_timed_out(blocker, tmp_path):
    released = threading.Event()
    agent = make_agent(
        looks_up if blocker == "tool" else lambda case, context: released.wait(),
        cases=1,
        lookup=lambda id: released.wait(),
    )

    replay(agent, tmp_path, concurrency=3, episode_timeout_s=0.1)
    released.set()

    assert [each.error_kind for each in outcomes_of(tmp_path)] == ["episode_timeout"] * 3


async def test_parallel_calls_keep_the_order_in_which_they_were_requested():
    second_is_done = asyncio.Event()

    async def screen():
        second_is_done.set()

    session = make_agent(answer, lookup=second_is_done.wait, screen=screen).tools.session()
    await asyncio.gather(session.call("lookup"), session.call("screen"))

    assert [(call.name, call.call_id, call.result_state) for call in session.calls] == [
        ("lookup", "tool-0000", "observed_nonempty"),
        ("screen", "tool-0001", "observed_empty"),
    ]


@pytest.mark.parametrize(
    ("text", "label"),
    [
        ("DECISION: yes", "yes"),
        ("Because.\r\n  decision : NO!  \r\nDone", "no"),
        ("**DECISION: yes**", None),
        ("DECISION: yes\nDECISION: yes", None),
        ("My DECISION: yes", None),
        ("DECISION: maybe", None),
        ("DECISION: yes or no", None),
    ],
)
def test_the_parser_takes_exactly_one_plain_marker(text, label):
    decision, provenance = parse_decision(text, ["Yes", "no"])

    assert (decision and decision.label, provenance.accepted) == (label, label is not None)
