"""What `run`, `submit --wait` and `resume --wait` print when a run has been sealed."""

import shlex

import click

from dfah._loops import run_blocking
from dfah._operating.result import RunResult, read_result
from dfah._pages.text import coverage_line, metrics_line
from dfah.cli._exit_codes import EXIT_NO_USABLE_GROUP
from dfah.cli._output import print_json, printable, say, warn
from dfah_coordinator.evidence.reading import SealedTally
from dfah_coordinator.gates.records import AppliedGate
from dfah_protocol.errors import ConfigurationError
from dfah_protocol.formats.journal import Stop
from dfah_protocol.records.gate import failed_checks, missed_limits
from dfah_storage.locations import open_store


def _policy_line(verdict: AppliedGate, run: str) -> str:
    result = verdict.record.result
    outcome, failed = (
        ("PASS", "") if result.passed else ("FAIL", f" failed={failed_checks(result)}")
    )
    return f"policy={outcome} mode={verdict.record.mode} record={verdict.location(run)}{failed}"


def _next_step(result: RunResult, command: list[str]) -> str | None:
    """One command, so that whoever follows it ends with a complete run."""
    lost = result.refill and result.refill.lost_groups
    if result.refill:
        command = [*command, "--refill", str(result.refill.refill)]
    if result.stop is Stop.SETTLED and "--stop-early" not in command:
        command = [*command, "--stop-early"]
    if result.stop is Stop.HALTED:
        return f"mend the cause, and then continue with: {shlex.join(command)}"
    if lost and result.stop is not Stop.CANCELLED:
        return f"{lost} groups were lost to infrastructure; refill them with: {shlex.join(command)}"
    return None


def conclude(
    run: str,
    *,
    as_json: bool,
    again: list[str] | None = None,
    shown_as: str | None = None,
    reuse: str | None = None,
    known: SealedTally | None = None,
) -> None:
    """Verify and gate the run, print its measures, and exit.

    A local run gives its command as `again`, and its folder as it was typed as `shown_as`.
    `reuse` is the warning that the command played nothing.
    """
    result = run_blocking(read_result(open_store(run), known))
    if result.stop is None:
        raise ConfigurationError(f"{run} has just been resumed by another command; wait for that")
    again = again or ["dfah", "resume", run]
    print_result(result, shown_as or run, as_json=as_json, again=again, reuse=reuse)


def print_result(
    result: RunResult, run: str, *, as_json: bool, again: list[str], reuse: str | None
) -> None:
    report, verdict = result.report, result.verdict
    if as_json:
        print_json(report)
        if verdict is not None:
            click.echo(printable(_policy_line(verdict, run)), err=True)
    elif verdict is None or not verdict.blocks:
        say(f"{metrics_line(report)} status={report.status}")
        if coverage := coverage_line(report):
            say(coverage)
        for note in result.notes:
            say(note)
        if verdict is not None:
            say(_policy_line(verdict, run))
        say(f"plan_sha256={report.run_plan_sha256}")
        say(f"root_sha256={report.episode_artifact_root_sha256}")
    of_policy = [] if verdict is None else verdict.record.result.warnings
    for warning in filter(None, [reuse, *result.warnings, *of_policy]):
        warn(warning)
    if verdict is not None and not verdict.record.result.passed and not verdict.blocks:
        warn(f"the policy failed: {missed_limits(verdict.record.result)}")
    if next_step := _next_step(result, again):
        warn(next_step)
    if verdict is not None:
        verdict.enforce(run)
    if result.stop is Stop.HALTED:
        raise click.exceptions.Exit(1)
    if not report.metrics_available:
        raise click.exceptions.Exit(EXIT_NO_USABLE_GROUP)
