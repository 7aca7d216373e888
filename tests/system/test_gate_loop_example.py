"""examples/dfah_gate_loop.py."""

import json
import subprocess
import sys

import dfah
from support.processes import REPOSITORY
from support.runs import snapshot


def run_example(out):
    example = REPOSITORY / "examples/dfah_gate_loop.py"
    return subprocess.run([sys.executable, example, "--out", out], capture_output=True, text=True)


def test_only_the_fixed_path_passes_and_a_used_folder_is_refused_untouched(tmp_path):
    done = run_example(tmp_path)

    assert done.returncode == 0, done.stderr
    varying, fixed = json.loads((tmp_path / "summary.json").read_text())["candidates"]
    assert (varying["candidate"], varying["dar"], varying["tar_seq"]) == ("01-varying-path", 1, 0.5)
    assert varying["failed_checks"] == ["tar_seq", "gap", "flags_per_100_cases"]
    assert (fixed["candidate"], fixed["passed"]) == ("02-fixed-path", True)
    gate = dfah.Gate(dfah.GatePolicy.load(tmp_path / "policy.json"))
    for outcome in (varying, fixed):
        folder = tmp_path / outcome["candidate"]
        report = dfah.Report.from_json(folder)
        kept = dfah.GateResult.model_validate_json((folder / "gate.json").read_text())
        assert kept == gate.evaluate(report)
        assert outcome["episode_artifact_root_sha256"] == report.episode_artifact_root_sha256
        assert report.manifest.hash in (folder / "report.html").read_text()

    before = snapshot(tmp_path)
    assert run_example(tmp_path).returncode == 2
    assert snapshot(tmp_path) == before
