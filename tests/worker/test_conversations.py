"""Playing the turns of a conversation."""

import asyncio
import json

import pytest
from click.testing import CliRunner
from opentelemetry.sdk.trace import TracerProvider

import dfah
from dfah.cli import cli
from dfah_protocol.turn_costs import joined_spending
from dfah_worker.scoring.facts import expected_facts
from support.runs import outcomes_of, stored_text
from support.scripted import answer, make_agent, make_suite

TURNS = ["I am Ada", {"user": "Who am I?", "expected": ["Ada", "planted fact"]}, "Decide"]


def replay(function, out, *, case=None, **settings):
    agent = function if hasattr(function, "manifest") else make_agent(function)
    agent.replays_any_suite = True
    cases = [dfah.Case(case_id="c", **(case or {"turns": TURNS}))]
    suite = make_suite().model_copy(update={"cases": cases})
    report = dfah.Replay(suite=suite, out=out, replays=2, **settings).run(agent)
    return report, outcomes_of(out)


def said(case, context, text, **keywords):
    return answer(case, context, **keywords).model_copy(update={"output_text": text})


@pytest.mark.parametrize("in_thread", [False, True])
def test_each_turn_gets_the_earlier_ones_and_the_last_decides(in_thread, tmp_path):
    seen = []

    def talk(case, context, history, conversation_id):
        seen.append((case, history, conversation_id, context.idempotency_key))
        decision = "yes" if case.input == "Decide" else "no"
        return said(case, context, f"<think>hm</think>Ada\nDECISION: {decision}", cost_usd=0.25)

    async def talk_async(case, context, *, history=None, conversation_id=None):
        return talk(case, context, history, conversation_id)

    report, outcomes = replay(talk if in_thread else talk_async, tmp_path, scorers=["retention"])

    assert [case.input for case, *_ in seen[:3]] == ["I am Ada", "Who am I?", "Decide"]
    assert seen[1][1] == [
        {"role": "user", "content": "I am Ada"},
        {"role": "assistant", "content": "Ada\nDECISION: no"},
    ]
    assert "Decide" not in repr(seen[:2])
    assert "planted" not in repr(seen) + stored_text(tmp_path)
    ids, keys = [each[2] for each in seen], {each[3] for each in seen}
    assert (ids, len(set(ids)), len(keys)) == ([ids[0]] * 3 + [ids[3]] * 3, 2, 6)
    assert [(o.decision, o.cost_usd, o.extras.scores) for o in outcomes] == [
        ("yes", 0.75, {"retention": 0.5})
    ] * 2
    assert json.loads((tmp_path / "plan.json").read_text())["format"] == 2


def test_a_case_with_no_facts_has_no_retention_even_if_it_gives_no_decision(tmp_path):
    def talk(case, context, history):
        return said(case, context, "Ada")

    agent, suite = make_agent(talk), make_suite()
    agent.replays_any_suite = True
    cases = [dfah.Case(case_id="facts", turns=TURNS), dfah.Case(case_id="none", turns=["a", "b"])]
    suite = suite.model_copy(update={"cases": cases})
    dfah.Replay(suite=suite, out=tmp_path, replays=2, scorers=["retention"]).run(agent)

    shown = CliRunner().invoke(cli, ["analyze", str(tmp_path)]).stdout

    assert "retention 0.500" in shown and "counted as the worst" not in shown


def test_expected_facts_are_hidden_with_no_scorer_too(tmp_path):
    async def talk(case, context, history):
        assert not case.metadata and not dfah.current_episode().metadata
        return answer(case, context)

    assert replay(talk, tmp_path)[0].dar == 1


def test_an_agent_that_would_forget_is_refused_by_name_before_it_is_called(tmp_path):
    def forgetful(*_):
        pytest.fail("it was called")

    def keeps_a_session(_, conversation_id):
        pytest.fail("it was called")

    provider = TracerProvider(shutdown_on_exit=False)
    for agent in (make_agent(forgetful), dfah.traced_agent(forgetful, tracer_provider=provider)):
        with pytest.raises(dfah.ConfigurationError, match="forgetful would forget.*`history`"):
            replay(agent, tmp_path)
    later = {"input": "and?", "history": [{"user": "hi"}, {"assistant": "hello"}]}
    with pytest.raises(dfah.ConfigurationError, match="keeps_a_session cannot be given a history"):
        replay(dfah.traced_agent(keeps_a_session, tracer_provider=provider), tmp_path, case=later)
    assert not (tmp_path / "plan.json").exists()


def test_a_case_with_one_input_leaves_a_default_alone(tmp_path):
    async def talk(case, context, history="mine"):
        return answer(case, context, "yes" if history == "mine" else "no")

    _, outcomes = replay(talk, tmp_path, case={"input": "hi"})
    assert [(each.decision, each.turn_ends) for each in outcomes] == [("yes", ())] * 2


async def _hangs(case, context):
    await asyncio.Event().wait()


async def _ignores_its_timeout(case, context):
    try:
        await asyncio.Event().wait()
    except asyncio.CancelledError:
        return answer(case, context)


async def _calls_twice(case, context):
    await context.tools.call("lookup")
    await context.tools.call("lookup")


async def _asks_another_model(case, context):
    return answer(case, context, model="other", cost_usd=0.5)


async def _gets_past_an_error(case, context):
    with pytest.raises(dfah.ToolExecutionError):
        await context.tools.call("unknown")
    return answer(case, context, cost_usd=0.5)


@pytest.mark.parametrize(
    ("second_turn", "error_kind", "cost_usd"),
    [
        (_hangs, "episode_timeout", 0.5),
        (_ignores_its_timeout, "episode_timeout", 0.5),
        (_calls_twice, "tool_call_limit", 0.5),
        (_asks_another_model, "ValueError", 1),
        (_gets_past_an_error, "tool_capture_incomplete", 1),
    ],
)
def test_a_turn_that_fails_ends_the_episode_and_earlier_turns_are_still_paid(
    second_turn, error_kind, cost_usd, tmp_path
):
    asked = set()

    async def talk(case, context, history):
        asked.add(case.input)
        if history:
            return await second_turn(case, context)
        await context.tools.call("lookup")
        return answer(case, context, cost_usd=0.5)

    timeout_s = 0.3 if error_kind == "episode_timeout" else None
    limits = {"episode_timeout_s": timeout_s, "max_tool_calls": 2, "concurrency": 2}
    report, outcomes = replay(talk, tmp_path, transcripts=True, **limits)

    assert [(o.error_kind, o.decision, o.cost_usd) for o in outcomes] == [
        (error_kind, None, cost_usd)
    ] * 2
    assert (report.dar, asked) == (None, {"I am Ada", "Who am I?"})
    transcript = json.loads(next(tmp_path.glob("transcripts/**/*.json")).read_text())
    first = {"input": "I am Ada", "output_text": "DECISION: yes", "calls_so_far": 1}
    assert transcript["turns"][0] == first


def test_one_turn_of_unknown_cost_leaves_the_whole_unknown():
    counted = dfah.Usage(input_tokens=7, provider_usage={"model_calls": 1})
    cost, usage = joined_spending([(0.5, counted), (0.25, counted)])
    assert (cost, usage.input_tokens, usage.provider_usage) == (0.75, 14, {"model_calls": 2})
    cost, usage = joined_spending([(0.5, counted), (None, dfah.Usage())])
    assert (cost, usage.total_tokens) == (None, 0)


@pytest.mark.parametrize(
    ("fact", "stated", "missed"),
    [
        ("Ada", "Hello, **ADA**.", "You are in Canada."),
        ("A-4471", "order A‑4471.", "order A-44712"),
        ("New York", "in new\nyork", "in York"),
        (42, "You said 42.", "You said 42.5, or 420, or -42."),
        ("$1,200", "It is 1200 USD.", "It is €1,200."),
        ("12.5%", "about 12.50 percent", "12.5"),
        ("007", "agent 007", "agent 7"),
        ("3 kettles", "3 kettles", "3 toasters"),
        ("2024-03-01", "on 2024-03-01", "in 2024"),
        ("東京", "私は東京に住む", "京都"),
        ({"fact": 100, "tolerance": 1}, "near 100.5", "near 102"),
    ],
)
def test_a_fact_is_found_as_whole_words_or_as_a_number(fact, stated, missed):
    (found,) = expected_facts(dfah.Case(case_id="c", input="", metadata={"expected_facts": [fact]}))
    assert (found.is_stated_in(stated), found.is_stated_in(missed)) == (True, False)


def test_a_fact_for_a_turn_that_does_not_exist_is_refused_unspent(tmp_path):
    case = {"turns": ["a", "b"], "metadata": {"expected_facts": [{"turn": 3, "fact": "x"}]}}
    with pytest.raises(dfah.ConfigurationError, match="turn 3, but the turns are 1 to 2"):
        replay(lambda case, context, history: 1 / 0, tmp_path, case=case, scorers=["retention"])
