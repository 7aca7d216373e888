"""A policy as it is hashed and as a journal holds it, and the record of a gate."""

from datetime import datetime

from dfah_protocol.formats.base import Stored
from dfah_protocol.states import ReplayMode


class _StoredLimits(Stored, frozen=True, kw_only=True):
    schema_version: str
    min_dar: float | None
    min_tar_seq: float | None
    max_gap: float | None
    max_unanimous_path_change_rate: float | None
    min_observed_groups: int | None
    # dfah-bench has no such limits. A policy without them keeps its hash, and can be read there.
    min_tar_strong: float | None = None
    max_decision_flip_rate: float | None = None
    min_dar_low: float | None = None
    min_tar_seq_low: float | None = None
    min_tar_strong_low: float | None = None
    max_gap_high: float | None = None
    max_failed_tool_call_rate: float | None = None


class StoredTaskPolicy(_StoredLimits, frozen=True, kw_only=True):
    task: str


class StoredRule(Stored, frozen=True):
    require: str | None = None
    forbid: str | None = None
    before: str | None = None
    when_decision: str | None = None
    task: str | None = None
    max_rate: float | None = None


class StoredScoreLimit(Stored, frozen=True):
    score: str
    task: str | None = None
    min: float | None = None
    max: float | None = None
    min_low: float | None = None
    max_high: float | None = None


class StoredPolicy(_StoredLimits, frozen=True, kw_only=True):
    max_flags_per_100_cases: float | None
    max_cost_per_case_usd: float | None
    required_replays: int | None
    min_eligible_fraction: float | None
    require_complete: bool
    require_artifact_verification: bool
    by_task: tuple[StoredTaskPolicy, ...]
    # A release that lacks these refuses the policy, as it does for any key that it does not know.
    rules: tuple[StoredRule, ...] = ()
    scores: tuple[StoredScoreLimit, ...] = ()
    only_tools: tuple[str, ...] = ()


class StoredFailedEpisode(Stored, frozen=True):
    case_id: str
    replay: int
    reason: str


class StoredCheck(Stored, frozen=True):
    schema_version: str
    name: str
    passed: bool
    observed: float | str
    expected: float | str
    detail: str | None = None
    episodes: tuple[StoredFailedEpisode, ...] = ()
    warnings: tuple[str, ...] = ()


class StoredGateResult(Stored, frozen=True):
    schema_version: str
    passed: bool
    checks: tuple[StoredCheck, ...]


class StoredGateRecord(Stored, frozen=True):
    schema_version: str
    report_id: str
    manifest_hash: str
    mode: ReplayMode
    policy: StoredPolicy
    policy_sha256: str
    result: StoredGateResult
    evaluated_at: datetime
