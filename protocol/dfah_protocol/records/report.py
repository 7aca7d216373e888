"""What a run measured."""

from collections import Counter
from datetime import UTC, datetime
from functools import cached_property
from typing import ClassVar
from uuid import uuid4

from msgspec import field

from dfah_protocol.records.base import Amount, Count, Gap, Record, Sha256, Share, Text
from dfah_protocol.records.manifest import Manifest
from dfah_protocol.states import (
    ChannelState,
    EpisodeStatus,
    PathVariationKind,
    ReplayMode,
    ReportStatus,
    ToolExecutionState,
)

_ROUNDING = 1e-12
# The `partial_reason` of such a run. It is stored, so a change of wording needs a new format.
STOPPED_EARLY = "the run stopped early, since its verdict was settled"


class Eligibility(Record, frozen=True, kw_only=True):
    eligible: bool
    decision: ChannelState
    trajectory: ChannelState
    evidence: ChannelState = ChannelState.UNAVAILABLE
    reasons: tuple[str, ...] = ()


class EligibilityReasonCount(Record, frozen=True, kw_only=True):
    reason: Text
    groups: Count


class TARReport(Record, frozen=True, kw_only=True):
    """Tool-path agreement: by order of names, counts of names, set of names, and full identity."""

    seq: Share
    bag: Share
    set: Share
    strong: Share

    def _check(self) -> None:
        if max(self.strong - self.seq, self.seq - self.bag, self.bag - self.set) > _ROUNDING:
            raise ValueError("agreement must satisfy strong <= seq <= bag <= set")


class CaseReport(Record, frozen=True, kw_only=True, gc=False):
    _optional: ClassVar = ("first_divergent_turn",)

    case_id: Text
    task: Text
    replay_count: Count
    decision_denominator: Count
    trajectory_denominator: Count
    # These two are None for free text, which has no decision.
    dar: Share | None
    tar: TARReport
    gap: Gap | None
    eligibility: Eligibility
    unanimous_with_sequence_change: bool = False
    unanimous_with_path_change: bool = False
    # In a conversation whose paths differ, counted from 1.
    first_divergent_turn: Count | None = None

    @property
    def has_decision_flip(self) -> bool:
        return self.dar is not None and self.dar < 1

    @property
    def path_variation_kind(self) -> PathVariationKind:
        if self.tar.strong == 1:
            return PathVariationKind.NONE
        if self.tar.set < 1:
            return PathVariationKind.TOOL_SET
        if self.tar.bag < 1:
            return PathVariationKind.MULTIPLICITY
        if self.tar.seq < 1:
            return PathVariationKind.ORDER_ONLY
        return PathVariationKind.ARGUMENT_OR_RESULT


class ExplainedToolCall(Record, frozen=True, kw_only=True):
    name: Text
    call_id: str | None = None
    arguments_hash: Sha256
    output_hash: Sha256 | None = None
    execution_state: ToolExecutionState
    result_state: ChannelState


class ExplainedEpisode(Record, frozen=True, kw_only=True):
    _optional: ClassVar = ("turn_ends",)

    replay_index: Count
    status: EpisodeStatus
    decision: str | None = None
    tool_sequence: tuple[str, ...]
    tool_calls: tuple[ExplainedToolCall, ...]
    turn_ends: tuple[Count, ...] = ()


class CaseExplanation(Record, frozen=True, kw_only=True):
    suite_id: Text
    suite_version: Text
    case_id: Text
    task: Text
    episodes: tuple[ExplainedEpisode, ...]


class ReportRecord(Record, frozen=True, kw_only=True, dict=True):
    """The core measures of a run.

    Verification compares only the fields of `StoredReport`. Anything else is derived on reading.
    `dfah.Report` adds the methods that touch files.
    """

    report_id: Text = field(default_factory=lambda: str(uuid4()))
    suite_id: Text
    suite_version: Text
    manifest: Manifest
    status: ReportStatus
    replays_requested: Count
    schedule_seed: int
    sample_rate: Share
    suite_cases_total: Count
    cases_selected: Count
    mode: ReplayMode = ReplayMode.SHADOW
    episodes_planned: Count
    episodes_completed: Count
    episodes_eligible: Count
    case_reports: tuple[CaseReport, ...]
    dar: Share | None = None
    tar: TARReport | None = None
    gap: Gap | None = None
    total_cost_usd: Amount = 0.0
    budget_exceeded: bool = False
    total_latency_ms: Amount = 0.0
    flagged_groups: Count = 0
    observed_groups: Count = 0
    ineligible_groups: Count = 0
    ineligibility_reasons: tuple[EligibilityReasonCount, ...] = ()
    partial_reason: str | None = None
    run_dir: str | None = None
    episode_artifact_root_sha256: Sha256
    episode_artifact_count: Count
    run_plan_sha256: Sha256
    created_at: datetime = field(default_factory=lambda: datetime.now(UTC))

    @property
    def metrics_available(self) -> bool:
        return self.observed_groups > 0

    @property
    def artifacts_verified(self) -> bool:
        """True for a report that was checked against its evidence. A copy starts unverified."""
        return bool(self.__dict__.get("_verified"))

    @cached_property
    def decided_groups(self) -> int:
        """The observed groups that have decisions. DAR, the gap and the flags are of these."""
        return self.observed_groups - sum(case.dar is None for case in self.case_reports)

    @property
    def unanimous_with_path_change_rate(self) -> float | None:
        return self.flagged_groups / self.decided_groups if self.decided_groups else None

    @property
    def flags_per_100_cases(self) -> float | None:
        return 100 * self.flagged_groups / self.decided_groups if self.decided_groups else None

    @property
    def sequence_flags_per_100_cases(self) -> float | None:
        flagged = sum(case.unanimous_with_sequence_change for case in self.case_reports)
        return 100 * flagged / self.decided_groups if self.decided_groups else None

    @property
    def review_queue_breakdown(self) -> dict[PathVariationKind, int]:
        flagged = Counter(
            case.path_variation_kind
            for case in self.case_reports
            if case.unanimous_with_path_change
        )
        return {kind: flagged[kind] for kind in PathVariationKind if kind != PathVariationKind.NONE}

    @property
    def eligible_fraction(self) -> float:
        episodes = played_episodes(self)
        return self.episodes_eligible / episodes if episodes else 0.0

    @property
    def case_sampling_fraction(self) -> float:
        return self.cases_selected / self.suite_cases_total if self.suite_cases_total else 0.0


def has_stopped_early(report: ReportRecord) -> bool:
    return report.partial_reason == STOPPED_EARLY


def played_cases(report: ReportRecord) -> int:
    """The cases that the report answers for. Those that an early stop spared are not missing."""
    if has_stopped_early(report):
        return report.observed_groups + report.ineligible_groups
    return report.cases_selected


def played_episodes(report: ReportRecord) -> int:
    if has_stopped_early(report):
        return played_cases(report) * report.replays_requested
    return report.episodes_planned


def mark_verified(report: ReportRecord) -> None:
    report.__dict__["_verified"] = True
