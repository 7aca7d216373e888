"""What reasoning, doubtful scores and replaced scorers do to whole runs."""

import pytest
from msgspec.structs import replace
from opentelemetry.sdk.trace import TracerProvider

import dfah
from dfah_worker.scoring import scorers
from dfah_worker.scoring.truth import expected_answer
from support.processes import dfah as run_dfah
from support.runs import outcomes_of
from support.scripted import answer, make_agent, make_suite, manifest_of


def number_case(**truth):
    return dfah.Case(case_id="c", input="?", metadata={"answer_type": "number", **truth})


def replay(text, case, result=None, **settings):
    async def play(case, context):
        await context.tools.call("lookup", values=result)
        return answer(case, context).model_copy(update={"output_text": text})

    agent = make_agent(play)
    agent.replays_any_suite = True
    suite = make_suite().model_copy(update={"cases": [case]})
    return dfah.Replay(suite=suite, **settings).run(agent)


def test_a_draft_is_neither_decided_nor_scored(tmp_path):
    def length(answer):
        return len(answer.text)

    text = "<think>\nPerhaps 77.\nANSWER: 77\n</think>ANSWER: 5"
    names = ["accuracy", "unsupported_numbers", length]
    replay(text, number_case(expected=5), [5], out=tmp_path, scorers=names)
    expected = {"accuracy": 1, "unsupported_numbers": 0, "length": len("ANSWER: 5")}
    assert [(o.extras.scores, o.extras.score_doubts) for o in outcomes_of(tmp_path)] == [
        (expected, ())
    ] * 3


@pytest.mark.parametrize(
    "said",
    [
        "<think>\nDECISION: no\n</think>**DECISION: yes**",
        [
            {"type": "reasoning", "text": "DECISION: no"},
            {"type": "text", "text": "`DECISION: yes`"},
        ],
    ],
)
def test_a_traced_agent_is_read_through_reasoning_and_decoration(said, tmp_path):
    provider = TracerProvider(shutdown_on_exit=False)

    def play(_input):
        attributes = {
            "gen_ai.operation.name": "execute_tool",
            "gen_ai.tool.name": "lookup",
            "gen_ai.tool.call.arguments": "{}",
            "gen_ai.tool.call.result": "ok",
        }
        provider.get_tracer("test").start_span("lookup", attributes=attributes).end()
        return said

    agent = dfah.traced_agent(play, tracer_provider=provider)
    dfah.Replay(suite=make_suite(1), out=tmp_path).run(agent)
    assert [outcome.decision for outcome in outcomes_of(tmp_path)] == ["yes"] * 3


@pytest.mark.parametrize(
    ("truth", "is_unclear"),
    [
        ({"expected": "12.5%", "tolerance": 0.5}, True),
        ({"expected": 0.125, "tolerance": 0.5}, True),
        ({"expected": "25 bps", "tolerance": 1}, True),
        ({"expected": "$4.2bn", "tolerance": 0.1}, True),
        ({"expected": 1234, "tolerance": "2%"}, True),
        ({"expected": 1234, "relative_tolerance": 2}, True),
        ({"expected": "12.5%", "tolerance": "0.5%"}, False),
        ({"expected": "12.5%", "tolerance": 0.005}, False),
        ({"expected": 0, "tolerance": 0.5}, False),
        ({"expected": "$4.2bn", "tolerance": "50m", "relative_tolerance": "2%"}, False),
    ],
)
def test_a_tolerance_in_another_unit_is_doubted(truth, is_unclear):
    assert expected_answer(number_case(**truth), ()).has_unclear_tolerance is is_unclear


@pytest.mark.parametrize(
    ("expected", "given", "score"),
    [
        ("5m", "€5m", 1),
        ("€5m", "5m", 1),
        ("C$5m", "$5m", 1),
        ("$5m", "€5m", 0),
        ("5 days", "5 years", 0),
        ("1" * 30, "1" * 29 + "2", 0),
    ],
)
def test_accuracy_holds_to_a_currency_or_unit_that_both_state(expected, given, score):
    said = dfah.Answer(number_case(expected=expected), f"ANSWER: {given}", "value", (), (), ())
    assert scorers.BUILT_IN["accuracy"].function(said) == score


@pytest.mark.slow
def test_doubtful_scores_are_warned_of(tmp_path):
    case, names = number_case(expected="12.5%", tolerance=0.5), ["accuracy", "unsupported_numbers"]
    replay("ANSWER: 61%", case, list(range(100)), out=tmp_path / "run", scorers=names)
    printed = " ".join(run_dfah("analyze", tmp_path / "run", "--json").stdout.split())
    assert "in 3 episodes, the tolerance does not fit" in printed
    assert "in 3 episodes, the tool results hold so many numbers" in printed


@pytest.mark.slow
@pytest.mark.parametrize(("release", "is_mixed"), [("0.2.0", True), (dfah.__version__, False)])
def test_numbers_read_for_a_run_of_the_first_release_are_warned_of(release, is_mixed, tmp_path):
    async def play(case, context):
        return answer(case, context, "€5m")

    suite = make_suite().model_copy(update={"cases": [number_case()]})
    manifest = manifest_of(suite, library_version=release)
    agent = dfah.agent(play, manifest=manifest, tools=make_agent(play).tools, suite=suite)
    dfah.Replay(suite=suite, out=tmp_path).run(agent)
    assert (
        "one answer may count as two" in run_dfah("analyze", tmp_path, "--json").stdout
    ) is is_mixed


@pytest.mark.parametrize("out", ["run", None])
@pytest.mark.parametrize("name", ["accuracy", "unsupported_numbers"])
def test_a_half_paid_run_with_a_replaced_scorer_says_why_it_cannot_go_on(
    name, out, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    cases = [number_case(expected=5).model_copy(update={"case_id": each}) for each in "ab"]
    suite = make_suite().model_copy(update={"cases": cases})

    async def play(case, context):
        return answer(case, context, "5", cost_usd=0.01)

    agent = make_agent(play)
    agent.replays_any_suite = True
    settings = {"suite": suite, "out": out, "scorers": [name]}
    with monkeypatch.context() as earlier:
        old = scorers.BUILT_IN[name]._replace(pin=replace(scorers.BUILT_IN[name].pin, version="1"))
        earlier.setitem(scorers.BUILT_IN, name, old)
        earlier.setitem(scorers._loaded, old.pin, old)
        earlier.setattr(scorers, "_OF_VALUES", scorers.BUILT_IN["accuracy"])
        dfah.Replay(**settings, budget_usd=0.03, estimated_max_episode_cost_usd=0.01).run(agent)

    assert f"version 1 of the scorer {name}" in scorers.outdated([old.pin], suite)
    with pytest.raises(dfah.ConfigurationError, match=f"version 1 of the scorer {name}, which"):
        dfah.Replay(**settings).run(agent)
