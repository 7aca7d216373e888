"""What `run`, `submit --wait` and `resume --wait` print when a run has been sealed."""

import shlex

import click

from dfah._runtime.loops import run_blocking
from dfah.cli._output import print_json, say, warn
from dfah.report._reading import read_report
from dfah.report._text import coverage_line, metrics_line, warnings_of
from dfah_storage.entries import Stop

NO_USABLE_GROUP = 3


def conclude(run: str, *, as_json: bool, again: list[str] | None = None) -> None:
    """Verify the run, print its measures, and exit. `again` is the command of a local run."""
    report, reading = run_blocking(read_report(run))
    if as_json:
        print_json(report)
    else:
        say(f"{metrics_line(report)} status={report.status}")
        if coverage := coverage_line(report):
            say(coverage)
        say(f"plan_sha256={report.run_plan_sha256}")
        say(f"root_sha256={report.episode_artifact_root_sha256}")
    for warning in warnings_of(reading):
        warn(warning)
    if failures := reading.tally.failures:
        causes = ", ".join(f"{kind}={count}" for kind, count in failures.most_common())
        warn(f"{failures.total()} episodes failed ({causes})")
    if reading.tally.refillable_groups and reading.stop is not Stop.CANCELLED:
        command = [
            *(again or ["dfah", "resume", run]),
            "--refill",
            str(reading.controls.refill + 1),
        ]
        warn(
            f"{reading.tally.refillable_groups} groups were lost to infrastructure; "
            f"refill them with: {shlex.join(command)}"
        )
    if reading.stop is Stop.HALTED:
        resume = shlex.join(again or ["dfah", "resume", run])
        warn(f"mend the cause, and then continue with: {resume}")
        raise click.exceptions.Exit(1)
    if not report.metrics_available:
        raise click.exceptions.Exit(NO_USABLE_GROUP)
