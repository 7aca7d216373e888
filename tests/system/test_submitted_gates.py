"""Gates on runs that a fleet plays."""

from pathlib import Path

import pytest

import dfah
from dfah._loops import run_blocking
from dfah_coordinator.evidence import reports
from dfah_coordinator.runs.sealing import unwritten_reports, write_missing_reports
from dfah_coordinator.runs.view import RunView
from dfah_storage.directory import DirectoryStore
from support.runs import replay, snapshot
from support.scripted import AGENT


def test_a_fleet_gates_a_run_whether_or_not_anyone_waits(fleet, policy_file):
    fleet.env["SCRIPT_COST_USD"] = 0.25
    fleet.coordinator()
    fleet.worker()
    limits = ("--budget-usd", 1, "--max-episode-cost-usd", 0.25, "--mode", "blocking")
    policy = policy_file("min_dar: 1")
    run = fleet.submit("--policy", policy, *limits, "--name", "gated")

    fleet.dfah("status", run, "--watch")

    (record,) = map(dfah.GateRecord.from_json, Path(run, "gates").iterdir())
    assert [check.name for check in record.result.checks if not check.passed] == ["report_complete"]
    again = ("submit", "--agent", AGENT, "--policy", policy, *limits, "--name", "gated", "--wait")
    assert f"report_complete; record: {run}/gates/" in fleet.dfah(*again, expect=1).stderr
    policy.unlink()
    resumed = fleet.dfah("resume", run, "--budget-usd", 3, "--wait").stdout
    assert f"policy=PASS mode=blocking record={run}/gates/" in resumed
    assert len(list(Path(run, "gates").iterdir())) == 2


@pytest.mark.parametrize("most_cases", [100, 1], ids=["with a stored report", "too large for one"])
def test_the_next_coordinator_writes_the_record_that_a_dead_one_did_not(
    most_cases, wavering_agent, tmp_path, monkeypatch
):
    monkeypatch.setattr(reports, "MOST_CASES_IN_A_STORED_REPORT", most_cases)
    replay(wavering_agent, tmp_path, gate=dfah.GatePolicy(min_dar=1))
    finished = snapshot(tmp_path)
    for path in (*tmp_path.glob("gates/*"), *tmp_path.glob("reports/*")):
        path.unlink()

    async def take_over():
        view = await RunView.open(DirectoryStore(tmp_path))
        assert await unwritten_reports(view)
        await write_missing_reports(view)

    run_blocking(take_over())

    assert snapshot(tmp_path) == finished
