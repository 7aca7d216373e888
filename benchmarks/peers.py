"""The peers, each in an environment of its own."""

import shutil
import subprocess
import sys
from pathlib import Path
from statistics import median

from benchmarks.commands import AGENT, HERE, Command, work, workplace
from support.nats_server import NatsServer

TOOLS = HERE.parent / ".tools"
PEER_EPISODES = 3000
# dfah-bench has a package named dfah too, and must not find ours.
_ALONE = {"PYTHONPATH": "."}
Figures = dict[str, float]


def installed(requirement: str, program: str, *others: str) -> str:
    home = TOOLS / requirement.partition("==")[0]
    if not (home / "bin" / program).exists():
        subprocess.run([sys.executable, "-m", "venv", home], check=True)
        pip = [home / "bin" / "pip", "install", "--quiet"]
        subprocess.run([*pip, requirement, *others], check=True)
    return str(home / "bin" / program)


def inspect_program() -> str:
    return installed("inspect-ai==0.3.298", "inspect", "openai")


def start_up(program: str, folder: Path, **env: str) -> Figures:
    return {
        f"{flag}_s": median(
            Command([program, f"--{flag}"], folder, env).wait().seconds for _ in range(5)
        )
        for flag in ("version", "help")
    }


def dfah_bench(scratch: Path) -> Figures:
    program, folder = installed("dfah-bench==0.1.3", "dfah"), workplace(scratch, "dfah-bench")
    words = [program, "run", *AGENT, "--concurrency", 256, "--out", "run"]
    ran = Command(words, folder, work(PEER_EPISODES) | _ALONE).wait(expect="status=complete")
    analyzed = Command([program, "analyze", "run"], folder, _ALONE).wait(expect="=verified")
    return {
        "rate": PEER_EPISODES / ran.seconds,
        "peak_mb": ran.peak_mb,
        "analyze_rate": PEER_EPISODES / analyzed.seconds,
        **start_up(program, folder, **_ALONE),
    }


def inspect_ai(scratch: Path) -> Figures:
    program, folder = inspect_program(), workplace(scratch, "inspect")
    shutil.copy(HERE / "inspect_task.py", folder)
    words = [program, "eval", "inspect_task.py", "--model", "mockllm/model", "--display", "none"]
    env = work(PEER_EPISODES) | {"XDG_DATA_HOME": folder, "XDG_CACHE_HOME": folder}
    ran = Command([*words, "--max-samples", 256], folder, env).wait()
    [log] = folder.glob("logs/*.eval")
    header = Command([program, "log", "dump", "--header-only", log], folder, env)
    header.wait(expect='"status": "success"')
    return {"rate": PEER_EPISODES / ran.seconds, "peak_mb": ran.peak_mb}


def bare_jetstream(scratch: Path) -> Figures:
    folder, messages = workplace(scratch, "bare"), 30_000
    server = NatsServer(folder)
    server.start()
    try:
        words = [sys.executable, HERE / "bare_jetstream.py", server.url, messages]
        ran = Command(words, folder, {}).wait(expect=f"received={messages}")
    finally:
        server.stop()
    return {"rate": messages / ran.seconds}
