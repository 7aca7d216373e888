import json
import os
import platform
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from statistics import median

import click

from benchmarks import fleet_runs, listing, local_runs, model_runs, open_runs, peers, ten_million
from benchmarks.peers import Figures
from benchmarks.table import table

# A part measures once, in an empty folder. These run unless others are named.
HEADLINE = (
    model_runs.ready_agent,
    model_runs.inspect_ai_model,
    model_runs.model_512_slots,
    model_runs.model_2048_slots,
    model_runs.traced,
    peers.dfah_bench,
    local_runs.one_process,
    local_runs.two_workers,
    local_runs.slow_agent,
    open_runs.open_runs,
    listing.listing,
)
OTHERS = (
    peers.inspect_ai,
    peers.bare_jetstream,
    fleet_runs.minio,
    fleet_runs.many_workers,
    fleet_runs.two_coordinators,
)
# Each takes minutes, so it has one round.
LONG = (
    local_runs.million,
    local_runs.resume,
    ten_million.ten_million,
)
PARTS = {part.__name__: part for part in (*HEADLINE, *OTHERS, *LONG)}
GROUPS = {"headline": HEADLINE, "all": tuple(PARTS.values())}


def _measure(part: Callable[[Path], Figures]) -> Figures:
    os.sync()  # So that no part pays for writing out the files of the one before.
    with tempfile.TemporaryDirectory(prefix="dfah-benchmarks-") as scratch:
        started = time.perf_counter()
        figures = part(Path(scratch))
    took_s = round(time.perf_counter() - started)
    click.echo(json.dumps({part.__name__: figures, "took_s": took_s}), err=True)
    return figures


@click.command()
@click.argument("names", nargs=-1, type=click.Choice([*GROUPS, *PARTS]))
@click.option("--rounds", type=click.IntRange(1), default=3, show_default=True)
def main(names: tuple[str, ...], rounds: int) -> None:
    """Measure these parts, or the headline ones. It needs Linux and an idle machine."""
    named = (GROUPS.get(name) or [PARTS[name]] for name in names or ["headline"])
    measured: dict[Callable[[Path], Figures], list[Figures]] = {
        part: [] for parts in named for part in parts
    }
    # The parts take turns, so that a slow spell of the machine falls on both sides of a ratio.
    for _ in range(rounds):
        for part, runs in measured.items():
            if not (runs and part in LONG):
                runs.append(_measure(part))
    results = {
        part.__name__: {name: median(run[name] for run in runs) for name in runs[0]}
        for part, runs in measured.items()
    }
    machine = f"{os.cpu_count()} cores, Python {platform.python_version()}"
    click.echo(f"{machine}, medians of {rounds}\n\n{table(results)}")


main()
