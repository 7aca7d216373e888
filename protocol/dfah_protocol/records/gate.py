"""Gate policies, and what evaluating one gave."""

from collections import Counter
from datetime import UTC, datetime
from typing import Annotated, Any, ClassVar

import msgspec
from msgspec import Meta, field

from dfah_protocol.canonical import to_plain
from dfah_protocol.errors import GateViolationError
from dfah_protocol.formats.base import as_stored, plain_fields, stored_hash
from dfah_protocol.formats.gate import StoredPolicy, StoredRule, StoredScoreLimit
from dfah_protocol.records.base import Amount, Count, Gap, Record, Sha256, Share, Text
from dfah_protocol.records.limits import PathRule, ScoreLimit
from dfah_protocol.states import ReplayMode
from dfah_protocol.tool_patterns import tool_patterns

_AtLeastOne = Annotated[int, Meta(ge=1)]
# They are dumped only when set, as they are stored.
_OPTIONAL_FIELDS = frozenset(
    each.name
    for shape in (StoredPolicy, StoredRule, StoredScoreLimit)
    for each in msgspec.structs.fields(shape)
    if not each.required
)


def _without_unset(dumped: Any) -> Any:
    if isinstance(dumped, dict):
        return {
            name: _without_unset(value)
            for name, value in dumped.items()
            if value is not None or name not in _OPTIONAL_FIELDS
        }
    if isinstance(dumped, (list, tuple)):
        return type(dumped)(map(_without_unset, dumped))
    return dumped


class _OmitsUnset(Record, frozen=True, kw_only=True):
    def model_dump(self, **options: Any) -> dict[str, Any]:
        return dict(_without_unset(super().model_dump(**options)))


class TaskGatePolicy(_OmitsUnset, frozen=True, kw_only=True):
    """Limits on the cases of one task."""

    task: Text
    min_dar: Share | None = None
    min_tar_seq: Share | None = None
    max_gap: Gap | None = None
    max_unanimous_path_change_rate: Share | None = None
    min_observed_groups: _AtLeastOne = 1
    min_tar_strong: Share | None = None
    max_decision_flip_rate: Share | None = None
    min_dar_low: Share | None = None
    min_tar_seq_low: Share | None = None
    min_tar_strong_low: Share | None = None
    max_gap_high: Gap | None = None
    max_failed_tool_call_rate: Share | None = None


class GatePolicy(_OmitsUnset, frozen=True, kw_only=True):
    """Limits that a report must keep. One that is None is not checked."""

    _optional: ClassVar = ("rules", "scores", "only_tools")

    min_dar: Share | None = None
    min_tar_seq: Share | None = None
    max_gap: Gap | None = None
    max_unanimous_path_change_rate: Share | None = None
    max_flags_per_100_cases: Annotated[float, Meta(ge=0, le=100)] | None = None
    max_cost_per_case_usd: Amount | None = None
    required_replays: Annotated[int, Meta(ge=2)] | None = None
    min_eligible_fraction: Share | None = None
    min_observed_groups: _AtLeastOne | None = None
    require_complete: bool = True
    require_artifact_verification: bool = True
    by_task: tuple[TaskGatePolicy, ...] = ()
    min_tar_strong: Share | None = None
    max_decision_flip_rate: Share | None = None
    # On an end of the measure's 95% interval.
    min_dar_low: Share | None = None
    min_tar_seq_low: Share | None = None
    min_tar_strong_low: Share | None = None
    max_gap_high: Gap | None = None
    max_failed_tool_call_rate: Share | None = None
    rules: tuple[PathRule, ...] = ()
    scores: tuple[ScoreLimit, ...] = ()
    # Limits on agreement see only the calls of the tools that these patterns match.
    only_tools: tuple[Text, ...] = ()

    @property
    def needs_episodes(self) -> bool:
        """Whether a report alone cannot answer it."""
        return bool(self.rules or self.scores or self.only_tools)

    def _check(self) -> None:
        if self.only_tools:
            tool_patterns(self.only_tools)
        names = [rule.name for rule in self.rules]
        names += [limit.name(bound) for limit in self.scores for bound in limit.bounds]
        for name, count in Counter(names).items():
            if count > 1:
                raise ValueError(f"{name} is given more than once")
        for task, count in Counter(limits.task for limits in self.by_task).items():
            if count > 1:
                raise ValueError(f"by_task names the task {task!r} more than once")


def policy_hash(policy: GatePolicy) -> str:
    return stored_hash(policy, StoredPolicy)


def stored_policy(policy: GatePolicy) -> dict[str, Any]:
    """The form in which a run's controls hold a policy."""
    return dict(to_plain(plain_fields(as_stored(policy, StoredPolicy))))


class FailedEpisode(Record, frozen=True, kw_only=True):
    """An episode that counts against a rule."""

    case_id: Text
    replay: Count
    reason: Text


class GateCheck(Record, frozen=True, kw_only=True):
    _optional: ClassVar = ("detail", "episodes", "warnings")

    name: Text
    passed: bool
    observed: float | str
    expected: float | str
    # What the figure was made of, as a sentence.
    detail: str | None = None
    # The first of those that count against a rule.
    episodes: tuple[FailedEpisode, ...] = ()
    # Why the check may not say what its author meant.
    warnings: tuple[str, ...] = ()


class GateResult(Record, frozen=True, kw_only=True):
    passed: bool
    checks: tuple[GateCheck, ...]

    @property
    def warnings(self) -> list[str]:
        """About the policy, such as a tool that the run never knew. A report has its own."""
        return list(dict.fromkeys(each for check in self.checks for each in check.warnings))

    def raise_for_failures(self) -> None:
        if not self.passed:
            raise GateViolationError(f"{describe_failure(self)}; {missed_limits(self)}")


def failed_checks(result: GateResult) -> str:
    return ", ".join(check.name for check in result.checks if not check.passed)


def _figure(value: float | str) -> str:
    return value if isinstance(value, str) else repr(value).removesuffix(".0")


def missed_limits(result: GateResult) -> str:
    """Each failed check with its value and its limit, in full, so that a near miss shows."""
    return "; ".join(
        f"{check.name} is {_figure(check.observed)} (limit {_figure(check.expected)})"
        + (f": {check.detail}" if check.detail else "")
        for check in result.checks
        if not check.passed
    )


def describe_failure(result: GateResult) -> str:
    return f"DFAH gate failed: {failed_checks(result)}"


class GateRecord(_OmitsUnset, frozen=True, kw_only=True):
    """Which policy was applied to which report, and with what result."""

    report_id: Text
    manifest_hash: Sha256
    mode: ReplayMode
    policy: GatePolicy
    policy_sha256: Sha256
    result: GateResult
    evaluated_at: datetime = field(default_factory=lambda: datetime.now(UTC))

    def _check(self) -> None:
        if self.policy_sha256 != policy_hash(self.policy):
            raise ValueError("policy_sha256 is not the hash of the policy")
