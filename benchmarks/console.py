"""Times the console's pages and `dfah runs` on a large store, for docs/performance.md.

python -m benchmarks.console [FOLDER]

FOLDER keeps the store between calls, since a million episodes take minutes to play.
"""

import os
import re
import shutil
import sys
import tempfile
import time
from collections.abc import Mapping
from pathlib import Path
from statistics import median

from benchmarks.commands import AGENT, DFAH, HERE, Command, memory_mb, work
from benchmarks.counting_relay import CountingRelay
from dfah._loops import run_blocking
from dfah_storage.locations import open_store
from support.consoles import Served
from support.minio_server import BUCKET, MinioServer, bucket_environment
from support.ports import free_port

RUNS, DISTANT_RUNS, DELAY_S = 3000, 40, 0.05
MILLION = 1_000_000
TIMES = 5


def _play(folder: Path, out: str, episodes: int, *flags: object) -> None:
    words = [DFAH, "run", *AGENT, "--out", out, *flags]
    Command(words, folder, work(episodes)).wait(expect="status=complete")


def _prepare(folder: Path) -> None:
    """Copies of one gated run of 100 cases, and one run of a million episodes."""
    shutil.copy(HERE / "bench_agent.py", folder)
    if not (folder / "many").exists():
        (folder / "policy.yaml").write_text("min_dar: 0.9\n")
        _play(folder, "one", 300, "--policy", "policy.yaml", "--concurrency", 16)
        shutil.rmtree(folder / "one/claims")
        for number in range(RUNS):
            shutil.copytree(folder / "one", folder / f"many/run-{number:04}", copy_function=os.link)
    if not (folder / "store/million").exists():
        _play(folder, "store/million", MILLION, "--concurrency", 256)


def _listing(folder: Path, label: str, store: str, last: str, env: Mapping[str, object]) -> None:
    words = [DFAH, "runs", "--store", store]
    ended = [Command(words, folder, env).wait(expect=last) for _ in range(TIMES)]
    seconds, cpu_s = median(each.seconds for each in ended), median(each.cpu_s for each in ended)
    print(f"{label}: {seconds:.2f} s, {cpu_s:.2f} s of CPU", flush=True)


def _distant_listing(folder: Path) -> None:
    files = [path for path in (folder / "one").rglob("*") if path.is_file()]
    with tempfile.TemporaryDirectory() as data:
        (minio := MinioServer(Path(data))).start()
        try:
            os.environ.update(minio.env)
            bucket = open_store(url := f"s3://{BUCKET}/runs")

            async def copy() -> None:
                for path in files:
                    key = path.relative_to(folder / "one").as_posix()
                    if not key.startswith(("packs", ".")):  # No listing reads them.
                        keys = [f"run-{number:04}/{key}" for number in range(DISTANT_RUNS)]
                        await bucket.create_each(keys, path.read_bytes())

            run_blocking(copy())
            relay = CountingRelay(minio.port, DELAY_S)
            label = f"dfah runs, {DISTANT_RUNS} runs, {DELAY_S * 1000:.0f} ms away"
            _listing(
                folder, label, url, f"run-{DISTANT_RUNS - 1:04}", bucket_environment(relay.endpoint)
            )
            print(f"  {len(relay.seen) / TIMES / DISTANT_RUNS:.1f} requests for a run")
        finally:
            minio.stop()


def _seconds(console: Served, path: str, expected: str) -> float:
    started = time.perf_counter()
    while (answer := console.get(path)).status == 202:
        pass
    if answer.status != 200 or not re.search(expected, answer.text):
        raise SystemExit(f"{path} gave {answer.status}, without {expected!r}")
    return time.perf_counter() - started


def _pages(folder: Path, store: str, pages: Mapping[str, tuple[str, str]]) -> None:
    """`{n}` in a path differs from request to request, so that no one answer is reused."""
    console = Served(free_port())
    server = Command(
        [DFAH, "console", "--store", store, "--listen", f"127.0.0.1:{console.port}"], folder, {}
    )
    try:
        while server.is_running() and not _is_listening(console):
            time.sleep(0.1)
        for label, (path, expected) in pages.items():
            first, *warm = (_seconds(console, path.format(n=n), expected) for n in range(1 + TIMES))
            print(
                f"{label}: first {first:.2f} s, then {median(warm):.3f} s (up to {max(warm):.3f})",
                flush=True,
            )
        print(f"  the console's peak: {memory_mb(server.process.pid, 'VmHWM'):.0f} MB")
    finally:
        server.process.terminate()
        server.process.wait()


def _is_listening(console: Served) -> bool:
    try:
        return bool(console.get("/healthz").status == 200)
    except OSError:
        return False


def main(folder: Path) -> None:
    _prepare(folder)
    _listing(folder, f"dfah runs, {RUNS:,} runs", "many", f"run-{RUNS - 1}", {})
    _distant_listing(folder)
    of_many = {
        f"The list of {RUNS:,} runs": ("/?page=1{n}", "of 3,000 runs"),
        "A search of it": ("/?q=run-29{n}", "10 runs: matching"),
        "/api/runs": ("/api/runs", f"run-{RUNS - 1}"),
    }
    _pages(folder, "many", of_many)
    of_million = {
        "A case among a million episodes": (
            "/runs/million/case?id=C-01{n}1234",
            "screen_sanctions",
        ),
        "That run's page": ("/runs/million?page=100{n}", "of 333,334 cases"),
        "A search of its cases": ("/runs/million?q=02{n}4567", "1 case: matching"),
        "A case, once the run is read": ("/runs/million/case?id=C-02{n}1234", "of 333,334"),
    }
    _pages(folder, "store", of_million)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(sys.argv[1] if sys.argv[1:] else scratch).absolute())
