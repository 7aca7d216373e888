"""What each variant of a study measured, and how it differs from the baseline on the same cases."""

import json
from array import array
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from statistics import fmean

from dfah_coordinator.measures import intervals
from dfah_coordinator.measures.groups import Group
from dfah_coordinator.measures.intervals import Interval, Scale, Verdict
from dfah_coordinator.measures.scores import ScoreSummary, ScoreTally, scale_of, scores_of
from dfah_coordinator.measures.usage import Spread, spread_of
from dfah_protocol.formats.pack import INTERRUPTED, Outcome
from dfah_protocol.plan import Plan
from dfah_protocol.price import FIRST_TOKEN_MS, MODEL_CALLS
from dfah_protocol.records.report import CaseReport
from dfah_protocol.unrecorded import unrecorded_calls

USAGE = (
    "cost_usd",
    "latency_ms",
    FIRST_TOKEN_MS,
    MODEL_CALLS,
    "input_tokens",
    "cached_input_tokens",
    "output_tokens",
    "reasoning_tokens",
    "total_tokens",
)
# Neighbouring cases share a machine's load, so times vary more than their spread shows.
_TIMING_NOISE_MS = 1000.0
_DRAWS_IN_A_TAIL = 4
_MOST_DRAWS = 10_000


@dataclass(frozen=True)
class Paired:
    """The variant minus the baseline, over the cases that both have the measure for."""

    point: float
    low: float
    high: float
    verdict: Verdict
    cases: int


@dataclass
class VariantResult:
    name: str
    run: str
    plan_sha256: str
    episodes: int
    eligible_groups: int
    agreement: dict[str, Interval | None]
    scores: dict[str, ScoreSummary]
    # Over the episodes that reported a figure. `output_tokens` leaves reasoning out.
    usage: dict[str, Spread | None]
    failures: dict[str, int]
    snapshot_misses: int
    # By kind of measure, as above, and then by name. Empty for the baseline.
    differences: dict[str, dict[str, Paired]] = field(default_factory=dict)


def _figures(outcome: Outcome) -> dict[str, float]:
    figures: dict[str, float] = {}
    if outcome.cost_known:
        figures["cost_usd"] = outcome.cost_usd
    if outcome.error_kind != INTERRUPTED:
        figures["latency_ms"] = outcome.latency_us / 1000
    if outcome.tokens and any(outcome.tokens):
        given, made, cached, reasoning = outcome.tokens
        figures |= {
            "input_tokens": given,
            "cached_input_tokens": cached,
            "output_tokens": max(0, made - reasoning),
            "reasoning_tokens": reasoning,
            "total_tokens": given + made,
        }
    details = json.loads((outcome.extras and outcome.extras.provider_usage_json) or "{}")
    for name in (MODEL_CALLS, FIRST_TOKEN_MS):
        if isinstance(details.get(name), (int, float)):
            figures[name] = details[name]
    return figures


class VariantTally:
    """An observer of the first `cases` groups of a run, which are those that all variants cover."""

    def __init__(self, plan: Plan, cases: int) -> None:
        self.plan = plan
        # By kind and name of measure, and then by position in the plan.
        self.by_case: defaultdict[tuple[str, str], dict[int, float]] = defaultdict(dict)
        self._cases = cases
        self._position = -1
        self._episodes = self._misses = 0
        self._reports: list[CaseReport] = []
        self._scores = ScoreTally()
        self._usage = {name: array("d") for name in USAGE}
        self._failures: Counter[str] = Counter()

    def __call__(self, group: Group) -> None:
        self._position += 1
        if self._position >= self._cases:
            return
        self._scores(group)
        if report := group.report:
            self._reports.append(report)
            self._note("agreement", "dar", [report.dar])
            self._note("agreement", "tar_seq", [report.tar.seq])
        for name, scores in scores_of(group).items():
            self._note("scores", name, [score for score in scores if score is not None])
        outcomes = [outcome for outcome in group.replays if outcome is not None]
        self._episodes += len(outcomes)
        self._failures.update(each.error_kind for each in outcomes if each.error_kind)
        self._misses += sum(map(unrecorded_calls, outcomes))
        figures = list(map(_figures, outcomes))
        for name in USAGE:
            self._usage[name].extend(values := [each[name] for each in figures if name in each])
            self._note("usage", name, values)

    def _note(self, kind: str, name: str, values: list[float]) -> None:
        if values:
            self.by_case[kind, name][self._position] = fmean(values)

    def result(self, name: str, run: str, plan_sha256: str) -> VariantResult:
        usage = {measure: spread_of(values) for measure, values in self._usage.items()}
        if self.plan.price is None and not any(self._usage["cost_usd"]):
            # Zero is the default cost, so an agent that gives no other is taken to report none.
            usage["cost_usd"] = None
            self.by_case.pop(("usage", "cost_usd"), None)
        return VariantResult(
            name=name,
            run=run,
            plan_sha256=plan_sha256,
            episodes=self._episodes,
            eligible_groups=len(self._reports),
            agreement={
                each: intervals.measure_interval(self._reports, each) if self._reports else None
                for each in intervals.MEASURES
            },
            scores=self._scores.summaries(self.plan.design.scorers),
            usage=usage,
            failures=dict(self._failures.most_common()),
            snapshot_misses=self._misses,
        )


def _compared(baseline: VariantTally) -> dict[tuple[str, str], tuple[Scale, bool]]:
    """The measures that are compared, each with its scale and whether more is better."""
    compared = {("agreement", name): (intervals.AGREEMENT, True) for name in ("dar", "tar_seq")}
    for scorer in baseline.plan.design.scorers:
        compared["scores", scorer.name] = (scale_of(scorer), scorer.higher_is_better)
    for name in ("cost_usd", MODEL_CALLS, "total_tokens"):
        compared["usage", name] = (intervals.UNBOUNDED, False)
    timing = Scale(intervals.UNBOUNDED.lowest, intervals.UNBOUNDED.highest, _TIMING_NOISE_MS)
    return compared | {("usage", name): (timing, False) for name in ("latency_ms", FIRST_TOKEN_MS)}


def corrected_level(comparisons: int) -> float:
    """Bonferroni's: all the intervals then hold together 95 times in 100."""
    return 1 - (1 - intervals.LEVEL) / max(1, comparisons)


def add_differences(
    baseline: VariantTally, others: Sequence[tuple[VariantTally, VariantResult]]
) -> int:
    """Fill in each variant's differences, and return the number of comparisons."""
    tasks, compared, samples = baseline.plan.tasks, _compared(baseline), []
    for tally, result in others:
        for measure in compared:
            before, after = baseline.by_case[measure], tally.by_case[measure]
            # Rounded, so that the noise of floats is no difference.
            pairs = [(tasks[n], round(after[n] - before[n], 12)) for n in before if n in after]
            if pairs:
                samples.append((result, measure, pairs))
    level = corrected_level(len(samples))
    draws = min(_MOST_DRAWS, max(intervals.DRAWS, round(2 * _DRAWS_IN_A_TAIL / (1 - level))))
    for result, (kind, name), pairs in samples:
        scale, higher_is_better = compared[kind, name]
        found = intervals.paired_difference(
            pairs, scale, higher_is_better=higher_is_better, level=level, draws=draws
        )
        paired = Paired(found.point, found.low, found.high, found.verdict, len(pairs))
        result.differences.setdefault(kind, {})[name] = paired
    return len(samples)
