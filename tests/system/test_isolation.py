"""Agents that hang or crash, in real processes."""

import asyncio
import json
import signal
import subprocess
import sys

import pytest

from dfah_protocol.waiting import task_group
from dfah_worker.deadlines import Stalls
from dfah_worker.execution import children, isolation
from support.processes import dfah, environment, eventually, is_running, start_dfah
from support.scripted import read_calls

RUN = ["run", "--agent", "support.unruly:agent", "--out", "run", "--replays", 2]
ISOLATED = [*RUN, "--isolation", "process"]


def settings(folder, *deeds):
    by_case = {f"c{number:04d}": deed for number, deed in enumerate(deeds)}
    return {"UNRULY": json.dumps(by_case), "SCRIPT_CALL_LOG": folder / "calls.log"}


def test_a_hang_a_segfault_and_an_exit_each_cost_one_episode(tmp_path):
    env = settings(tmp_path, "segfault", "exit_hard", "block_for_good", "swallow_cancellation")

    done = dfah(*ISOLATED, "--concurrency", 2, "--episode-timeout-s", 3, cwd=tmp_path, env=env)

    assert "eligible_groups=2/6" in done.stdout
    assert "4 of 12 episodes failed" in done.stderr
    for count in ("process_killed_SIGSEGV=1", "process_exit_3=1", "episode_timeout=2"):
        assert count in done.stderr
    calls = read_calls(tmp_path / "calls.log")
    assert len({call[:2] for call in calls}) == len(calls) == 12
    pids = {call.pid for call in calls}
    assert len(pids) <= 2 + 4, "children are reused"
    assert not any(map(is_running, pids))


@pytest.mark.skipif(sys.platform != "linux", reason="elsewhere a child needs the GIL to notice")
def test_nothing_outlives_a_worker_that_is_killed(tmp_path):
    env = settings(tmp_path, "start_a_process_and_spin")
    run = start_dfah(*ISOLATED, log=tmp_path / "log", cwd=tmp_path, env=env)
    try:
        marker = tmp_path / "started.pid"
        grandchild = int(eventually(lambda: marker.exists() and marker.read_text()))
        child = read_calls(tmp_path / "calls.log")[-1].pid
        assert is_running(child) and is_running(grandchild)
    finally:
        run.kill()
        run.wait()

    eventually(lambda: not is_running(child) and not is_running(grandchild), timeout=30)


def test_children_that_cannot_start_cost_nothing(tmp_path):
    env = settings(tmp_path)

    failed = dfah(*ISOLATED, cwd=tmp_path, env=env | {"UNRULY_PARENT_ONLY": 1}, expect=1)

    assert "can be loaded only once" in failed.stderr
    assert "cannot start" in failed.stderr.splitlines()[-1]
    assert not (tmp_path / "run" / "claims").exists()


def test_a_providers_pause_crosses_from_the_child_to_its_worker(tmp_path):
    env = settings(tmp_path, "be_rate_limited")

    done = dfah(*ISOLATED, cwd=tmp_path, env=env)

    assert "provider_pressure" in done.stderr and "pause_s=1.0" in done.stderr
    assert "--refill 1" in done.stderr


def test_without_isolation_blockers_time_out_and_the_others_are_unharmed(tmp_path):
    env = settings(tmp_path, "block", "block_in_a_task", "swallow_cancellation")

    done = dfah(*RUN, "--concurrency", 12, "--episode-timeout-s", 2, cwd=tmp_path, env=env)

    assert "eligible_groups=3/6" in done.stdout
    assert "3 of 12 episodes failed (episode_timeout=3)" in done.stderr


def test_a_worker_that_was_stopped_does_not_time_out_its_episodes(tmp_path):
    hold = tmp_path / "hold"
    hold.touch()
    env = {"SCRIPT_CALL_LOG": tmp_path / "calls.log", "SCRIPT_HOLD": hold}
    command = ["run", "--agent", "support.scripted:agent", "--episode-timeout-s", 3]
    run = start_dfah(*command, log=tmp_path / "log", cwd=tmp_path, env=env)
    try:
        eventually(lambda: read_calls(tmp_path / "calls.log"))
        run.send_signal(signal.SIGSTOP)
        with pytest.raises(subprocess.TimeoutExpired):
            run.wait(3.5)
        hold.unlink()
        run.send_signal(signal.SIGCONT)
        run.wait(90)
    finally:
        run.kill()

    assert "status=complete" in (tmp_path / "log").read_text()


@pytest.mark.parametrize(
    ("deed", "exit_code"), [("block_for_good", 70), ("spin_in_native_code", -signal.SIGVTALRM)]
)
def test_the_watchdog_ends_a_stuck_worker_and_the_run_resumes(tmp_path, deed, exit_code):
    arguments = [*RUN, "--episode-timeout-s", 1, "--refill", 1]
    impatient = (
        "import dfah_worker.execution.watchdog as watchdog; watchdog.STUCK_GRACE_S = 0.5; "
        "from dfah.cli import main; main()"
    )
    stuck = subprocess.run(
        [sys.executable, "-c", impatient, *map(str, arguments)],
        cwd=tmp_path,
        env=environment(settings(tmp_path, deed)),
        capture_output=True,
        text=True,
        timeout=120,
    )

    assert stuck.returncode == exit_code
    assert deed in stuck.stderr, "the log shows where it was stuck"
    assert "unknown_after_dispatch" in dfah(*arguments, cwd=tmp_path).stderr


async def test_a_worker_that_cannot_add_children_says_so_and_tries_again(tmp_path, monkeypatch):
    monkeypatch.setattr(isolation, "_PAUSE_AFTER_FAILED_STARTS_S", 0.05)
    # It greets its parent and waits, but only while the file `allowed` lasts, and uses it up.
    child = f'rm {tmp_path}/allowed 2>&- || exit 2; head -c 8 /dev/zero >&"$0"; exec sleep 600'
    runner = isolation.ProcessRunner(["bash", "-c", child], [], 2, Stalls())
    monkeypatch.setattr(runner, "ready_slots", lambda: 0)

    async def until(condition):
        while not condition():
            await asyncio.sleep(0.01)

    (tmp_path / "allowed").touch()
    async with task_group() as tasks:
        tasks.start_soon(runner.prepare, runner._changed.set)
        await until(runner.obstacle)
        assert "cannot start child processes (exit code 2)" in runner.obstacle()
        (tmp_path / "allowed").touch()
        await until(lambda: runner.obstacle() is None)
        monkeypatch.setattr(children, "_EXIT_S", 0.05)
        tasks.cancel_scope.cancel()
