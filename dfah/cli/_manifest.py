"""`dfah manifest show`."""

from contextlib import suppress
from pathlib import Path

import click

from dfah._loops import run_blocking
from dfah.cli._options import json_option
from dfah.cli._output import print_json, say, warn
from dfah.cli._run_arguments import run_arguments
from dfah_coordinator.evidence.reading import NoRunError, open_run
from dfah_protocol.records.manifest import Manifest
from dfah_storage.locations import open_store


def _manifest_of(run: str) -> Manifest:
    if not Path(run).is_file():
        # The plan holds it, so no episode need be read.
        with suppress(NoRunError):
            stored, _ = run_blocking(open_run(open_store(run)))
            return stored.plan.manifest
    from dfah.report import Report

    report = Report.from_json(run, allow_unverified=True)
    if not report.artifacts_verified:
        warn(f"{run} could not be checked against the evidence of its run")
    return report.manifest


@click.group("manifest")
def manifest_command() -> None:
    """Look at the manifest that pins a run's agent."""


@manifest_command.command("show")
@run_arguments()
@json_option
def show(run: str, as_json: bool) -> None:
    """Print a run's manifest and its hash."""
    manifest = _manifest_of(run)
    if as_json:
        print_json({"manifest_hash": manifest.hash, "manifest": manifest.model_dump(mode="json")})
        return
    say(f"manifest_hash={manifest.hash}")
    for line in manifest.model_dump_json(indent=2).split("\n"):
        say(line)
