"""What is said of stopping early: before a run, and in the gate of one that did."""

from typing import NamedTuple

from dfah_coordinator.evidence.reading import Reading
from dfah_coordinator.gates.early import RISK, EarlyVerdict
from dfah_protocol.plan import PreparedRun
from dfah_protocol.records.gate import GateCheck, GatePolicy


class Outlook(NamedTuple):
    # For an agent with no flaw. None if even that one must play the whole suite.
    earliest_pass_cases: int | None
    whole_suite_limits: list[str]

    @property
    def warning(self) -> str | None:
        if self.earliest_pass_cases is not None:
            return None
        return (
            "the run can fail early, but cannot pass early: only the whole suite can pass "
            + ", ".join(self.whole_suite_limits)
        )


def outlook_of(prepared: PreparedRun) -> Outlook | None:
    """None unless the run may stop early."""
    if not prepared.controls.stop_early:
        return None
    verdict = EarlyVerdict(GatePolicy.model_validate(prepared.controls.policy), prepared.plan)
    if verdict.whole_suite_limits:
        return Outlook(None, verdict.whole_suite_limits)
    verdict.play_flawlessly()
    if verdict.passed:
        return Outlook(verdict.cases, [])
    return Outlook(None, verdict.failed_checks or verdict.open_checks)


async def early_checks(policy: GatePolicy, reading: Reading) -> list[GateCheck]:
    """Whether the cases that were played settle a policy, which need not be the run's own."""
    await reading.observe([verdict := EarlyVerdict(policy, reading.plan)])
    played = f"{verdict.cases:,} of {reading.plan.groups:,} cases"
    if verdict.passed is None:
        # A policy that sets no limit and accepts a partial run has nothing to settle.
        if not policy.require_complete and verdict.open_checks == ["report_complete"]:
            return []
        observed, names = "unsettled", ", ".join(verdict.open_checks)
        detail = f"{played} do not settle {names}; `dfah resume` plays the rest"
    elif verdict.passed:
        observed, detail = "passed", f"{played} settle every limit at a {RISK:.0%} risk"
    else:
        observed, detail = "failed", f"{played} settle {', '.join(verdict.failed_checks)}"
    return [
        GateCheck(
            name="early_verdict",
            passed=bool(verdict.passed),
            observed=observed,
            expected="passed",
            detail=detail,
        )
    ]
