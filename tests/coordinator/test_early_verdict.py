"""The test that lets a run stop early, on made-up cases whose whole-suite figure is known."""

import importlib
from collections import Counter
from itertools import permutations
from pathlib import Path
from random import Random

import pytest
from msgspec.structs import fields, replace

from dfah import GatePolicy
from dfah_coordinator.gates.early import EarlyVerdict
from dfah_coordinator.gates.leads import limits_of
from dfah_coordinator.measures.groups import measure_group
from dfah_coordinator.measures.precision import precision_of
from dfah_coordinator.measures.sequential import MeanTest


@pytest.fixture
def made_up(monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parents[2])
    return importlib.import_module("benchmarks.stop_early")


@pytest.fixture
def verdict_on(made_up):
    """A policy's early verdict on (task, replays) pairs. A replay is right, wrong or missing."""

    def play(policy, cases):
        plan = replace(made_up.plan_of((len(cases),), 3), tasks=tuple(task for task, _ in cases))
        verdict = EarlyVerdict(GatePolicy.model_validate(policy), plan)
        for task, kind in cases:
            replays = [None if r is None else made_up.made_up_outcome(r, not r) for r in kind]
            verdict(measure_group("case", task, replays, []))
            if verdict.passed is not None:
                break
        return verdict

    return play


STEADY, FLIP, LOST = (True, True, True), (True, False, True), (True, None, True)


def shuffled(counts, seed=0):
    Random(seed).shuffle(cases := list(Counter(counts).elements()))
    return cases


@pytest.mark.parametrize("seed", range(8))
def test_over_all_orders_of_cases_at_the_limit_the_risk_is_kept(seed):
    random = Random(seed)
    cases = [(random.choice([1.0, 1.0, 3.0]), random.choice([0, 0.5, 1, 1])) for _ in range(6)]
    limit = sum(weight * value for weight, value in cases) / sum(weight for weight, _ in cases)
    orders, settled = set(permutations(cases)), 0
    for order in orders:
        test = MeanTest(Counter(weight for weight, _ in cases), -limit, 1 - limit, risk=0.8)
        for weight, value in order:
            test.add(weight, value - limit)
        settled += test.is_settled

    assert settled / len(orders) <= 0.8


@pytest.mark.slow
def test_runs_apart_from_their_limit_stop_soon_and_rightly(made_up):
    for scenario in made_up.APART[3:5] + made_up.APART[7:9]:
        cases, wrong = made_up.measure(scenario, 21)
        assert (cases <= 250, wrong) == (True, 0), scenario.name


@pytest.mark.slow
def test_wrong_passes_are_rare_just_below_the_limit():
    wrong = 0
    for seed in range(400):
        test = MeanTest({1.0: 400}, -0.9, 0.1, risk=0.05)
        for value in shuffled({1.0: 359, 0.0: 41}, seed):
            test.add(1.0, value - 0.9)
        wrong += test.is_settled

    # A risk of 5% gives 20 of these, with a standard deviation of 4.4.
    assert 0 < wrong < 29


def test_a_small_task_weighs_as_a_whole_task(verdict_on):
    # Case by case DAR is 0.98, but task by task it is 0.83.
    for seed in range(10):
        cases = shuffled({("big", STEADY): 570, ("small", FLIP): 30}, seed)
        assert verdict_on({"min_dar": 0.9}, cases).passed is False
        assert verdict_on({"max_decision_flip_rate": 0.2}, cases).passed is True


def test_a_pass_waits_for_every_limit_and_one_limit_fails_it(verdict_on):
    cases = shuffled({("a", STEADY): 450, ("a", FLIP): 50})
    loose, tight = {"min_dar": 0.7}, {"min_tar_seq": 0.93}

    assert verdict_on(loose, cases).cases < verdict_on(loose | tight, cases).cases < 500
    assert verdict_on(loose | {"min_observed_groups": 300}, cases).cases == 300
    failed = verdict_on(loose | {"by_task": [{"task": "a", "min_dar": 0.999}]}, cases)
    assert failed.failed_checks == ["task[a].dar"]


def test_an_ineligible_case_fails_a_complete_run_and_never_helps_a_pass(verdict_on):
    cases = [("a", STEADY)] * 3 + [("a", LOST)] * 400 + [("a", FLIP)] * 97

    failed = verdict_on({"min_dar": 0.9}, cases)
    assert (failed.cases, failed.failed_checks) == (4, ["report_complete"])
    assert verdict_on({"min_dar": 0.9, "require_complete": False}, cases).failed_checks == ["dar"]


@pytest.mark.parametrize(
    ("limit", "name"),
    [
        ({"min_tar_seq": 1.0}, "tar_seq"),
        ({"min_dar_low": 0.5}, "dar_low"),
        ({"max_cost_per_case_usd": 1.0}, "cost_per_case_usd"),
        ({"max_failed_tool_call_rate": 0.5}, "failed_tool_call_rate"),
        ({"rules": [{"forbid": "other"}]}, "rule[forbid other]"),
        ({"scores": [{"score": "accuracy", "min": 1}]}, "score[accuracy].min"),
    ],
)
def test_some_limits_only_the_whole_suite_can_pass(verdict_on, limit, name):
    verdict = verdict_on({"min_dar": 0.5} | limit, [("a", STEADY)] * 200)

    assert (verdict.passed, verdict.whole_suite_limits) == (None, [name])


def test_a_rule_with_a_rate_and_a_score_can_settle_either_way(verdict_on):
    cases = shuffled({("a", STEADY): 700, ("a", FLIP): 300})
    for limit, passes in [
        ({"rules": [{"forbid": "other", "max_rate": 0.2}]}, True),
        ({"rules": [{"require": "usual", "max_rate": 0.03}]}, False),
        ({"scores": [{"score": "accuracy", "min": 0.8}]}, True),
        ({"scores": [{"score": "accuracy", "min_low": 0.97}]}, False),
    ]:
        verdict = verdict_on(limit, cases)
        assert (verdict.passed, verdict.cases < 150) == (passes, True), limit


def test_no_limit_of_a_policy_is_passed_over(made_up):
    keys = [each.name for each in fields(GatePolicy) if each.name.startswith(("min_", "max_"))]
    for key in set(keys) - {"min_observed_groups"}:
        assert len(limits_of(GatePolicy(**{key: 0.5}), made_up.plan_of((10,), 3))) == 1, key


def test_more_cases_buy_a_narrower_interval_and_a_smaller_loss():
    few, some, many = (precision_of(["a"] * cases, 3) for cases in (4, 200, 800))

    assert few.detectable_loss is None
    assert some.interval_width / many.interval_width == pytest.approx(2, rel=0.2)
    assert some.detectable_loss > many.detectable_loss > 0
