import json
import os
import platform
import tempfile
from pathlib import Path

import click

from benchmarks import fleet_runs, local_runs, peers
from benchmarks.table import Results, table

PARTS = {
    part.__name__: part
    for part in (
        peers.dfah_bench,
        local_runs.one_process,
        local_runs.two_workers,
        local_runs.slow_agent,
        peers.inspect_ai,
        peers.bare_jetstream,
        fleet_runs.minio,
        fleet_runs.many_workers,
        local_runs.million,
        local_runs.resume,
    )
}


@click.command()
@click.argument("parts", nargs=-1, type=click.Choice(list(PARTS)))
def main(parts: tuple[str, ...]) -> None:
    """Measure these parts, or all of them. It needs Linux and a machine with nothing else to do."""
    results: Results = {}
    with tempfile.TemporaryDirectory(prefix="dfah-benchmarks-") as scratch:
        for name in parts or PARTS:
            # So that no part pays for writing out the files of the one before.
            os.sync()
            results[name] = PARTS[name](Path(scratch))
            click.echo(json.dumps({name: results[name]}), err=True)
        click.echo(
            f"{os.cpu_count()} cores, Python {platform.python_version()}\n\n{table(results)}"
        )


main()
