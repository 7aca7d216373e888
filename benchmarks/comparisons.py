"""Counts how often `dfah compare` is right about scores, margins, one case and stopped runs.

`python -m benchmarks.comparisons [TRIALS]` prints tables for docs/statistics.md. Episodes are
made up; everything from measuring a case onwards is the product's own code.
"""

import sys
from random import Random
from typing import Any, NamedTuple

from benchmarks.verdicts import COIN, STEADY, Scenario, always_wrong_in, errs, made_up_runs, shares
from dfah_coordinator.gates.early import EarlyVerdict
from dfah_coordinator.measures.compared_run import ComparedRun
from dfah_coordinator.measures.comparison import compare
from dfah_coordinator.measures.groups import Group
from dfah_coordinator.measures.intervals import Verdict
from dfah_protocol.plan import Plan
from dfah_protocol.records.gate import GatePolicy


class Question(NamedTuple):
    scenario: Scenario
    margin: float
    # If it is given, B stops once its verdict is settled.
    policy: dict[str, Any] | None = None


def _side(plan: Plan, run: list[Group], policy: dict[str, Any] | None = None) -> ComparedRun:
    side = ComparedRun()
    early = EarlyVerdict(GatePolicy.model_validate(policy), plan) if policy else None
    for group in run:
        side(group)
        side.add_scores(plan.design.scorers, group)
        if early is not None:
            early(group)
            if early.passed is not None:
                break
    return side


def answered(question: Question, trials: int) -> dict[str, float]:
    """How often the verdict was worse, was better, and the margin was cleared."""
    scenario = question.scenario

    def trial(random: Random) -> dict[str, bool]:
        plan, (a, b) = made_up_runs(random, scenario, scenario.a, scenario.b or scenario.a)
        sides = _side(plan, a), _side(plan, b, question.policy)
        found = compare(plan, sides[0], plan, sides[1], question.margin)
        assert found.margin is not None
        return {
            "worse": found.verdict is Verdict.WORSE,
            "better": found.verdict is Verdict.BETTER,
            "no_worse": found.margin.verdict == "no_worse",
        }

    return shares(trials, scenario.name, trial)


def _accuracy(least: float) -> dict[str, Any]:
    return {"scores": [{"score": "accuracy", "min": least}]}


def _question(name: str, cases: int, replays: int, a: float, b: float, margin: float) -> Question:
    return Question(Scenario(name, [cases], replays, errs(1 - a), errs(1 - b)), margin)


def _stopping(name: str, a: float, b: float, margin: float, limit: float) -> Question:
    return _question(name, 500, 3, a, b, margin)._replace(policy=_accuracy(limit))


EQUAL = [
    _question("30 cases, accuracy 0.8", 30, 3, 0.8, 0.8, 0.1),
    _question("100 cases, accuracy 1", 100, 3, 1, 1, 0.05),
    _question("300 cases, accuracy 0.95", 300, 3, 0.95, 0.95, 0.05),
    Question(Scenario("Tasks of 60, 20 and 10", [60, 20, 10], 3, errs(0.2), detours=0.1), 0.15),
    Question(Scenario("One case, 20 replays, a coin", [1], 20, COIN), 0.3),
    _question("One case, 50 replays, accuracy 0.8", 1, 50, 0.8, 0.8, 0.2),
    _question("One case, 200 replays, accuracy 0.95", 1, 200, 0.95, 0.95, 0.1),
    _stopping("500 cases at 0.85, B stops at a limit of 0.9", 0.85, 0.85, 0.1, 0.9),
    _stopping("500 cases at 0.9, B stops at a limit of 0.9", 0.9, 0.9, 0.1, 0.9),
    _stopping("500 cases at 0.95, B stops at a limit of 0.9", 0.95, 0.95, 0.1, 0.9),
]
# B has lost exactly the margin, so clearing it is the error.
AT_THE_MARGIN = [
    _question("100 cases, 0.9 to 0.85", 100, 3, 0.9, 0.85, 0.05),
    _question("300 cases, 0.95 to 0.92", 300, 3, 0.95, 0.92, 0.03),
    Question(
        Scenario("100 cases, 5% turn always wrong", [100], 3, STEADY, always_wrong_in(0.05)), 0.05
    ),
    Question(
        Scenario("300 cases, 3% turn always wrong", [300], 3, STEADY, always_wrong_in(0.03)), 0.03
    ),
    _question("One case, 50 replays, 1 to 0.8", 1, 50, 1, 0.8, 0.2),
    _question("One case, 200 replays, 0.9 to 0.8", 1, 200, 0.9, 0.8, 0.1),
    _stopping("500 cases, 1 to 0.95, B stops at a limit of 0.9", 1, 0.95, 0.05, 0.9),
    _stopping("500 cases, 0.97 to 0.92, B stops at a limit of 0.9", 0.97, 0.92, 0.05, 0.9),
]


if __name__ == "__main__":
    for title, questions in (("Equal agents", EQUAL), ("B lost the margin", AT_THE_MARGIN)):
        print(f"| {title} | Margin | Worse | Better | No worse |\n|---|---|---|---|---|")
        for each in questions:
            found = answered(each, int(sys.argv[1]) if sys.argv[1:] else 600).values()
            cells = " | ".join(f"{share:.1%}" for share in found)
            print(f"| {each.scenario.name} | {each.margin:g} | {cells} |", flush=True)
