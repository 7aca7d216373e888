"""Scorers, value answers and transcripts, in plain runs."""

import asyncio
import json
import shutil
import sys

import pytest

import dfah
from support.processes import dfah as run_dfah
from support.processes import eventually
from support.runs import outcomes_of
from support.scripted import AGENT, answer, make_agent, make_suite

JUDGE = """
def judge(answer):
    return len(answer.tool_calls) + answer.case.input["secret_input"]

async def blocks(answer):
    __import__("time").sleep(600)

def crashes(answer):
    __import__("os")._exit(3)
"""


def suite_with(*metadata, **fields):
    cases = [dfah.Case(case_id=f"c{n}", input=n, metadata=each) for n, each in enumerate(metadata)]
    return make_suite().model_copy(update={"cases": cases, **fields})


def saying(text_for, suite, tools=()):
    async def play(case, context):
        for tool in tools:
            await context.tools.call(tool, revenue=1234000000)
        return answer(case, context).model_copy(update={"output_text": text_for(case, context)})

    agent = make_agent(play)
    agent.replays_any_suite = True
    return lambda folder, **settings: dfah.Replay(suite=suite, out=folder, **settings).run(agent)


def scores(folder):
    return [outcome.extras and outcome.extras.scores for outcome in outcomes_of(folder)]


def test_accuracy_is_apart_from_agreement_and_the_agent_never_sees_the_truth(tmp_path):
    seen = []

    def always_yes(case, _context):
        seen.append(dict(case.metadata))
        return "DECISION: yes"

    # YAML reads an unquoted `no` as False.
    suite = suite_with({"expected": False, "expected_tools": ["lookup"], "desk": "fx"})
    report = saying(always_yes, suite)(tmp_path, scorers=["accuracy"])
    assert (report.dar, scores(tmp_path)) == (1, [{"accuracy": 0}] * 3)
    assert seen == [{"desk": "fx"}] * 3


def test_with_no_scorer_only_a_case_with_an_answer_type_hides_its_metadata(tmp_path):
    seen = {}

    def note(case, _context):
        seen[case.case_id] = dict(case.metadata)
        return "DECISION: yes"

    saying(note, suite_with({"expected": "no"}, {"expected": 1, "answer_type": "text"}))(tmp_path)
    assert seen == {"c0": {"expected": "no"}, "c1": {"answer_type": "text"}}


@pytest.mark.parametrize(
    ("truth", "right"),
    [
        ({"expected": "1.2bn"}, [1, 1, 0, 0]),
        ({"expected": 1234000000, "tolerance": "34m"}, [1, 1, 1, 0]),
        ({"expected": 1234000000, "relative_tolerance": "2%"}, [0, 0, 1, 0]),
    ],
)
def test_a_value_is_compared_after_it_is_normalised(tmp_path, truth, right):
    texts = ["ANSWER: $1.2bn", "ANSWER: 1,200,000,000", "ANSWER: 1.23 billion", "No idea."]
    suite = suite_with({"answer_type": "number", **truth}, decisions=())
    replay = saying(lambda _case, context: texts[context.replay_index], suite)
    assert replay(tmp_path / "three").dar == pytest.approx(2 / 3)
    replay(tmp_path / "four", replays=4, scorers=["accuracy"])
    assert [each["accuracy"] for each in scores(tmp_path / "four")] == right
    assert "1200000000" not in repr(outcomes_of(tmp_path / "four"))


def test_tool_selection_and_unsupported_numbers(tmp_path):
    suite = suite_with({"expected_tools": "lookup; price; rate; audit"})
    replay = saying(
        lambda *_: "$1.2bn, up 9%\nDECISION: yes", suite, ["lookup", "lookup", "screen"]
    )
    replay(tmp_path, scorers=["tool_precision", "tool_recall", "unsupported_numbers"])
    expected = {"tool_precision": 0.5, "tool_recall": 0.25, "unsupported_numbers": 0.5}
    assert scores(tmp_path) == [expected] * 3


def raises(answer):
    raise KeyError("planted")


def exits(answer):
    sys.exit(1)


def says_nan(answer):
    return float("nan")


def says_text(answer):
    return "4"


async def hangs(answer):
    await asyncio.Event().wait()


def abstains(answer):
    return None


def test_a_scorer_that_fails_leaves_its_score_unavailable_and_the_episode_intact(tmp_path):
    failing = [raises, exits, says_nan, says_text, hangs]
    replay = saying(lambda *_: "DECISION: yes", suite_with({"expected": "yes"}))
    settings = {"scorers": [*failing, abstains, "accuracy"], "concurrency": 3}
    assert replay(tmp_path, episode_timeout_s=2, **settings).dar == 1
    assert scores(tmp_path) == [{"accuracy": 1} | {each.__name__: None for each in failing}] * 3


@pytest.mark.parametrize(
    ("metadata", "scorer", "complaint"),
    [
        ({}, "accuracy", "needs `expected`"),
        ({"expected": "12"}, "accuracy", "case 'c0': expected is none of the suite's decisions"),
        ({"expected": "many", "answer_type": "number"}, "accuracy", "must be one number"),
        ({"expected": 1, "answer_type": "numeric"}, "accuracy", "label, number, text or free_text"),
        ({"expected_tools": 3}, "tool_recall", "must list"),
        ({}, "acuracy", "no scorer 'acuracy'"),
    ],
)
def test_truth_that_cannot_be_scored_is_refused_before_any_call(
    tmp_path, metadata, scorer, complaint
):
    with pytest.raises(dfah.ConfigurationError, match=complaint):
        saying(lambda *_: "", suite_with(metadata))(tmp_path / "run", scorers=[scorer])
    assert not (tmp_path / "run").exists()


def test_a_run_pins_the_version_of_its_scorer(tmp_path, monkeypatch):
    replay = saying(lambda *_: "DECISION: yes", suite_with({}))
    monkeypatch.setattr(abstains, "version", "1", raising=False)
    replay(tmp_path, scorers=[abstains])
    pinned = json.loads((tmp_path / "plan.json").read_text())["design"]["scorers"]
    assert pinned == [{"name": "abstains", "version": "1"}]
    abstains.version = "2"
    with pytest.raises(dfah.DFAHError, match="scorers"):
        replay(tmp_path, scorers=[abstains])


@pytest.mark.slow
def test_scores_and_transcripts_come_back_from_child_processes(tmp_path):
    (tmp_path / "rubric.py").write_text(JUDGE)
    flags = ["--scorer", "rubric:judge", "--transcripts", "--workers", 1, "--isolation", "process"]
    done = run_dfah("run", "--agent", AGENT, *flags, "--concurrency", 1, "--out", "r", cwd=tmp_path)
    assert "judge 2.500" in done.stdout

    files = sorted((tmp_path / "r/transcripts").iterdir())
    transcript = json.loads(files[0].read_text())
    assert (len(files), transcript["output_text"]) == (12, "DECISION: yes")
    assert transcript["tool_calls"][0]["result"] == {"id": transcript["case_id"]}
    assert "secret_input" in transcript["input"]
    assert "secret_input" not in repr(outcomes_of(tmp_path / "r"))
    run_dfah("pull", tmp_path / "r", tmp_path / "copy")
    assert not (tmp_path / "copy/transcripts").exists()
    shutil.rmtree(tmp_path / "r/transcripts")
    assert dfah.Report.from_json(tmp_path / "r").artifacts_verified


@pytest.mark.parametrize(
    ("scorer", "limit"),
    [("blocks", ["--episode-timeout-s", 2]), ("crashes", ["--isolation", "process"])],
)
@pytest.mark.slow
def test_a_scorer_that_holds_the_loop_or_ends_its_process_costs_only_its_score(
    tmp_path, scorer, limit
):
    (tmp_path / "rubric.py").write_text(JUDGE)
    flags = ["--scorer", f"rubric:{scorer}", "--scorer", "unsupported_numbers", "--out", "r"]
    flags += ["--sample-rate", 0.25, "--replays", 2]
    done = run_dfah("run", "--agent", AGENT, *flags, *limit, cwd=tmp_path)
    assert "status=complete" in done.stdout and scores(tmp_path / "r") == [{scorer: None}] * 2


def test_a_worker_scores_only_with_what_it_was_started_with(fleet, tmp_path):
    (tmp_path / "rubric.py").write_text(JUDGE)
    fleet.coordinator()
    lacking = fleet.worker()
    run = fleet.submit("--scorer", "rubric:judge")
    eventually(lambda: "start it with --scorer" in lacking.log.read_text())
    assert not fleet.calls()
    lacking.terminate()
    fleet.worker("--scorer", "rubric:judge")
    assert fleet.report(run)["episodes_completed"] == 12
    assert sorted(each["judge"] for each in scores(run))[::3] == [1, 2, 3, 4]
