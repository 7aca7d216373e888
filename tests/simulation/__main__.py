"""Runs many seeds: `make simulate`."""

import sys
import traceback
from collections import Counter
from concurrent.futures import ProcessPoolExecutor

import click

from simulation.chaos import run_seed


def _try_seed(seed):
    try:
        return run_seed(seed)[0], None
    except Exception:
        return Counter(), traceback.format_exc(limit=-4)


@click.command()
@click.option("--seeds", default=10_000, show_default=True)
@click.option("--first", default=0, show_default=True)
@click.option("--jobs", type=int, help="Processes.  [default: one for each core]")
def main(seeds, first, jobs):
    """Simulate a fleet among faults, and check its promises."""
    seen, failed = Counter(), 0
    with ProcessPoolExecutor(jobs) as pool:
        results = pool.map(_try_seed, range(first, first + seeds), chunksize=20)
        for done, (faults, failure) in enumerate(results, 1):
            seen += faults
            if failure:
                failed += 1
                click.echo(failure)
            if done % 500 == 0:
                click.echo(f"{done} seeds, {failed} failed", err=True)
    for fault, count in sorted(seen.items()):
        click.echo(f"{count:>9}  {fault}")
    click.echo(f"{seeds - failed} of {seeds} seeds kept every promise")
    sys.exit(bool(failed))


if __name__ == "__main__":
    main()
