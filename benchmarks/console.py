"""Times the console's pages on a large store, for docs/performance.md.

python -m benchmarks.console [FOLDER]

FOLDER keeps the store between calls, since a million episodes take minutes to play.
"""

import re
import shutil
import sys
import tempfile
import time
from collections.abc import Mapping
from pathlib import Path
from statistics import median

from benchmarks.commands import AGENT, DFAH, HERE, Command, memory_mb, work
from benchmarks.listing import RUNS, make_many
from support.consoles import Served
from support.ports import free_port

MILLION = 1_000_000
TIMES = 5


def _prepare(folder: Path) -> None:
    """Many small runs, and one run of a million episodes."""
    shutil.copy(HERE / "bench_agent.py", folder)
    if not (folder / "many").exists():
        make_many(folder)
    if not (folder / "store/million").exists():
        words = [DFAH, "run", *AGENT, "--out", "store/million", "--concurrency", 256]
        Command(words, folder, work(MILLION)).wait(expect="status=complete")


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
