"""Tools that start processes, signals, and threads that outlive their run."""

import json
import os
import pty
import signal
import subprocess
import sys

import pytest

from dfah_storage.directory import DirectoryStore
from dfah_storage.lock import is_held
from support.processes import DFAH, dfah, environment, eventually, start_dfah
from support.runs import outcomes_of

RUN = ["run", "--agent", "support.forking:agent", "--replays", "2", "--concurrency", "1"]
RUN += ["--out", "run"]


@pytest.mark.parametrize("isolation", ["none", "process"])
def test_a_tool_uses_processes_as_it_would_outside_and_spoils_no_json(tmp_path, isolation):
    env = {"FORKING": "use_processes"}

    done = dfah(*RUN, "--isolation", isolation, "--json", cwd=tmp_path, env=env)

    assert json.loads(done.stdout)
    assert "from a subprocess" in done.stderr
    assert [outcome.status for outcome in outcomes_of(tmp_path / "run")] == ["valid"] * 2


def test_a_fork_does_not_keep_the_lock_of_a_run_that_was_killed(tmp_path):
    run, pid = DirectoryStore(tmp_path / "run"), tmp_path / "fork.pid"
    process = start_dfah(*RUN, log=tmp_path / "log", cwd=tmp_path, env={"FORKING": "leave_a_fork"})
    try:
        eventually(lambda: pid.exists() and pid.read_text())
        eventually((tmp_path / "fork.started").exists)
        assert is_held(run)
        process.kill()
        process.wait()
        assert not is_held(run)
    finally:
        process.kill()
        if pid.exists():
            os.kill(int(pid.read_text()), signal.SIGKILL)


@pytest.mark.parametrize(("hangup", "played", "code"), [("SIG_DFL", 1, 130), ("SIG_IGN", 2, 0)])
def test_a_terminal_that_closes_drains_the_run_unless_under_nohup(tmp_path, hangup, played, code):
    ours, theirs = pty.openpty()
    # As nohup does, the second case also sends the output elsewhere.
    output = theirs if hangup == "SIG_DFL" else subprocess.DEVNULL
    start = f"import os, signal, sys; signal.signal(signal.SIGHUP, signal.{hangup}); "
    start += "os.execv(sys.argv[1], sys.argv[1:])"
    env = environment({"FORKING": "print_when_released"})
    command = [sys.executable, "-c", start, *DFAH, *RUN]
    process = subprocess.Popen(command, cwd=tmp_path, env=env, stdout=output, stderr=output)
    try:
        os.close(theirs)
        eventually((tmp_path / "started").exists)
        os.close(ours)
        process.send_signal(signal.SIGHUP)
        process.send_signal(signal.SIGHUP)
        if hangup == "SIG_DFL" and sys.platform == "linux":
            eventually(lambda: os.readlink(f"/proc/{process.pid}/fd/2") == os.devnull)
        (tmp_path / "released").touch()
        ended = process.wait(60)
    finally:
        process.kill()

    statuses = [outcome.status for outcome in outcomes_of(tmp_path / "run")]
    assert (ended, statuses) == (code, ["valid"] * played)


def test_a_thread_that_calls_tools_after_its_run_lets_the_program_exit(tmp_path):
    program = """
import asyncio, contextlib, threading, dfah
from support.scripted import make_agent
run_is_over = threading.Event()

def try_for_ever(tools):
    run_is_over.wait()
    while True:
        with contextlib.suppress(Exception):
            tools.call_sync("lookup")

async def play(case, context):
    await asyncio.to_thread(try_for_ever, context.tools)

agent = make_agent(play, cases=1)
dfah.Replay(suite=agent.suite, replays=2, episode_timeout_s=0.2, out="run").run(agent)
run_is_over.set()
"""
    command = [sys.executable, "-c", program]

    assert subprocess.run(command, cwd=tmp_path, env=environment(), timeout=60).returncode == 0
