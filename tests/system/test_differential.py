"""The same program, run by dfah-bench 0.1.3 in its own environment and by this package."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

PROGRAM = Path(__file__).with_name("observations.py")
SEEDS = ("0", "1")
RUNS = [f"{kind}-{seed}" for kind in ("stable", "varying", "failing", "broken") for seed in SEEDS]


def observe(python, folder):
    done = subprocess.run(
        [python, PROGRAM, folder, *SEEDS], cwd=folder, capture_output=True, text=True, timeout=170
    )
    assert done.returncode == 0, done.stderr[-2000:]
    return json.loads(done.stdout)


def rounded(found):
    return json.loads(json.dumps(found), parse_float=lambda text: round(float(text), 11))


def gate_results(found):
    return [*found["gates"], found["last_gate_result"], found["record"]["result"]]


def expect_unknown_costs(theirs, ours):
    """dfah-bench takes an episode that raised to be free. Here its cost is unknown, which fails."""
    for their_gate, our_gate in zip(gate_results(theirs), gate_results(ours), strict=True):
        for their_check, our_check in zip(their_gate["checks"], our_gate["checks"], strict=True):
            if their_check["name"] == "cost_per_case_usd" and theirs["report"]["observed_groups"]:
                assert our_check["observed"].startswith("unknown (")
                their_check.update(passed=False, observed=our_check["observed"])
                their_gate["passed"] = False


def test_both_packages_find_the_same(tmp_path_factory):
    bench = shutil.which("dfah-bench-python")
    assert bench, "run `make tools`, and put .tools/bin on PATH"

    theirs = observe(bench, tmp_path_factory.mktemp("bench"))
    ours = observe(sys.executable, tmp_path_factory.mktemp("fleet"))

    assert theirs["version"] == "0.1.3" != ours["version"]
    for part in ("names", "metric_names"):
        assert set(theirs[part]) <= set(ours[part])
    assert rounded(ours["sensitivity"]) == rounded(theirs["sensitivity"])
    # From Python 3.12 on, dfah-bench's means differ in their last bit from its own on 3.11.
    if theirs["python"] >= [3, 12]:
        ours, theirs = rounded(ours), rounded(theirs)
    assert ours["parses"] == theirs["parses"]
    for seed in SEEDS:
        expect_unknown_costs(theirs[f"failing-{seed}"], ours[f"failing-{seed}"])
    for run in RUNS:
        for part, found in theirs[run].items():
            assert ours[run][part] == found, f"{part} of {run}"
    assert_the_agents_covered_enough(ours)


def assert_the_agents_covered_enough(found):
    reports = [found[run]["report"] for run in RUNS]
    reasons = {each["reason"] for report in reports for each in report["ineligibility_reasons"]}
    assert reasons == {
        "decision_missing_or_invalid",
        "terminal_status_contract_error",
        "terminal_status_parse_failure",
        "terminal_status_provider_error",
        "terminal_status_tool_error",
        "trajectory_missing_or_malformed",
        "wire_payload_mismatch",
    }
    assert {gate["passed"] for run in RUNS for gate in found[run]["gates"]} == {True, False}
    assert found["stable-0"]["report"]["dar"] == 1
    assert found["varying-0"]["report"]["gap"] > 0
    assert found["broken-0"]["report"]["dar"] is None
