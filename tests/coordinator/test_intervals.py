import csv
import importlib
import json
from collections import Counter
from math import comb
from statistics import fmean, stdev

import pytest
from hypothesis import given
from hypothesis import strategies as st

from dfah_coordinator.measures.estimates import coin_score
from dfah_coordinator.measures.intervals import (
    UNBOUNDED,
    Verdict,
    mean_interval,
    paired_difference,
    pairwise_agreement,
    scale_of_measure,
    student_quantile,
    wilson,
)
from support.processes import REPOSITORY, dfah, shared
from support.tabled import command


@pytest.mark.parametrize(
    ("model", "replays"),
    [("gpt-oss_20b", 8), ("gemini-2.0-flash", 3), ("claude-sonnet-4-20250514", 3)],
)
@pytest.mark.slow
def test_intervals_match_the_published_ones(tmp_path, model, replays):
    recording = {"RECITE_FILE": shared("data/paper/episodes.jsonl"), "RECITE_MODEL": model}
    flags = ("--agent", "examples.recite:agent", "--replays", replays, "--concurrency", 32)
    dfah("run", *flags, "--out", tmp_path / "run", cwd=REPOSITORY, env=recording)
    shown = json.loads(command("analyze", tmp_path / "run", "--json").stdout)
    ours = shown["intervals"]
    ours |= {"tar": ours["tar_seq"], "tar_multiset": ours["tar_bag"]}
    # The paper has two more gaps than a report shows.
    for name, tar in {"gap_multiset": "bag", "gap_set": "set"}.items():
        gaps = [(case["task"], case["dar"] - case["tar"][tar]) for case in shown["case_reports"]]
        ours[name] = vars(mean_interval(gaps, scale_of_measure("gap", replays)))
    rows = csv.DictReader(shared("data/paper/intervals.csv").read_text().splitlines())
    published = {row["metric"]: row for row in rows if row["model"] == model}
    assert len(published) == 7
    for name, row in published.items():
        assert ours[name]["point"] == pytest.approx(float(row["point"]), abs=1e-9)
        for end in ("low", "high"):
            assert abs(ours[name][end] - float(row[f"ci_{end}"])) <= 0.015


@pytest.fixture
def simulation(monkeypatch):
    monkeypatch.syspath_prepend(REPOSITORY)
    return importlib.import_module("benchmarks.verdicts")


@pytest.mark.slow
def test_intervals_cover_the_truth_when_a_few_cases_are_wild(simulation):
    assert min(simulation.coverage(simulation.MIXTURES[0], trials=100).values()) >= 0.93


@pytest.mark.slow
@pytest.mark.parametrize("cases", [6, 23, 42])
def test_no_share_of_wild_cases_is_covered_less_than_93_times_in_100(cases):
    samples = (Counter({("task", 0.1): k, ("task", 1.0): cases - k}) for k in range(cases + 1))
    found = [mean_interval(+sample, scale_of_measure("dar", 10)) for sample in samples]
    for share in (step / 1000 for step in range(1, 1000)):
        held = (k for k, each in enumerate(found) if each.low <= 1 - 0.9 * share <= each.high)
        assert sum(comb(cases, k) * share**k * (1 - share) ** (cases - k) for k in held) >= 0.93


@pytest.mark.slow
def test_verdicts_between_equal_agents_are_rare(simulation):
    for scenario in (simulation.EQUAL[1], simulation.EQUAL[-1]):
        assert 0.01 <= simulation.compared(scenario, trials=300)["any"] <= 0.07
        assert simulation.studied(scenario, trials=150)["any"] <= 0.07
    assert simulation.studied(simulation.EQUAL[0], trials=600)["any"] <= 0.05


@pytest.mark.slow
def test_verdicts_find_about_as_much_as_a_t_test(simulation):
    flips = simulation.compared(simulation.LESS_STEADY[0], trials=20)
    loss = simulation.studied(simulation.LESS_ACCURATE[0], trials=20)
    turned = simulation.studied(simulation.LESS_ACCURATE[-1], trials=60)
    for found in (flips, loss):
        assert found["worse"] >= found["t-test"] - 0.1 >= 0.7
    assert turned["worse"] == turned["t-test"] >= 0.6


@given(st.lists(st.sampled_from([-1, -0.5, 0, 0.05, 0.5]), min_size=6, max_size=40))
def test_a_verdict_on_one_task_is_that_of_the_t_test(changes):
    margin = student_quantile(0.025, len(changes) - 1) * stdev(changes) / len(changes) ** 0.5
    found = paired_difference(("task", change) for change in changes)
    assert (found.verdict is not Verdict.INCONCLUSIVE) == (abs(fmean(changes)) > margin)
    assert (found.verdict is Verdict.INCONCLUSIVE) == (found.low <= 0 <= found.high)
    assert -1 <= found.low <= found.point <= found.high <= 1


@pytest.mark.parametrize(
    ("tail", "freedom", "tabled"),
    [(0.025, 1, 12.706), (0.025, 2, 4.303), (0.025, 5, 2.571), (0.0005, 12, 4.318)],
)
def test_student_quantiles(tail, freedom, tabled):
    assert student_quantile(tail, freedom) == pytest.approx(tabled, rel=0.003)


def test_the_allowance_for_missed_cases_follows_how_low_a_case_can_go():
    steady = {("task", 1.0): 23}
    lows = [mean_interval(steady, scale_of_measure("dar", n)).low for n in (2, 3, 10)]
    assert lows == sorted(lows, reverse=True) and lows[-1] < 0.9
    assert mean_interval({("task", 0.0): 23}, scale_of_measure("gap", 10)).high > 0.1


def test_equal_cases_give_an_interval_that_narrows_with_their_number():
    lows = [mean_interval([("task", 1.0)] * cases).low for cases in (1, 2, 10, 100, 10_000)]
    assert lows == sorted(lows)
    assert lows[1] < 0.75 and 0.99 < lows[-1] < 1


@pytest.mark.parametrize("values", [(0.0, 0.0), (-250.0, -250.0), (1.0, 5.0)])
def test_equal_scores_of_unknown_range_are_not_shown_as_certain(values):
    def width(cases):
        found = mean_interval(dict.fromkeys(zip("ab", values, strict=True), cases), UNBOUNDED)
        return found.high - found.low

    assert width(3) > 10 * width(300) > 0


def test_a_flawless_run_never_has_a_lower_bound_than_a_flawed_one():
    flawless = mean_interval({("task", 1.0): 100})
    assert flawless.low > mean_interval({("task", 1.0): 99, ("task", 2 / 3): 1}).low


def test_tasks_weigh_equally_and_the_small_one_sets_the_width():
    found = mean_interval({("large", 1.0): 100_000, ("small", 1.0): 10, ("small", 0.0): 10})
    assert found.point == 0.75
    assert found.high - found.low == pytest.approx(0.23, abs=0.03)


def test_tasks_of_one_case_each_still_show_their_spread():
    values = [0.0, 1.0] * 20
    apart = mean_interval((f"task{n}", value) for n, value in enumerate(values))
    assert apart == mean_interval(("task", value) for value in values)


def test_a_sample_too_large_to_resample_gets_the_normal_interval():
    found = mean_interval({("task", 0.0): 100_000, ("task", 1.0): 100_000})
    assert found.high - 0.5 == pytest.approx(1.96 * 0.5 / 200_000**0.5, rel=0.01)


@given(
    st.lists(st.tuples(st.sampled_from("abc"), st.sampled_from([1 / 3, 2 / 3, 1.0])), min_size=1)
)
def test_an_interval_has_width_holds_its_point_and_ignores_order(sample):
    found = mean_interval(sample, draws=100)
    assert 0 <= found.low < found.point <= found.high <= 1
    assert found == mean_interval(Counter(reversed(sample)), draws=100)


@pytest.mark.parametrize(("cases", "verdict"), [(5, Verdict.INCONCLUSIVE), (6, Verdict.WORSE)])
def test_a_verdict_needs_as_many_cases_as_a_sign_test(cases, verdict):
    assert paired_difference([("task", -2 / 3)] * cases).verdict is verdict
    dearer = paired_difference([("task", 9.0)] * cases, UNBOUNDED, higher_is_better=False)
    assert dearer.verdict is verdict


def test_wilson_intervals():
    assert (wilson(5, 20).low, wilson(5, 20).high) == pytest.approx((0.1119, 0.4687), abs=1e-4)
    assert (wilson(0, 10).low, wilson(0, 10).high) == pytest.approx((0, 0.2775), abs=1e-4)
    assert wilson(10, 10).high == 1


def test_pairwise_agreement_does_not_flatter_a_coin():
    assert (coin_score(3), round(coin_score(8), 2)) == (0.75, 0.64)
    for replays in (3, 8):
        tosses = [f"{toss:0{replays}b}" for toss in range(2**replays)]
        assert sum(map(pairwise_agreement, tosses)) / len(tosses) == pytest.approx(0.5)
