"""Simulates agents whose truth is known, and counts how often intervals and verdicts are right.

`python -m benchmarks.verdicts [TRIALS]` prints tables for docs/statistics.md. Episodes are made up;
everything from measuring a case onwards is the product's own code.
"""

import sys
from collections import Counter
from collections.abc import Callable, Sequence
from functools import cache
from math import comb, sqrt
from random import Random
from statistics import fmean, stdev
from typing import NamedTuple

from msgspec.structs import replace

from dfah_coordinator.measures.compared_run import ComparedRun
from dfah_coordinator.measures.comparison import compare
from dfah_coordinator.measures.groups import Group, measure_group
from dfah_coordinator.measures.intervals import Verdict, measure_interval, student_quantile
from dfah_coordinator.studies.differences import add_differences
from dfah_coordinator.studies.results import VariantResult, VariantTally
from dfah_protocol.formats.pack import Extras, Outcome
from dfah_protocol.formats.plan import Design
from dfah_protocol.plan import Plan
from dfah_protocol.scores import ACCURACY
from dfah_protocol.states import ChannelState, EpisodeStatus
from dfah_worker.scoring.scorers import BUILT_IN
from support.scripted import make_agent

# Gives a replay's decision. A case's difficulty, between 0 and 1, is the same for every agent.
Agent = Callable[[Random, float], str]
RIGHT, WRONG = "right", "wrong"


def errs(rate: float, in_share: float = 1.0) -> Agent:
    """Is wrong at this rate, in this share of the cases."""
    return lambda random, case: WRONG if case < in_share and random.random() < rate else RIGHT


def always_wrong_in(share: float) -> Agent:
    return errs(1, share)


def wild_in(share: float, else_errs: float = 0.0) -> Agent:
    """Gives a new value on every replay, in this share of the cases."""
    calm = errs(else_errs)
    return lambda random, case: str(random.random()) if case < share else calm(random, case)


class Scenario(NamedTuple):
    name: str
    # The number of cases in each task.
    sizes: Sequence[int]
    replays: int
    a: Agent
    b: Agent | None = None
    # Whether the path varies by itself, equally in both agents.
    detours: float = 0.0
    # In a study: further variants, equal to the baseline.
    twins: int = 0


@cache
def plan_of(sizes: tuple[int, ...], replays: int) -> Plan:
    tasks = tuple(f"task{n}" for n, size in enumerate(sizes) for _ in range(size))
    scorers = (BUILT_IN[ACCURACY].pin,)
    return Plan(
        manifest=make_agent(lambda case, context: None).manifest,
        design=Design(
            replays=replays, seed=0, sample_rate=1, episode_timeout_s=None, scorers=scorers
        ),
        suite_cases_total=len(tasks),
        case_ids=tuple(map(str, range(len(tasks)))),
        tasks=tasks,
    )


@cache
def made_up_outcome(is_right: bool, detour: bool) -> Outcome:
    return Outcome(
        *(0, 0, EpisodeStatus.VALID, 0, 0, 0.0, True),
        decision=RIGHT if is_right else WRONG,
        trajectory_state=ChannelState.OBSERVED_NONEMPTY,
        tool_names=("other" if detour else "usual",),
        tool_identities=bytes(65),
        extras=Extras(scores={ACCURACY: float(is_right)}),
    )


def _replay(random: Random, scenario: Scenario, agent: Agent, case: float) -> Outcome:
    decision = agent(random, case)
    outcome = made_up_outcome(decision == RIGHT, random.random() < scenario.detours)
    return outcome if decision == outcome.decision else replace(outcome, decision=decision)


def made_up_runs(
    random: Random, scenario: Scenario, *agents: Agent
) -> tuple[Plan, list[list[Group]]]:
    """Each agent's run of one new suite."""
    plan = plan_of(tuple(scenario.sizes), scenario.replays)
    suite = [(*each, random.random()) for each in zip(plan.case_ids, plan.tasks, strict=True)]
    replays = range(scenario.replays)
    return plan, [
        [
            measure_group(name, task, [_replay(random, scenario, agent, case) for _ in replays], [])
            for name, task, case in suite
        ]
        for agent in agents
    ]


def _side(run: list[Group]) -> ComparedRun:
    side = ComparedRun()
    for group in run:
        side(group)
    return side


def _t_test_finds_a_loss(before: list[float], after: list[float], level: float = 0.95) -> bool:
    losses = [a - b for a, b in zip(before, after, strict=True)]
    error = stdev(losses) / sqrt(len(losses))
    return fmean(losses) > student_quantile((1 - level) / 2, len(losses) - 1) * error


def shares(trials: int, name: str, trial: Callable[[Random], dict[str, bool]]) -> dict[str, float]:
    random, counts = Random(name), Counter[str]()
    for _ in range(trials):
        counts.update(trial(random))
    return {key: count / trials for key, count in counts.items()}


def compared(scenario: Scenario, trials: int) -> dict[str, float]:
    """How often `compare` said worse, gave any verdict, and a t-test on DAR found a loss."""

    def trial(random: Random) -> dict[str, bool]:
        plan, runs = made_up_runs(random, scenario, scenario.a, scenario.b or scenario.a)
        sides = list(map(_side, runs))
        verdict = compare(plan, sides[0], plan, sides[1]).verdict
        before, after = ([case.dar for case, _ in side.eligible.values()] for side in sides)
        return {
            "worse": verdict is Verdict.WORSE,
            "any": verdict is not Verdict.INCONCLUSIVE,
            "t-test": _t_test_finds_a_loss(before, after),
        }

    return shares(trials, scenario.name, trial)


def _tallied(random: Random, plan: Plan, run: list[Group]) -> tuple[VariantTally, VariantResult]:
    tally = VariantTally(plan, len(run))
    for position, group in enumerate(run):
        tally(group)
        # Skewed noise in every figure of usage, so that each takes its part of the study's risk.
        for name in ("cost_usd", "model_calls", "total_tokens", "latency_ms"):
            tally.by_case["usage", name][position] = random.lognormvariate(0, 1)
    # A variant's own intervals take long to draw, and play no part in a verdict.
    return tally, VariantTally(plan, 0).result("", "", "")


def studied(scenario: Scenario, trials: int) -> dict[str, float]:
    """How often a study called accuracy worse, gave any verdict, and a t-test found the loss."""

    def trial(random: Random) -> dict[str, bool]:
        agents = scenario.a, scenario.b or scenario.a, *[scenario.a] * scenario.twins
        plan, runs = made_up_runs(random, scenario, *agents)
        (baseline, _), *others = (_tallied(random, plan, run) for run in runs)
        add_differences(baseline, others)
        kinds = [kind for _, result in others for kind in result.differences.values()]
        corrected = 1 - 0.05 / sum(map(len, kinds))
        variant, result = others[0]
        before, after = ([*t.by_case["scores", ACCURACY].values()] for t in (baseline, variant))
        return {
            "worse": result.differences["scores"][ACCURACY].verdict is Verdict.WORSE,
            "any": any(d.verdict is not Verdict.INCONCLUSIVE for k in kinds for d in k.values()),
            "t-test": _t_test_finds_a_loss(before, after),
            "corrected t-test": _t_test_finds_a_loss(before, after, corrected),
        }

    return shares(trials, scenario.name, trial)


class Mixture(NamedTuple):
    """Suites in which a share of the cases is wild, and the others flip at some rate."""

    name: str
    sizes: Sequence[int]
    replays: int
    wild: float
    flips: float = 0.0

    def true_dar(self) -> float:
        n, p = self.replays, self.flips
        calm = sum(comb(n, k) * p**k * (1 - p) ** (n - k) * max(k, n - k) for k in range(n + 1))
        return (self.wild + (1 - self.wild) * calm) / n


def coverage(mixture: Mixture, trials: int) -> dict[str, float]:
    """How often intervals held the true DAR, and its true difference from a steady agent's."""
    name, sizes, replays, wild, flips = mixture
    scenario, truth = Scenario(name, sizes, replays, errs(0)), mixture.true_dar()

    def trial(random: Random) -> dict[str, bool]:
        plan, runs = made_up_runs(random, scenario, scenario.a, wild_in(wild, flips))
        steady, other = map(_side, runs)
        dar = measure_interval([case for case, _ in other.eligible.values()], "dar")
        change = compare(plan, steady, plan, other).differences["dar"]
        return {
            "dar": dar.low <= truth <= dar.high,
            "difference": change.low <= truth - 1 <= change.high,
        }

    return shares(trials, name, trial)


STEADY, COIN = errs(0), errs(0.5)
LESS_STEADY = [
    Scenario("100 cases, 20 replays: flips 0 to 1%", [100], 20, STEADY, errs(0.01)),
    Scenario("100 cases, 3 replays: flips 0 to 2%", [100], 3, STEADY, errs(0.02)),
    Scenario("3 tasks of 20, 5 replays: flips 5% to 11%", [20] * 3, 5, errs(0.05), errs(0.11)),
    Scenario("The same, and paths vary in both", [20] * 3, 5, errs(0.05), errs(0.11), 0.1),
    Scenario("Tasks of 200 and 1, 3 replays: steady to a coin", [200, 1], 3, STEADY, COIN),
    Scenario("Tasks of 80 and 20, 5 replays: flips 5% to 10%", [80, 20], 5, errs(0.05), errs(0.1)),
]
LESS_ACCURATE = [
    Scenario("100 cases, 20 replays: 0.85 to 0.80", [100], 20, errs(0.15), errs(0.2)),
    Scenario("100 cases, 10 replays: 0.85 to 0.80", [100], 10, errs(0.15), errs(0.2)),
    Scenario("The same, among four variants", [100], 10, errs(0.15), errs(0.2), twins=2),
    Scenario("100 cases, 3 replays: 1 to 0.95", [100], 3, STEADY, errs(0.05)),
    Scenario("100 cases: 5% turn always wrong", [100], 3, STEADY, always_wrong_in(0.05)),
]
EQUAL = [
    Scenario("6 cases, 3 replays, a coin", [6], 3, COIN),
    Scenario("10 cases, 3 replays, a coin", [10], 3, COIN),
    Scenario("100 cases, 3 replays, 1% flips", [100], 3, errs(0.01)),
    Scenario("60 cases, 10 replays, a coin in 10% of them", [60], 10, errs(0.5, 0.1)),
    Scenario("Tasks of 60, 20 and 10, paths vary too", [60, 20, 10], 3, errs(0.2), detours=0.1),
    Scenario("Tasks of 50, 1 and 1", [50, 1, 1], 3, errs(0.2)),
    Scenario("30 tasks of one case", [1] * 30, 3, errs(0.2)),
]
MIXTURES = [
    Mixture("23 cases, 10 replays, 6% wild", [23], 10, 0.06),
    Mixture("23 cases, 10 replays, 12% wild", [23], 10, 0.12),
    Mixture("50 cases, 20 replays, 6% wild", [50], 20, 0.06),
    Mixture("100 cases, 3 replays, 8% wild", [100], 3, 0.08),
    Mixture("40 cases, 10 replays, 6% wild, 2% flips", [40], 10, 0.06, 0.02),
    Mixture("Tasks of 40 and 5, 5 replays, 10% wild", [40, 5], 5, 0.1),
    Mixture("6 cases, 3 replays, 20% flips", [6], 3, 0, 0.2),
    Mixture("60 cases, 3 replays, 20% flips", [60], 3, 0, 0.2),
]


def _row(name: str, *shares: float) -> None:
    print(f"| {name} | {' | '.join(f'{share:.1%}' for share in shares)} |", flush=True)


def main(trials: int) -> None:
    print("| A less steady agent | `compare` says worse | t-test |")
    for scenario in LESS_STEADY:
        found = compared(scenario, trials // 2)
        _row(scenario.name, found["worse"], found["t-test"])
    print("| A less accurate variant | The study says worse | t-test | Corrected t-test |")
    for scenario in LESS_ACCURATE:
        found = studied(scenario, trials // 2)
        _row(scenario.name, found["worse"], found["t-test"], found["corrected t-test"])
    print("| Equal agents | `compare` gives a verdict | A study gives any |")
    for scenario in EQUAL:
        _row(scenario.name, compared(scenario, trials)["any"], studied(scenario, trials)["any"])
    print("| Suite | The interval held the true DAR | The true difference |")
    for mixture in MIXTURES:
        _row(mixture.name, *coverage(mixture, trials).values())


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 600)
