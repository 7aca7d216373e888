"""Simulates runs of 2,000 cases whose whole-suite verdict is known, and counts when they stop.

`python -m benchmarks.stop_early [TRIALS]` prints a table for docs/statistics.md. Episodes are made
up; the ledger, the decisions to release and to seal, and the verdict are the product's own code.
"""

import sys
from collections.abc import Sequence
from functools import cache
from random import Random
from statistics import median
from typing import Any, NamedTuple

from msgspec.structs import replace

from benchmarks.verdicts import made_up_outcome, plan_of
from dfah_coordinator.runs.decide import decide
from dfah_coordinator.runs.ledger import Ledger
from dfah_protocol.formats.journal import Open, Release, Stop
from dfah_protocol.formats.pack import Outcome
from dfah_protocol.formats.plan import Controls
from dfah_protocol.records.gate import GatePolicy, stored_policy

REPLAYS = 3
# As with --concurrency 16.
_WINDOW = 32
# Which replays of a case are right, and so agree with each other.
STEADY, ONE_FLIP, WRONG = (True, True, True), (True, False, True), (False, False, False)


class Scenario(NamedTuple):
    name: str
    policy: dict[str, Any]
    passes: bool
    # For each task: its cases, and how many of them are of the kind `others` and not steady.
    tasks: Sequence[tuple[int, int]]
    others: tuple[bool, ...] = ONE_FLIP


def _dar(limit: float, truth: float, sizes: Sequence[int] = (2000,)) -> Scenario:
    flips = [(size, round(size * 3 * (1 - truth))) for size in sizes]
    name = f"DAR {truth:g}, limit {limit:g}" + (f", {len(sizes)} tasks" if sizes[1:] else "")
    return Scenario(name, {"min_dar": limit}, truth >= limit, flips)


def _accuracy(limit: float, truth: float) -> Scenario:
    policy = {"scores": [{"score": "accuracy", "min": limit}]}
    name = f"Accuracy {truth:g}, limit {limit:g}, each case always right or always wrong"
    return Scenario(name, policy, truth >= limit, [(2000, round(2000 * (1 - truth)))], WRONG)


APART = [
    _dar(0.95, 1),
    _dar(0.95, 0.98),
    _dar(0.95, 0.92),
    _dar(0.9, 0.93),
    _dar(0.9, 0.87),
    _dar(0.8, 0.83),
    _dar(0.8, 0.77),
    _dar(0.9, 0.93, (1000, 600, 400)),
    _dar(0.9, 0.87, (1000, 600, 400)),
    Scenario(
        "DAR 0.93, limit 0.9, and TARseq 0.93, limit 0.85",
        {"min_dar": 0.9, "min_tar_seq": 0.85},
        True,
        [(2000, 420)],
    ),
    Scenario(
        "DAR 0.87, limit 0.9, and TARseq 0.87, limit 0.8",
        {"min_dar": 0.9, "min_tar_seq": 0.8},
        False,
        [(2000, 780)],
    ),
    _accuracy(0.9, 0.93),
    _accuracy(0.9, 0.87),
]
BESIDE = [
    _dar(0.9, 0.8995),
    _dar(0.9, 0.9005),
    _dar(0.9, 0.899, (1000, 600, 400)),
    _accuracy(0.9, 0.8995),
    _accuracy(0.9, 0.9005),
]


@cache
def _outcome(episode: int, is_right: bool) -> Outcome:
    return replace(made_up_outcome(is_right, not is_right), episode=episode)


def play(scenario: Scenario, random: Random) -> tuple[int, bool]:
    """The cases that one run paid for, and whether its verdict was the whole suite's."""
    plan = plan_of(tuple(size for size, _ in scenario.tasks), REPLAYS)
    kinds = [
        scenario.others if case < others else STEADY
        for size, others in scenario.tasks
        for case in range(size)
    ]
    random.shuffle(cases := list(zip(plan.tasks, kinds, strict=True)))
    ledger = Ledger(replace(plan, tasks=tuple(task for task, _ in cases)))
    policy = stored_policy(GatePolicy.model_validate(scenario.policy))
    ledger.apply(Open("", "", Controls(policy=policy, stop_early=True)))
    running: list[int] = []
    while not isinstance(decision := decide(ledger, _WINDOW), Stop):
        if isinstance(decision, Release):
            ledger.apply(decision)
            running += decision.first_episodes(REPLAYS)
        for _ in range(min(len(running), _WINDOW // 4)):
            episode = running.pop(random.randrange(min(len(running), _WINDOW // 2)))
            ledger.record(_outcome(episode, cases[episode // REPLAYS][1][episode % REPLAYS]))
    prefix = ledger.finished_prefix()
    assert prefix is not None
    is_right = decision is Stop.FINISHED or prefix.verdict.passed is scenario.passes
    return ledger.history.released_groups, is_right


def measure(scenario: Scenario, trials: int) -> tuple[float, float]:
    """The median number of cases played, and the share of wrong verdicts."""
    runs = [play(scenario, Random(f"{scenario.name} {trial}")) for trial in range(trials)]
    return median(cases for cases, _ in runs), sum(not right for _, right in runs) / trials


if __name__ == "__main__":
    print("| The whole suite | Cases played, median | Wrong verdicts |\n|---|---|---|")
    for each in APART + BESIDE:
        played, wrong = measure(each, int(sys.argv[1]) if sys.argv[1:] else 1000)
        print(f"| {each.name} | {played:,.0f} | {wrong:.1%} |", flush=True)
