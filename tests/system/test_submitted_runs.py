"""Runs on a real broker, with a coordinator and workers as processes."""

import signal
from collections import Counter
from pathlib import Path

from support.processes import eventually
from support.scripted import AGENT


def test_two_workers_share_a_run_and_its_inputs_stay_out_of_the_store(fleet):
    fleet.env |= {"SCRIPT_CASES": 40, "SCRIPT_SLEEP_S": 0.05}
    workers = [fleet.worker("--concurrency", 4) for _ in range(2)]
    fleet.ready(fleet.coordinator(), *workers)

    printed = fleet.dfah("submit", "--agent", AGENT, "--wait").stdout.splitlines()

    run = printed[0].removeprefix("run=")
    assert printed[1] == "DAR=1.000 TARseq=1.000 gap=0.000 flags/100=0.0 status=complete"
    assert set(Counter(call[:2] for call in fleet.calls()).values()) == {1}
    assert {call.pid for call in fleet.calls()} == {worker.pid for worker in workers}
    assert fleet.ask("verify", run)["episodes"] == 120
    assert not (Path(run) / "inputs").exists()
    assert [listed["run"] for listed in fleet.ask("runs")] == [run]


def test_a_cap_buys_one_group_across_a_coordinator_restart_and_a_higher_cap_continues(fleet):
    hold = fleet.folder / "hold"
    hold.touch()
    fleet.env |= {"SCRIPT_COST_USD": 0.30, "SCRIPT_HOLD": hold, "SCRIPT_FREE_CALLS": 1}
    coordinator = fleet.coordinator()
    fleet.ready(*(fleet.worker() for _ in range(4)))
    run = fleet.submit("--budget-usd", 1, "--max-episode-cost-usd", 0.30)
    eventually(lambda: len(fleet.calls()) == 3)

    coordinator.kill()
    fleet.coordinator()
    hold.unlink()

    report = fleet.report(run)
    assert (report["observed_groups"], len(fleet.calls())) == (1, 3)
    assert "budget" in report["partial_reason"]
    assert fleet.json("resume", run, "--budget-usd", 3.6, "--wait")["status"] == "complete"
    assert len(fleet.calls()) == 12


def test_status_names_the_field_in_which_the_live_workers_differ(fleet):
    fleet.ready(fleet.coordinator(), fleet.worker(env={"SCRIPT_MODEL": "other"}))
    run = fleet.submit()

    eventually(lambda: 'model (run "m", worker "other")' in fleet.dfah("status", run).stdout)

    fleet.dfah("cancel", run)
    assert fleet.report(run)["partial_reason"] == "the run was cancelled"
    assert "cancelled for good" in fleet.dfah("resume", run, expect=1).stderr
    assert fleet.calls() == []


def test_a_frozen_plan_of_a_new_suite_runs_on_workers_that_hold_another(fleet):
    (fleet.folder / "spec.yaml").write_text(f"agent: {AGENT}\nreplays: 2\n")
    planned = fleet.dfah("plan", "spec.yaml", "-o", "plan.json", env={"SCRIPT_CASES": 7}).stdout
    fleet.coordinator()
    fleet.worker()

    # With no PYTHONPATH, the agent cannot be imported.
    done = fleet.dfah("submit", "plan.json", "--wait", env={"PYTHONPATH": ""}).stdout

    assert "episodes=14" in planned
    assert planned.splitlines()[-1] in done
    assert "status=complete" in done
    assert len(fleet.calls()) == 14


def test_status_tells_when_the_coordinator_died_while_episodes_run(fleet, dead_port):
    hold = fleet.folder / "hold"
    hold.touch()
    fleet.env |= {"SCRIPT_HOLD": hold}
    coordinator = fleet.coordinator()
    fleet.ready(coordinator, fleet.worker())
    run = fleet.submit()
    eventually(lambda: len(fleet.calls()) == 12 and fleet.ask("status", run)["state"] == "running")

    coordinator.kill()
    coordinator.wait()
    watcher = fleet.start("status", run, "--watch")

    assert fleet.ask("status", run)["waiting_for"].startswith("a coordinator: none answers")
    fleet.ready(fleet.coordinator("--store", fleet.folder / "elsewhere"))
    eventually(lambda: "with this --store" in fleet.ask("status", run)["waiting_for"])
    eventually(lambda: "a coordinator: none" in watcher.log.read_text())
    watcher.send_signal(signal.SIGINT)
    assert watcher.wait() == 130
    assert "dfah cancel" in watcher.log.read_text()
    # The store is the truth, so these need no broker.
    unreachable = ("--nats", f"nats://127.0.0.1:{dead_port}")
    assert fleet.json("status", run, *unreachable)["progress"]["outstanding"] == 12
    assert fleet.json("cancel", run, *unreachable)["cancelled"]
