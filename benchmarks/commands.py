"""Runs whole commands, and reads what they used from /proc."""

import os
import shutil
import subprocess
import sys
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

HERE = Path(__file__).parent
DFAH = str(Path(sys.executable).with_name("dfah"))
AGENT = ("--agent", "bench_agent:bench_agent")
REPLAYS = 3


@dataclass(frozen=True)
class Ended:
    seconds: float
    cpu_s: float
    # Of the command's largest process.
    peak_mb: float
    output: str


class Command:
    def __init__(self, words: Sequence[object], folder: Path, env: Mapping[str, object]) -> None:
        self._log = folder / f"output-{time.monotonic_ns()}.log"
        # The peers were compiled when pip installed them, and so is this package for its users.
        env = {"PYTHONDONTWRITEBYTECODE": "", **env}
        self.started = time.perf_counter()
        with self._log.open("w") as log:
            self.process = subprocess.Popen(
                list(map(str, words)),
                cwd=folder,
                env={**os.environ, **{name: str(value) for name, value in env.items()}},
                stdout=log,
                stderr=log,
            )

    def is_running(self) -> bool:
        flags = os.WEXITED | os.WNOHANG | os.WNOWAIT
        return os.waitid(os.P_PID, self.process.pid, flags) is None

    def wait(self, *, expect: str = "", code: int = 0) -> Ended:
        """A command that failed or did less than it should gives no figure."""
        _, status, usage = os.wait4(self.process.pid, 0)
        seconds = time.perf_counter() - self.started
        self.process.returncode = os.waitstatus_to_exitcode(status)
        output = self._log.read_text()
        if self.process.returncode != code or expect not in output:
            raise SystemExit(f"{self.process.args} ended with {self.process.returncode}:\n{output}")
        return Ended(seconds, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024, output)


def workplace(scratch: Path, name: str) -> Path:
    folder = scratch / name
    folder.mkdir()
    shutil.copy(HERE / "bench_agent.py", folder)
    return folder


def work(episodes: int, sleep_ms: int = 0) -> dict[str, object]:
    cases, path = -(-episodes // REPLAYS), f".:{os.environ.get('PYTHONPATH', '.')}"
    return {"BENCH_CASES": cases, "BENCH_SLEEP_MS": sleep_ms, "PYTHONPATH": path}


def memory_mb(pid: int, field: str = "VmRSS") -> float:
    with suppress(OSError):
        for line in Path(f"/proc/{pid}/status").read_text().splitlines():
            if line.startswith(field):
                return int(line.split()[1]) / 1024
    return 0.0


def cpu_s(pid: int) -> float:
    fields = Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


def worker_pids(parent: int) -> list[int]:
    children = Path(f"/proc/{parent}/task/{parent}/children").read_text().split()
    return [int(pid) for pid in children if b"dfah." in Path(f"/proc/{pid}/cmdline").read_bytes()]
