"""`dfah gate`."""

from datetime import UTC, datetime, timedelta
from pathlib import Path

import click

from dfah._loops import run_blocking
from dfah._pages.junit import render_junit
from dfah._pages.text import coverage_line
from dfah.cli._documents import apart_from, refuse_evidence_folders, write_document
from dfah.cli._options import json_option
from dfah.cli._output import print_json, printable, say, warn
from dfah.cli._run_arguments import run_arguments
from dfah.gate import GatePolicy
from dfah_coordinator.evidence.bench_runs import BenchReading
from dfah_coordinator.evidence.locations import locate, read_report
from dfah_coordinator.evidence.reading import NoRunError, Reading
from dfah_coordinator.evidence.warnings import warnings_of
from dfah_coordinator.gates.records import keep_as_latest, make_record
from dfah_protocol.errors import ArtifactError, StoreError
from dfah_protocol.records.gate import GateRecord
from dfah_protocol.states import ReplayMode
from dfah_storage.directory import DirectoryStore
from dfah_storage.locations import open_store

_ANYONE_MAY_WRITE = 0o222


def _keep(record: GateRecord, reading: Reading, location: str) -> None:
    """The verdict stands whether or not the run can take its record."""
    run = open_store(location)
    if isinstance(reading, BenchReading):
        obstacle = "runs of dfah-bench are read-only"
    # Root could write there all the same.
    elif isinstance(run, DirectoryStore) and not Path(run.url).stat().st_mode & _ANYONE_MAY_WRITE:
        obstacle = "the run is read-only"
    else:
        try:
            verdict = run_blocking(keep_as_latest(run, record))
        except (StoreError, OSError) as error:
            obstacle = str(error)
        else:
            click.echo(printable(f"record={verdict.location(location)}"), err=True)
            return
    warn(f"no gate record was written ({obstacle}); --json prints it")


@click.command("gate")
@run_arguments()
@click.argument("policy")
@click.option("--junit", metavar="FILE", help="Also write the checks as JUnit XML.")
@json_option
def gate_command(run: str, policy: str, junit: str | None, as_json: bool) -> None:
    """Verify a run and hold it to a policy. The exit code is 1 if any check fails."""
    refuse_evidence_folders([junit], [run], as_json=as_json)
    limits = GatePolicy.load(policy)
    location = locate(run)[0]
    if Path(location).is_file():
        raise ArtifactError(f"{run} is outside its run, so it cannot be verified; give the run")
    reading = run_blocking(read_report(run))
    report = reading.report
    if not report.artifacts_verified:
        raise NoRunError(f"{run} is unfinished, so it has no report to gate; finish it first")
    # The coordinator's clock may be ahead of this one, and verdicts are ordered by their times.
    now = max(datetime.now(UTC), report.created_at + timedelta(microseconds=1))
    record = run_blocking(make_record(limits, reading, ReplayMode.BLOCKING, now))
    if as_json:
        print_json(record.model_dump(mode="json"))
    else:
        with apart_from(junit):
            for check in record.result.checks:
                outcome = "PASS" if check.passed else "FAIL"
                say(f"{outcome} {check.name}: {check.observed} vs {check.expected}")
                if check.detail and not check.passed:
                    say(f"  {check.detail}")
    _keep(record, reading, location)
    warnings = [*filter(None, [coverage_line(report)]), *warnings_of(reading)]
    warnings += record.result.warnings
    if not record.result.checks:
        warnings.append(f"{policy} sets no limit, so every run passes it")
    if junit is not None:
        write_document(junit, render_junit(record, report, warnings))
    for warning in warnings:
        warn(warning)
    if not record.result.passed:
        raise click.exceptions.Exit(1)
