"""The report that a seal fixes. Verification compares these fields, and no others."""

from datetime import datetime

from dfah_protocol.formats.base import Stored
from dfah_protocol.formats.manifest import StoredManifest
from dfah_protocol.states import ChannelState, ReplayMode, ReportStatus


class StoredTar(Stored, frozen=True, gc=False):
    schema_version: str
    seq: float
    bag: float
    set: float
    strong: float


class StoredEligibility(Stored, frozen=True, gc=False):
    schema_version: str
    eligible: bool
    decision: ChannelState
    trajectory: ChannelState
    evidence: ChannelState
    reasons: tuple[str, ...]


class StoredCaseReport(Stored, frozen=True, gc=False):
    schema_version: str
    case_id: str
    task: str
    replay_count: int
    decision_denominator: int
    trajectory_denominator: int
    dar: float | None
    tar: StoredTar
    gap: float | None
    eligibility: StoredEligibility
    unanimous_with_sequence_change: bool
    unanimous_with_path_change: bool


class StoredReasonCount(Stored, frozen=True):
    schema_version: str
    reason: str
    groups: int


class SealedMeasures(Stored, frozen=True):
    """The part that the seal itself holds. A large run stores nothing more of its report."""

    status: ReportStatus
    episodes_planned: int
    episodes_completed: int
    episodes_eligible: int
    observed_groups: int
    ineligible_groups: int
    flagged_groups: int
    dar: float | None
    tar: StoredTar | None
    gap: float | None
    total_cost_usd: float


class StoredReport(SealedMeasures, frozen=True):
    schema_version: str
    report_id: str
    suite_id: str
    suite_version: str
    manifest: StoredManifest
    replays_requested: int
    schedule_seed: int
    sample_rate: float
    suite_cases_total: int
    cases_selected: int
    mode: ReplayMode
    case_reports: tuple[StoredCaseReport, ...]
    budget_exceeded: bool
    total_latency_ms: float
    ineligibility_reasons: tuple[StoredReasonCount, ...]
    partial_reason: str | None
    run_dir: str | None
    episode_artifact_root_sha256: str
    episode_artifact_count: int
    run_plan_sha256: str
    created_at: datetime
