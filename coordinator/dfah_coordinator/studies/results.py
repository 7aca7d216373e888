"""What each variant of a study measured."""

import json
from array import array
from collections import Counter, defaultdict
from dataclasses import dataclass, field
from math import inf
from statistics import fmean

from dfah_coordinator.measures import intervals
from dfah_coordinator.measures.groups import Group
from dfah_coordinator.measures.intervals import Interval, Verdict
from dfah_coordinator.measures.scores import ScoreSummary, ScoreTally, failed_by_itself
from dfah_coordinator.measures.tool_calls import FailedCalls, ToolCallTally
from dfah_coordinator.measures.usage import Spread, spread_of
from dfah_coordinator.studies.survival import Survival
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
FAILURE_RATE = "failure_rate"
# A measure's kind and its name.
Measure = tuple[str, str]


@dataclass(frozen=True)
class Paired:
    """The variant minus the baseline, over the cases that both have the measure for."""

    point: float
    low: float
    high: float
    verdict: Verdict
    cases: int
    # The confidence level of the interval.
    level: float
    # None if the study registered no primary measure.
    exploratory: bool | None = None


@dataclass
class VariantResult:
    name: str
    run: str
    plan_sha256: str
    root_sha256: str
    episodes: int
    eligible_groups: int
    agreement: dict[str, Interval | None]
    scores: dict[str, ScoreSummary]
    # Over the episodes that reported a figure. `output_tokens` leaves reasoning out.
    usage: dict[str, Spread | None]
    failures: dict[str, int]
    # Failed attempts that another attempt replaced, by cause.
    refilled: dict[str, int]
    # The share of episodes in which an attempt failed, even if it was refilled.
    failure_rate: float | None
    failed_tool_calls: list[FailedCalls]
    snapshot_misses: int
    # None unless the variant has tool faults.
    survival: Survival | None = None
    # By kind of measure, as above, and then by name. Empty for the baseline.
    differences: dict[str, dict[str, Paired]] = field(default_factory=dict)


def _figures(outcome: Outcome) -> dict[str, float]:
    figures: dict[str, float] = {}
    if outcome.cost_known:
        figures["cost_usd"] = outcome.agent_cost_usd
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
        self.by_case: defaultdict[Measure, dict[int, float]] = defaultdict(dict)
        # The share of a case's episodes that the measure leaves out, but that may be its worst.
        self.unseen: defaultdict[Measure, dict[int, float]] = defaultdict(dict)
        # The lowest and the highest value that each scorer gave.
        self.extremes: dict[str, tuple[float, float]] = {}
        self._cases = cases
        self._position = -1
        self._episodes = self._troubled = self._misses = 0
        self._reports: list[CaseReport] = []
        self._scores = ScoreTally(plan.design.scorers)
        self._usage = {name: array("d") for name in USAGE}
        self._failures: Counter[str] = Counter()
        self._refilled: Counter[str] = Counter()
        self._tool_calls = ToolCallTally()

    def __call__(self, group: Group) -> None:
        self._position += 1
        if self._position >= self._cases:
            return
        outcomes = [outcome for outcome in group.replays if outcome is not None]
        self._episodes += len(outcomes)
        self._note_agreement(group, outcomes)
        self._note_scores(group)
        self._note_failures(outcomes, group.superseded)
        self._tool_calls.add(group.task, outcomes)
        self._misses += sum(map(unrecorded_calls, outcomes))
        figures = list(map(_figures, outcomes))
        for name in USAGE:
            self._usage[name].extend(values := [each[name] for each in figures if name in each])
            self._note("usage", name, values)

    def _note_agreement(self, group: Group, outcomes: list[Outcome]) -> None:
        if report := group.report:
            self._reports.append(report)
            self._note("agreement", "dar", [] if report.dar is None else [report.dar])
            self._note("agreement", "tar_seq", [report.tar.seq])
        elif failed := sum(map(failed_by_itself, outcomes)):
            for name in ("tar_seq",) if outcomes[0].is_free_text else ("dar", "tar_seq"):
                self.unseen["agreement", name][self._position] = failed / len(group.replays)

    def _note_scores(self, group: Group) -> None:
        for name, scores in self._scores.add(group).items():
            self._note("scores", name, scores.counted)
            if scores.given:
                least, most = self.extremes.get(name, (inf, -inf))
                self.extremes[name] = min(least, *scores.given), max(most, *scores.given)
            if missing := scores.left_out + scores.scorer_failures:
                self.unseen["scores", name][self._position] = missing / len(group.replays)

    def _note_failures(self, outcomes: list[Outcome], superseded: list[Outcome]) -> None:
        self._failures.update(each.error_kind for each in outcomes if each.error_kind)
        self._refilled.update(each.error_kind for each in superseded if each.error_kind)
        refilled = {each.episode for each in superseded if each.error_kind}
        troubled = [float(bool(each.error_kind) or each.episode in refilled) for each in outcomes]
        self._troubled += troubled.count(1)
        self._note("failures", FAILURE_RATE, troubled)

    def _note(self, kind: str, name: str, values: list[float]) -> None:
        if values:
            self.by_case[kind, name][self._position] = fmean(values)

    def result(self, name: str, run: str, plan_sha256: str, root_sha256: str = "") -> VariantResult:
        usage = {measure: spread_of(values) for measure, values in self._usage.items()}
        if self.plan.price is None and not any(self._usage["cost_usd"]):
            # Zero is the default cost, so an agent that gives no other is taken to report none.
            usage["cost_usd"] = None
            self.by_case.pop(("usage", "cost_usd"), None)
        return VariantResult(
            name=name,
            run=run,
            plan_sha256=plan_sha256,
            root_sha256=root_sha256,
            episodes=self._episodes,
            eligible_groups=len(self._reports),
            agreement={
                each: intervals.measure_interval(self._reports, each) for each in intervals.MEASURES
            },
            scores=self._scores.summaries(),
            usage=usage,
            failures=dict(self._failures.most_common()),
            refilled=dict(self._refilled.most_common()),
            failure_rate=self._troubled / self._episodes if self._episodes else None,
            failed_tool_calls=self._tool_calls.failing(),
            snapshot_misses=self._misses,
        )
