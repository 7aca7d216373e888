"""Agents that call a stand-in model over HTTP: one tool call and two requests an episode."""

import json
import os
import shutil
import subprocess
import sys
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from benchmarks.commands import DFAH, HERE, REPLAYS, Command, Ended
from benchmarks.local_runs import COMPLETE, steady_rate
from benchmarks.model_agents.screening import PROMPT
from benchmarks.peers import Figures, inspect_program
from dfah._loops import run_blocking
from dfah_coordinator.evidence.locations import read_report

# The SDK's pool of connections grows slow with many more, which would flatter us.
FEW_SLOTS = 16
_FEW_EPISODES = 48
_OFFLINE = {"LANGSMITH_TRACING": "false", "NO_PROXY": "127.0.0.1", "no_proxy": "127.0.0.1"}


def _write_files(folder: Path, url: str, episodes: int) -> None:
    shutil.copytree(HERE / "model_agents", folder)
    agent = {"endpoint": url, "model": "stand-in", "prompt": PROMPT, "tools": ["screening:screen"]}
    numbers = range(episodes // REPLAYS)
    suite = {
        "suite_id": "payments",
        "suite_version": "1.0.0",
        "decisions": ["escalate", "dismiss"],
        "cases": [{"case_id": f"C-{n}", "input": f"Check payment {n}."} for n in numbers],
    }
    (folder / "agent.yaml").write_text(json.dumps(agent))
    (folder / "suite.json").write_text(json.dumps(suite))


def _play(folder: Path, words: Sequence[object], episodes: int, delay_s: float = 0) -> Ended:
    """A command that made more or fewer requests than its episodes need gives no figure."""
    serve = [sys.executable, HERE / "stand_in_model.py", str(delay_s)]
    with subprocess.Popen(serve, stdout=subprocess.PIPE, text=True) as model:
        try:
            url = f"http://127.0.0.1:{int(model.stdout.readline())}/v1"
            _write_files(folder, url, episodes)
            env = {"BENCH_URL": url, "BENCH_EPISODES": episodes, "BENCH_SLOTS": FEW_SLOTS}
            env |= {"BENCH_BASE_URL": url, "BENCH_API_KEY": "none", **_OFFLINE}
            env |= {"XDG_DATA_HOME": folder, "XDG_CACHE_HOME": folder}
            ended = Command(words, folder, env).wait(expect=COMPLETE if words[0] == DFAH else "")
        finally:
            model.terminate()
        if (answers := model.stdout.read().split()) != [str(episodes)] * 2:
            raise SystemExit(f"{words} got {answers} answers, not {episodes}:\n{ended.output}")
    if words[0] == DFAH:
        _check_paths(folder / "run", episodes)
    return ended


def _check_paths(run: Path, episodes: int) -> None:
    paths: list[object] = []
    run_blocking(read_report(run, [lambda g: paths.extend(o.tool_names for o in g.replays if o)]))
    if paths != [("screen",)] * episodes:
        raise SystemExit(f"not every episode in {run} has its tool path")


def _ours(agent: str, slots: int) -> list[object]:
    files = ("--agent", agent, "--suite", "suite.json", "--out", "run")
    return [DFAH, "run", *files, "--replays", REPLAYS, "--concurrency", slots]


def _cpu_ms(folder: Path, words: Sequence[object], episodes: int) -> float:
    """For one more episode. A short run is taken off, since imports take up to seconds."""
    short = _play(folder / "short", words, _FEW_EPISODES)
    long = _play(folder / "long", words, _FEW_EPISODES + episodes)
    return 1000 * (long.cpu_s - short.cpu_s) / episodes


def ready_agent(scratch: Path) -> Figures:
    return {
        "cpu_ms": _cpu_ms(scratch / "ours", _ours("agent.yaml", FEW_SLOTS), 3000),
        "sdk_cpu_ms": _cpu_ms(scratch / "sdk", [sys.executable, "on_openai_sdk.py"], 1500),
    }


def inspect_ai_model(scratch: Path) -> Figures:
    words = [inspect_program(), "eval", "on_inspect_ai.py", "--model", "openai-api/bench/stand-in"]
    flags = ["--display", "none", "--max-connections", FEW_SLOTS]
    return {"cpu_ms": _cpu_ms(scratch, words + flags, 150)}


def _full_slots(slots: int, delay_s: float, turns: int) -> Callable[[Path], Figures]:
    def part(scratch: Path) -> Figures:
        # Rounded up to whole cases.
        episodes = -(-turns * slots // REPLAYS) * REPLAYS
        ended = _play(scratch / "ours", _ours("agent.yaml", slots), episodes, delay_s)
        rate = steady_rate(scratch / "ours" / "run")
        return {"rate": rate, "share": rate * 2 * delay_s / slots, "peak_mb": ended.peak_mb}

    part.__name__ = f"model_{slots}_slots"
    return part


model_512_slots = _full_slots(512, 0.5, turns=20)
model_2048_slots = _full_slots(2048, 2, turns=10)


def traced(scratch: Path) -> Figures:
    """Both sides run at once on one core. In turn, a slow spell could outweigh their difference."""
    figures, core = {}, {max(os.sched_getaffinity(0))}
    with ThreadPoolExecutor(2, initializer=os.sched_setaffinity, initargs=(0, core)) as threads:
        for name in ("pydantic_ai", "langgraph"):
            sides = [sys.executable, f"on_{name}.py"], _ours(f"on_{name}:agent", FEW_SLOTS)
            folders = scratch / f"{name}-alone", scratch / name
            alone, ours = threads.map(_cpu_ms, folders, sides, [900] * 2)
            figures |= {f"{name}_alone_ms": alone, f"{name}_added_ms": ours - alone}
    return figures
