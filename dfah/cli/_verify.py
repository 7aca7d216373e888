"""`dfah verify`."""

import click

from dfah._loops import run_blocking
from dfah.cli._options import json_option
from dfah.cli._output import print_json, say, warn
from dfah.cli._run_arguments import run_arguments
from dfah_coordinator.evidence.locations import read_report
from dfah_coordinator.evidence.warnings import warnings_of
from dfah_protocol.errors import ArtifactError


@click.command("verify")
@run_arguments()
@click.option("--plan-sha256", metavar="HASH", help="The plan's hash, as anchored elsewhere.")
@click.option("--root-sha256", metavar="HASH", help="The root hash, as anchored elsewhere.")
@json_option
def verify_command(
    run: str, plan_sha256: str | None, root_sha256: str | None, as_json: bool
) -> None:
    """Regenerate a sealed run's report, and name any evidence that was changed, added or removed.

    Someone who can rewrite the whole run can make it consistent. Only an anchored hash shows that.
    """
    reading = run_blocking(read_report(run))
    report = reading.report
    if not report.artifacts_verified:
        raise ArtifactError(f"{run} is not sealed: it is unfinished, or its seal was removed")
    hashes = {
        "plan_sha256": report.run_plan_sha256,
        "root_sha256": report.episode_artifact_root_sha256,
    }
    for (name, found), anchored in zip(hashes.items(), (plan_sha256, root_sha256), strict=True):
        if anchored is not None and anchored.strip().lower() != found:
            raise ArtifactError(f"the run's {name} is {found}, not the anchored {anchored}")
    warnings = warnings_of(reading)
    if as_json:
        episodes = report.episode_artifact_count
        facts = {"verified": True, "report_id": report.report_id, "episodes": episodes}
        print_json(facts | hashes | {"warnings": warnings})
    else:
        say(f"verified {report.episode_artifact_count} episodes, report {report.report_id}")
        for name, found in hashes.items():
            say(f"{name}={found}")
    for warning in warnings:
        warn(warning)
