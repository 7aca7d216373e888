"""`dfah runs` over copies of one gated run of 100 cases."""

import os
import shutil
from collections.abc import Mapping
from pathlib import Path

from benchmarks.commands import AGENT, DFAH, Command, Ended, work, workplace
from benchmarks.counting_relay import CountingRelay
from benchmarks.local_runs import COMPLETE
from benchmarks.peers import Figures
from dfah._loops import run_blocking
from dfah_storage.locations import open_store
from support.minio_server import BUCKET, MinioServer, bucket_environment

RUNS, DISTANT_RUNS, DELAY_S = 3000, 40, 0.05


def make_many(folder: Path) -> None:
    """The run goes to `one`, and its copies to `many`."""
    (folder / "policy.yaml").write_text("min_dar: 0.9\n")
    words = [DFAH, "run", *AGENT, "--out", "one", "--policy", "policy.yaml", "--concurrency", 16]
    Command(words, folder, work(300)).wait(expect=COMPLETE)
    shutil.rmtree(folder / "one/claims")
    for number in range(RUNS):
        shutil.copytree(folder / "one", folder / f"many/run-{number:04}", copy_function=os.link)


def _list(folder: Path, store: str, runs: int, env: Mapping[str, object]) -> Ended:
    ended = Command([DFAH, "runs", "--store", store], folder, env).wait()
    if sum("1.000" in line for line in ended.output.splitlines()) != runs:
        raise SystemExit(f"not every run was listed with its measures:\n{ended.output[-2000:]}")
    return ended


async def _upload(run: Path, url: str) -> None:
    bucket = open_store(url)
    for path in filter(Path.is_file, run.rglob("*")):
        key = path.relative_to(run).as_posix()
        if not key.startswith(("packs", ".")):  # No listing reads them.
            keys = [f"run-{number:04}/{key}" for number in range(DISTANT_RUNS)]
            await bucket.create_each(keys, path.read_bytes())


def listing(scratch: Path) -> Figures:
    make_many(folder := workplace(scratch, "listing"))
    near = _list(folder, "many", RUNS, {})
    (minio := MinioServer(scratch)).start()
    try:
        os.environ.update(minio.env)
        run_blocking(_upload(folder / "one", url := f"s3://{BUCKET}/runs"))
        relay = CountingRelay(minio.port, DELAY_S)
        distant = _list(folder, url, DISTANT_RUNS, bucket_environment(relay.endpoint))
    finally:
        minio.stop()
    return {
        "directory_cpu_s": near.cpu_s,
        "distant_s": distant.seconds,
        "requests_per_run": len(relay.seen) / DISTANT_RUNS,
    }
