"""`dfah pull`."""

import click

from dfah._loops import run_blocking
from dfah.cli._options import json_option
from dfah.cli._output import print_json, say, warn
from dfah.cli._run_arguments import run_arguments
from dfah_coordinator.evidence.reading import Reading, open_run, read_run
from dfah_coordinator.evidence.warnings import warnings_of
from dfah_storage.copies import copy_evidence
from dfah_storage.locations import open_store


async def _pull(run: str, directory: str) -> tuple[int, Reading]:
    source, target = open_store(run), open_store(directory)
    await open_run(source)
    return await copy_evidence(source, target), await read_run(target)


@click.command("pull")
@run_arguments()
@click.argument("directory", metavar="DIR", type=click.Path(file_okay=False))
@json_option
def pull_command(run: str, directory: str, as_json: bool) -> None:
    """Copy a run's evidence and gate records into DIR, and verify the copy.

    Inputs and claims stay behind. Pulling again fetches only what is new.
    """
    if "://" in directory or not directory:
        raise click.UsageError("DIR must be a directory on this machine")
    fetched, reading = run_blocking(_pull(run, directory))
    report = reading.report
    for warning in warnings_of(reading, with_stop=reading.stop is not None):
        warn(warning)
    is_verified, episodes = report.artifacts_verified, report.episode_artifact_count
    hashes = {
        "plan_sha256": report.run_plan_sha256,
        "root_sha256": report.episode_artifact_root_sha256 if is_verified else None,
    }
    if as_json:
        facts = {"run": directory, "files": fetched, "episodes": episodes, "verified": is_verified}
        print_json(facts | hashes)
        return
    say(f"run={directory}")
    say(f"fetched {fetched} files; {episodes} episodes{' verified' if is_verified else ''}")
    for name, found in hashes.items():
        if found is not None:
            say(f"{name}={found}")
    if not is_verified:
        warn("the run is unfinished, so the copy does not verify yet; pull again once it is sealed")
