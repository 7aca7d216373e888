"""Limits on scores, the confusion matrix and slices, from a suite file to what a user sees."""

import json
from collections import Counter
from itertools import combinations
from random import Random
from types import SimpleNamespace

import pytest

import dfah
from dfah_coordinator.measures.slices import SliceTally, exact_tail
from dfah_protocol.formats.slices import SliceField
from support.runs import stored_text
from support.scripted import answer, manifest_of
from support.tabled import command, group, run_table

SUITE = """
suite_id: sliced
suite_version: 1.0.0
decisions: [yes, no]
slice_by: [Region, channel]
cases: cases.csv
columns: {input: input}
"""


class RateLimitError(Exception):
    status_code = 429


async def play(case, context):
    """Right, except in the south. One replay crashes, and one is lost."""
    number = int(case.case_id)
    if number < 2 and context.replay_index == 0:
        raise (KeyError, RateLimitError)[number]
    return answer(case, context, "yes" if number < 20 else "no")


def length(given):
    return len(given.text)


def write_suite(folder, text=SUITE, region=lambda n: "north" if n < 20 else "south"):
    rows = [
        f"{n},q{n},{'ab'[n >= 15]},yes,{region(n)},{('web', 'app')[n % 2]},planted-{n}"
        for n in range(30)
    ]
    heading = "case_id,input,task,expected,Region,Channel,owner"
    (folder / "cases.csv").write_text("\n".join([heading, *rows]))
    (folder / "suite.yaml").write_text(text)
    return dfah.Suite.load(folder / "suite.yaml")


def run_suite(suite, out, scorers=("accuracy", length)):
    manifest = manifest_of(suite)
    agent = dfah.agent(play, manifest=manifest, tools=dfah.ToolRegistry(), suite=suite)
    settings = {"replays": 2, "scorers": scorers, "concurrency": 8}
    return dfah.Replay(suite=suite, out=out, **settings).run(agent)


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("scores")
    run_suite(write_suite(folder), folder / "run")
    return folder / "run"


def checks_of(run, *limits):
    policy = dfah.GatePolicy(scores=limits, require_complete=False)
    return dfah.Gate(policy).evaluate(dfah.Report.from_json(run)).checks[1:]


def test_an_episode_with_no_score_counts_against_either_kind_of_limit(run):
    least, most, low, high = checks_of(
        run,
        {"score": "accuracy", "task": "a", "min": 0.95, "max": 0.95, "min_low": 0.5, "max_high": 1},
    )

    assert (least.observed, least.passed) == (pytest.approx(28 / 30), False)
    assert (most.observed, most.passed) == (1, False)
    assert least.detail == "28 of 30 episodes scored, 2 without a score counted as 0"
    assert low.passed and low.observed < least.observed and high.passed
    assert low.name == "task[a].score[accuracy].min_low"


def test_tasks_weigh_alike_and_what_cannot_be_told_fails(run):
    overall, whole, unbounded, misspelt, elsewhere = checks_of(
        run,
        {"score": "accuracy", "min": 0.6},
        {"score": "length", "task": "b", "max": 13},
        {"score": "length", "max": 1000},
        {"score": "acuracy", "min": 0},
        {"score": "accuracy", "task": "c", "min": 0},
    )

    assert overall.passed and overall.observed == pytest.approx((28 / 30 + 5 / 15) / 2)
    assert whole.passed
    assert not unbounded.passed and "no score for 2 episodes" in unbounded.observed
    assert not misspelt.passed and "is 'accuracy' meant?" in misspelt.observed
    assert not elsewhere.passed and "no task 'c'" in elsewhere.observed


def test_the_report_has_the_confusion_matrix_and_the_slice_that_differs(run, tmp_path):
    found = json.loads(command("analyze", run, "--json").stdout)

    assert found["confusion"] == {
        "labels": ["yes", "no"],
        "rows": [{"expected": "yes", "decided": {"yes": 38, "no": 20}, "no_decision": 1}],
        "left_out": 1,
        "unlabelled_cases": 0,
    }
    differing = {(e["value"], e["measure"], e["is_worse"]) for e in found["slices"]["differing"]}
    assert differing == {("south", "score[accuracy]", True), ("south", "score[length]", True)}
    files = tmp_path / "page.html", tmp_path / "summary.md"
    shown = command("analyze", run, "--report", files[0], "--markdown", files[1]).stdout
    for text in (shown, *(file.read_text() for file in files)):
        assert "Region=south" in text and "38 of 59 episodes gave the expected label" in text


def test_the_confusion_matrix_says_which_cases_it_cannot_count(tmp_path):
    expected = ["yes", "yess", ["yes", "no"], None]
    cases = [
        dfah.Case(case_id=str(n), input=n, metadata={"expected": each})
        for n, each in enumerate(expected, 2)
    ]
    suite = dfah.Suite(suite_id="s", suite_version="1.0.0", decisions=("yes", "no"), cases=cases)
    run_suite(suite, tmp_path, scorers=())

    shown = command("analyze", tmp_path).stdout
    assert "2 of 2 episodes gave the expected label; not counting 3 cases" in shown


def test_a_slice_on_which_the_agent_always_fails_is_reported():
    regions = ("north",) * 20 + ("south",) * 6
    ids = [str(n) for n in range(len(regions))]
    fields = [SliceField("region", regions)]
    tally = SliceTally(
        SimpleNamespace(slices=fields, case_ids=ids, design=SimpleNamespace(scorers=()))
    )
    for name, region in zip(ids, regions, strict=True):
        tally(group([("yes" if region == "north" else None, ["a"])] * 2, name))

    [found] = tally.result().differing
    assert (found.value, found.measure, found.mean, found.is_worse) == (
        "south",
        "eligible",
        0,
        True,
    )


def test_a_limit_on_a_score_that_no_scorer_gives_is_refused_before_the_run(tmp_path):
    policy = dfah.GatePolicy(scores=[{"score": "acuracy", "min": 0.9}])
    with pytest.raises(dfah.ConfigurationError, match="'acuracy', but the run's scorers are: none"):
        run_table(tmp_path, {"c": [("yes", [])] * 2}, gate=policy)
    assert not (tmp_path / "plan.json").exists()


def test_only_the_named_fields_are_stored(run):
    assert "south" in stored_text(run) and "planted" not in stored_text(run)


def test_inspect_shows_the_cases_that_are_steadily_wrong(run):
    assert "Worst cases" in command("inspect", run).stdout
    worst = json.loads(command("inspect", run, "--json").stdout)["worst_scores"]["accuracy"]
    assert [(each["case_id"], each["score"]) for each in worst[:2]] == [("20", 0), ("21", 0)]

    assert "Expected: yes" in command("inspect", run, "--case", "20").stdout
    case = json.loads(command("inspect", run, "--case", "0", "--json").stdout)
    assert [each["scores"].get("accuracy") for each in case["scores"]] == [None, 1]


@pytest.mark.parametrize(
    ("change", "said"),
    [
        ({"text": SUITE.replace("Region", "regoin")}, "is 'region' meant"),
        ({"region": lambda n: "x" * 81}, "at most 80 characters"),
        ({"region": lambda n: "sk-" + "a1B2" * 10}, "looks like a credential"),
    ],
)
def test_a_field_that_cannot_be_sliced_by_is_refused_before_the_run(tmp_path, change, said):
    with pytest.raises(dfah.ConfigurationError, match=said):
        run_suite(write_suite(tmp_path, **change), tmp_path / "run")
    assert not (tmp_path / "run" / "plan.json").exists()


def test_other_fields_to_slice_by_make_another_design(run, tmp_path):
    suite = write_suite(tmp_path, SUITE.replace("Region, ", ""))
    with pytest.raises(dfah.DFAHError, match="slice_by"):
        run_suite(suite, run)


def test_the_exact_tail_is_the_share_of_all_draws():
    draws = Counter(sum(each < 4 for each in drawn) for drawn in combinations(range(11), 5))
    for seen in range(6):
        share = sum(count for marked, count in draws.items() if marked >= seen) / draws.total()
        assert exact_tail(11, 4, 5, seen) == pytest.approx(share)


def test_slices_that_do_not_differ_are_rarely_said_to():
    random, ids = Random(1), [str(n) for n in range(80)]
    steady, varied = [("yes", ["a"])] * 2, [("yes", ["a"]), ("no", ["b"])]
    groups = [group(varied if n % 4 == 0 else steady, name) for n, name in enumerate(ids)]

    def finds_any():
        fields = [SliceField(name, tuple(random.choices("abcde", k=80))) for name in "wxyz"]
        plan = SimpleNamespace(slices=fields, case_ids=ids, design=SimpleNamespace(scorers=()))
        tally = SliceTally(plan)
        for each in groups:
            tally(each)
        return bool(tally.result().differing)

    assert sum(finds_any() for _ in range(200)) <= 10
