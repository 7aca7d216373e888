"""Evaluates a policy on a report. Limits have no tolerance, and a missing measure fails."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from operator import attrgetter

from dfah_coordinator.measures.agreement import task_weighted
from dfah_coordinator.measures.intervals import measure_interval
from dfah_coordinator.measures.tally import Tally
from dfah_protocol.records.gate import GateCheck, GatePolicy, GateResult, TaskGatePolicy
from dfah_protocol.records.limits import task_prefix
from dfah_protocol.records.report import CaseReport, ReportRecord, has_stopped_early
from dfah_protocol.scores import UNPRICED_JUDGE
from dfah_protocol.states import ReportStatus

SOME_CALLS = "some calls match"
_NO_GROUPS = "undefined (zero observed groups)"
_NO_DECISIONS = "undefined (the answers are free text, with no decision)"
_NO_RUN = "unknown (the report is apart from its run)"
_CHECK_NAMES = {"unanimous_path_change_rate": "unanimous_with_path_change_rate"}
_INTERVAL_LIMITS = ("min_dar_low", "min_tar_seq_low", "min_tar_strong_low", "max_gap_high")

_Limits = GatePolicy | TaskGatePolicy
# Text in place of a number says why there is none.
_Observed = float | str | None


def evaluate(policy: GatePolicy, report: ReportRecord, tally: Tally | None = None) -> GateResult:
    """Without the episodes, so limits that need them fail. `judging.judge` has them.

    `tally` is None for a report that is apart from its run. Limits that need it then fail too.
    """
    unseen = [(rule.name, rule.max_rate) for rule in policy.rules]
    unseen += [(s.name(key), limit) for s in policy.scores for key, limit in s.bounds.items()]
    checks = report_checks(policy, report, tally) + [
        GateCheck(name=name, passed=False, observed=_NO_RUN, expected=limit)
        for name, limit in unseen
    ]
    if policy.only_tools:
        checks.append(equal("only_tools", _NO_RUN, SOME_CALLS))
    return result_of(checks)


def result_of(checks: Sequence[GateCheck]) -> GateResult:
    return GateResult(passed=all(check.passed for check in checks), checks=tuple(checks))


def report_checks(policy: GatePolicy, report: ReportRecord, tally: Tally | None) -> list[GateCheck]:
    checks = [*_run_checks(policy, report, tally)]
    if policy.by_task:
        cases_of: defaultdict[str, list[CaseReport]] = defaultdict(list)
        for case in report.case_reports:
            cases_of[case.task].append(case)
        for limits in policy.by_task:
            checks += _task_checks(limits, cases_of[limits.task], tally)
    return checks


def check_name(field: str) -> str:
    """`min_x` and `max_x` both give a check named `x`."""
    name = field.partition("_")[2]
    return _CHECK_NAMES.get(name, name)


def _bounded(
    limits: _Limits, observed: dict[str, _Observed], cases: Sequence[CaseReport], prefix: str = ""
) -> Iterator[GateCheck]:
    """A check for each limit that is set."""
    for field, value in observed.items():
        if (limit := getattr(limits, field)) is None:
            continue
        side, name = field.partition("_")[0], check_name(field)
        if value is None or isinstance(value, str):
            passed, value = False, value or (_NO_DECISIONS if cases else _NO_GROUPS)
        else:
            passed = value >= limit if side == "min" else value <= limit
        yield GateCheck(name=prefix + name, passed=passed, observed=value, expected=limit)


def equal(name: str, observed: float | str, expected: float | str) -> GateCheck:
    return GateCheck(name=name, passed=observed == expected, observed=observed, expected=expected)


def _enough_groups(observed: int, least: int, prefix: str = "") -> GateCheck:
    return GateCheck(
        name=f"{prefix}observed_groups",
        passed=observed >= least,
        observed=observed,
        expected=f">={least}",
    )


def _share(cases: Sequence[CaseReport], counts: Callable[[CaseReport], bool]) -> float | None:
    """Of the cases that have decisions."""
    decided = sum(case.dar is not None for case in cases)
    return sum(map(counts, cases)) / decided if decided else None


def _flip_rate(cases: Sequence[CaseReport]) -> float | None:
    return _share(cases, attrgetter("has_decision_flip"))


def _interval_ends(limits: _Limits, cases: Sequence[CaseReport]) -> dict[str, _Observed]:
    """Only those that are limited, since each takes a bootstrap."""
    ends: dict[str, _Observed] = {}
    for field in _INTERVAL_LIMITS:
        if getattr(limits, field) is not None:
            measure, _, end = field.partition("_")[2].rpartition("_")
            ends[field] = getattr(measure_interval(cases, measure), end, None)
    return ends


def _cost_per_case(report: ReportRecord, tally: Tally | None) -> _Observed:
    if not report.observed_groups:
        return None
    # A report does not tell a run that was free from one whose costs are unknown.
    if tally is None and not report.total_cost_usd:
        return _NO_RUN
    # An attempt that never answered counts at its reservation, if it had one.
    if tally is not None and (unknown := tally.unpriced_episodes + tally.unreserved_failures):
        return f"unknown ({unknown} episodes reported no cost)"
    if tally is not None and (unknown := tally.score_doubts[UNPRICED_JUDGE]):
        return f"unknown (the judge's cost is unknown in {unknown} episodes)"
    if tally is not None and tally.trace_gaps.unknown_token_counts:
        return "unknown (the spans count kinds of token that have no price)"
    if tally is not None and tally.trace_gaps.provider_calls:
        return "unknown (the fees for calls that the provider ran are not in the cost)"
    return report.total_cost_usd / report.observed_groups


def _failed_call_rate(tally: Tally | None, task: str | None = None) -> _Observed:
    if tally is None:
        return _NO_RUN
    if tally.trace_gaps.unflagged_results:
        return "unknown (the traces do not show whether calls failed)"
    share = tally.tool_calls.worst_share(task)
    return "undefined (no tool call was seen)" if share is None else share


def _run_checks(
    policy: GatePolicy, report: ReportRecord, tally: Tally | None
) -> Iterator[GateCheck]:
    if policy.require_artifact_verification:
        state = "verified" if report.artifacts_verified else "unverified"
        yield equal("artifact_verification", state, "verified")
    yield from _bounded(
        policy,
        {
            "min_dar": report.dar,
            "min_tar_seq": report.tar.seq if report.tar else None,
            "min_tar_strong": report.tar.strong if report.tar else None,
            "max_gap": report.gap,
            **_interval_ends(policy, report.case_reports),
            "max_decision_flip_rate": _flip_rate(report.case_reports),
            "max_unanimous_path_change_rate": report.unanimous_with_path_change_rate,
            "max_flags_per_100_cases": report.flags_per_100_cases,
            "max_cost_per_case_usd": _cost_per_case(report, tally),
            "max_failed_tool_call_rate": _failed_call_rate(tally),
            "min_eligible_fraction": report.eligible_fraction,
        },
        report.case_reports,
    )
    if policy.required_replays is not None:
        yield equal("replays", report.replays_requested, policy.required_replays)
    if policy.min_observed_groups is not None:
        yield _enough_groups(report.observed_groups, policy.min_observed_groups)
    if policy.require_complete:
        yield _completeness(report, tally)


def _completeness(report: ReportRecord, tally: Tally | None) -> GateCheck:
    check = equal("report_complete", report.status.value, ReportStatus.COMPLETE.value)
    # Only with its run can the gate also check that the policy was settled.
    if has_stopped_early(report) and tally is not None and not report.ineligible_groups:
        return check.model_copy(update={"passed": True, "observed": "stopped early"})
    return check


def _task_checks(
    limits: TaskGatePolicy, cases: Sequence[CaseReport], tally: Tally | None
) -> Iterator[GateCheck]:
    prefix = task_prefix(limits.task)
    yield _enough_groups(len(cases), limits.min_observed_groups, prefix)
    means = task_weighted(cases) if cases else None
    observed: dict[str, _Observed] = {
        "min_dar": means.dar if means else None,
        "min_tar_seq": means.tar.seq if means else None,
        "min_tar_strong": means.tar.strong if means else None,
        "max_gap": means.gap if means else None,
        **_interval_ends(limits, cases),
        "max_decision_flip_rate": _flip_rate(cases),
        "max_unanimous_path_change_rate": _share(cases, attrgetter("unanimous_with_path_change")),
        "max_failed_tool_call_rate": _failed_call_rate(tally, limits.task),
    }
    yield from _bounded(limits, observed, cases, prefix)
