"""`dfah run`, in one process and with two workers through JetStream."""

import json
import signal
import time
from contextlib import suppress
from pathlib import Path

from benchmarks.commands import (
    AGENT,
    DFAH,
    REPLAYS,
    Command,
    memory_mb,
    work,
    worker_pids,
    workplace,
)
from benchmarks.peers import Figures, start_up
from dfah._loops import run_blocking
from dfah_coordinator.evidence.locations import read_report

COMPLETE = "status=complete"
TWO_WORKERS = ("--workers", 2, "--concurrency", 256)
SLOW_MS = 200
MILLION = 1_000_000


def _run(folder: Path, episodes: int, *flags: object, sleep_ms: int = 0) -> Command:
    return Command([DFAH, "run", *AGENT, "--out", "run", *flags], folder, work(episodes, sleep_ms))


def _throughput(scratch: Path, name: str, episodes: int, *flags: object) -> Figures:
    ran = _run(workplace(scratch, name), episodes, *flags).wait(expect=COMPLETE)
    cpu_ms = 1000 * ran.cpu_s / episodes
    return {"rate": episodes / ran.seconds, "cpu_ms": cpu_ms, "peak_mb": ran.peak_mb}


def one_process(scratch: Path) -> Figures:
    return _throughput(scratch, "one", 30_000, "--concurrency", 256) | start_up(DFAH, scratch)


def two_workers(scratch: Path) -> Figures:
    return _throughput(scratch, "two", 30_000, *TWO_WORKERS)


def steady_rate(run: Path | str) -> float:
    """Episodes a second between the first tenth of the starts and the last.

    Slots may start together, so play a multiple of ten turns of them: both ends then fall at the
    same point of a turn.
    """
    starts: list[int] = []
    run_blocking(read_report(run, [lambda g: starts.extend(o.started_us for o in g.replays if o)]))
    tenth = len(starts) // 10
    middle = sorted(starts)[tenth : 9 * tenth + 1]
    return (len(middle) - 1) / ((middle[-1] - middle[0]) / 1e6)


def slow_agent(scratch: Path) -> Figures:
    shares = {}
    for slots in (64, 512):
        folder, flags = workplace(scratch, f"slow-{slots}"), ("--concurrency", slots // 2)
        _run(folder, 60 * slots, "--workers", 2, *flags, sleep_ms=SLOW_MS).wait(expect=COMPLETE)
        shares[f"share_{slots}"] = steady_rate(folder / "run") / (slots * 1000 / SLOW_MS)
    return shares


def _released(run: Path) -> int:
    with suppress(OSError, ValueError, KeyError):
        entry = json.loads(max((run / "journal").iterdir()).read_bytes())["entry"]
        return int(entry["first_group"] + entry["groups"]) * REPLAYS
    return 0


def _until_released(command: Command, run: Path, episodes: float) -> None:
    while _released(run) < episodes:
        if not command.is_running():
            command.wait(expect="an episode that never came")
        time.sleep(0.25)


def _workers_mb(command: Command) -> float:
    return max(map(memory_mb, worker_pids(command.process.pid)))


def million(scratch: Path) -> Figures:
    tenth = _throughput(scratch, "tenth", MILLION // 10, *TWO_WORKERS)
    folder = workplace(scratch, "million")
    run, command = folder / "run", _run(folder, MILLION, *TWO_WORKERS)
    _until_released(command, run, 0.1 * MILLION)
    worker_early_mb = _workers_mb(command)
    _until_released(command, run, 0.99 * MILLION)
    worker_late_mb = _workers_mb(command)
    ended = command.wait(expect=COMPLETE)

    analyzed = Command([DFAH, "analyze", "run"], folder, {}).wait(expect="=verified")
    files = {path: path.stat().st_size for path in run.rglob("*") if path.is_file()}
    claims = sum(size for path, size in files.items() if path.parent.parent.name == "claims")
    return {
        "tenth_rate": tenth["rate"],
        "rate": MILLION / ended.seconds,
        "peak_mb": ended.peak_mb,
        "worker_early_mb": worker_early_mb,
        "worker_late_mb": worker_late_mb,
        "analyze_rate": MILLION / analyzed.seconds,
        "analyze_mb": analyzed.peak_mb,
        "evidence_bytes": (sum(files.values()) - claims) / MILLION,
        "claim_bytes": claims / MILLION,
    }


def resume(scratch: Path) -> Figures:
    """Another million, stopped by Ctrl-C at 99% and then resumed."""
    folder = workplace(scratch, "resume")
    run, first = folder / "run", _run(folder, MILLION, *TWO_WORKERS)
    _until_released(first, run, 0.99 * MILLION)
    first.process.send_signal(signal.SIGINT)
    first.wait(code=130)

    resumed_at = time.time()
    _run(folder, MILLION, *TWO_WORKERS).wait(expect=COMPLETE)
    written = (pack.stat().st_mtime for pack in run.glob("packs/*/*"))
    return {"first_result_s": min(at for at in written if at > resumed_at) - resumed_at}
