"""The fleet-wide limits and isolation on a real broker. Their timing is tested in simulation/."""

import os
import signal

from support.processes import eventually


def test_two_coordinators_keep_one_in_flight_limit_and_isolated_workers_drain(fleet):
    hold = fleet.folder / "hold"
    hold.touch()
    fleet.env |= {"SCRIPT_HOLD": hold}
    worker = fleet.worker("--isolation", "process", "--concurrency", 4)
    fleet.ready(fleet.coordinator(), fleet.coordinator(), worker)
    run = fleet.submit("--max-in-flight", 2, "--max-rate", 50)
    eventually(lambda: len(fleet.calls()) >= 2)
    assert fleet.ask("status", run)["progress"]["done"] == 0

    # As a service manager does: to the worker and to its children.
    worker.terminate()
    for call in fleet.calls():
        os.kill(call.pid, signal.SIGTERM)
    assert len(fleet.calls()) == 2
    hold.unlink()

    assert worker.wait(90) == 0
    fleet.worker()
    assert fleet.report(run)["status"] == "complete"
    assert len(fleet.calls()) == 12
