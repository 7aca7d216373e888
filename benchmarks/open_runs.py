"""A fleet with many open runs and a store 50 ms away, on a directory and on MinIO."""

import asyncio
import multiprocessing
import os
import random
import subprocess
import sys
import time
from collections import Counter
from collections.abc import Callable, Mapping
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack
from pathlib import Path
from typing import NamedTuple

from benchmarks.commands import workplace
from benchmarks.counting_relay import CountingRelay
from benchmarks.fleet_runs import _fleet
from benchmarks.peers import Figures
from dfah._loops import run_blocking
from dfah_coordinator.planning.plans import freeze
from dfah_coordinator.runs import lifecycle
from dfah_protocol.formats.plan import Controls, Design
from dfah_storage.directory import DirectoryStore
from dfah_storage.locations import open_store
from dfah_storage.store import Store, for_each_key
from support.minio_server import BUCKET, MinioServer, bucket_environment
from support.processes import REPOSITORY, environment, eventually
from support.scripted import answer, make_agent, make_suite

SLOTS, EPISODE_S, DELAY_S = 64, 2.0, 0.05
_PATH = os.pathsep.join([str(REPOSITORY), environment()["PYTHONPATH"]])
SETTLING_S, SPAN_S = 8, 20
AGENT = "benchmarks.open_runs:agent"
# With 200 runs each is so short that some are sealed, at their full cost, during the measurement.
CASES = {30: 100, 200: 10}
_SEALED_MEANWHILE = {30: 0, 200: 30}


async def play(case, context):
    started = time.time()
    # Episodes of one length would end in waves, and share their writes.
    await asyncio.sleep(EPISODE_S * random.uniform(0.5, 1.5))
    with open("episodes.log", "a") as log:
        log.write(f"{started} {time.time()}\n")
    return answer(case, context)


agent = make_agent(play)


class _Measured(NamedTuple):
    share: float
    requests: float


async def _submit(store: Store, runs: int) -> None:
    suite = make_suite(CASES[runs])
    design = Design(replays=3, seed=0, sample_rate=1.0, episode_timeout_s=30.0)
    plan = freeze(make_agent(play, cases=CASES[runs]).manifest, suite, design)
    names = [f"run-{number}" for number in range(runs + _SEALED_MEANWHILE[runs])]
    await for_each_key(
        names, lambda name: lifecycle.submit(store, name, plan, Controls(), inputs=suite), 8
    )


def _episodes(folder: Path) -> list[tuple[float, ...]]:
    log = folder / "episodes.log"
    lines = log.read_text().split("\n")[:-1] if log.exists() else []
    return [tuple(map(float, line.split())) for line in lines]


def _measure(
    folder: Path,
    store: str,
    env: Mapping[str, object],
    requests: Callable[[], Counter[str]] = Counter,
    coordinators: int = 1,
) -> _Measured:
    with _fleet(folder, store, {**env, "PYTHONPATH": _PATH}) as (fleet, _):

        def start(*words: object) -> subprocess.Popen[bytes]:
            with (log := folder / f"{len(fleet.processes)}.log").open("w") as output:
                process = subprocess.Popen(
                    [sys.executable, "-m", "benchmarks.distant_directory", *map(str, words)],
                    cwd=folder,
                    env=environment({**fleet.env, "DELAY_S": DELAY_S}),
                    stderr=output,
                )
            process.log = log
            fleet.processes.append(process)
            return process

        fleet.ready(start("worker", "--agent", AGENT, "--concurrency", SLOTS))
        for _ in range(coordinators):
            start("coordinator")
        eventually(lambda: _episodes(folder), "the first episode")
        time.sleep(SETTLING_S)
        first, before = time.time(), requests()
        time.sleep(SPAN_S)
        last, made = time.time(), (requests() - before).total()
        time.sleep(1.5 * EPISODE_S + 0.5)  # For those that were under way to be logged.
    episodes = _episodes(folder)
    busy_s = sum(max(0.0, min(end, last) - max(began, first)) for began, end in episodes)
    ended = sum(first <= end < last for _, end in episodes)
    return _Measured(busy_s / SLOTS / (last - first), made / ended)


def _on_directory(scratch: Path, runs: int, coordinators: int = 1) -> _Measured:
    folder = workplace(scratch, f"directory-{runs}-{coordinators}")
    run_blocking(_submit(DirectoryStore(folder / "store"), runs))
    return _measure(folder, str(folder / "store"), {}, coordinators=coordinators)


def _on_minio(scratch: Path, runs: int) -> _Measured:
    folder, url = workplace(scratch, f"bucket-{runs}"), f"s3://{BUCKET}/runs"
    with ExitStack() as stack:
        (minio := MinioServer(folder)).start()
        stack.callback(minio.stop)
        os.environ.update(minio.env)
        run_blocking(_submit(open_store(url), runs))
        relay = CountingRelay(minio.port, DELAY_S)
        stack.callback(relay.shutdown)
        return _measure(folder, url, bucket_environment(relay.endpoint), relay.counts)


def open_runs(scratch: Path) -> Figures:
    """The fleets mostly wait, so those on directories run side by side, and then those on MinIO."""
    # Not forked, since an earlier part may have used a bucket in this process.
    with ProcessPoolExecutor(3, multiprocessing.get_context("spawn")) as processes:
        directories = [
            processes.submit(_on_directory, scratch, *each)
            for each in ((30, 1), (200, 1), (200, 2))
        ]
        few, many, shared = (each.result() for each in directories)
        few_on_minio, many_on_minio = processes.map(_on_minio, [scratch] * 2, (30, 200))
    return {
        "directory_30": few.share,
        "directory_200": many.share,
        "minio_30": few_on_minio.share,
        "minio_200": many_on_minio.share,
        "requests_30": few_on_minio.requests,
        "requests_200": many_on_minio.requests,
        "shared_200": shared.share,
    }
