"""The plugin, as pytest finds it through the installed entry point."""

import subprocess
import sys

import pytest

from support.tabled import run_table

pytestmark = pytest.mark.slow

TESTS = """
import pathlib, sys
import pytest

pathlib.Path("collected").touch()
LOADED = sorted(name for name in sys.modules if name.startswith(("dfah", "msgspec")))

def test_loaded():
    print("loaded:", *LOADED)

@pytest.mark.dfah
def test_fixtures(dfah_report, dfah_gate):
    import dfah
    assert dfah_report.artifacts_verified
    assert [check.name for check in dfah_gate().checks][1] == "dar"
    assert not dfah_gate(dfah.GatePolicy(min_dar=1)).passed
"""


@pytest.fixture
def run_pytest(tmp_path, monkeypatch):
    (tmp_path / "test_theirs.py").write_text(TESTS)
    # Other plugins in this environment would take seconds to load. `-p` finds an entry point.
    monkeypatch.setenv("PYTEST_DISABLE_PLUGIN_AUTOLOAD", "1")

    def start(*options, expect):
        command = [sys.executable, "-m", "pytest", "-qs", "-p", "dfah", "--strict-markers"]
        done = subprocess.run([*command, *options], cwd=tmp_path, capture_output=True, text=True)
        assert done.returncode == expect, done.stdout + done.stderr
        return done.stdout + done.stderr

    return start


def test_without_its_options_the_plugin_loads_nothing_and_skips(run_pytest):
    printed = run_pytest(expect=0)

    # The watch on imports must start before an agent's module does, and needs no other module.
    watch = "dfah_worker dfah_worker.projects dfah_worker.projects.imports"
    assert f"loaded: dfah dfah.pytest_plugin {watch}\n" in printed
    assert "1 passed, 1 skipped" in printed


def test_the_policy_is_enforced_before_collection(run_pytest, run, policy_file, tmp_path):
    options = ("--dfah-report", run, "--dfah-policy")

    assert "DFAH gate failed: dar" in run_pytest(*options, policy_file("min_dar: 1"), expect=1)
    assert not (tmp_path / "collected").exists()
    assert "2 passed" in run_pytest(*options, policy_file("min_dar: 0.5"), expect=0)


@pytest.mark.slow
def test_a_passing_gate_shows_the_runs_warnings(run_pytest, policy_file, tmp_path):
    run_table(tmp_path / "run", {"c": [("yes", [])] * 2}, report=lambda _: {"cost_usd": None})

    options = ("--dfah-report", "run", "--dfah-policy", policy_file("min_dar: 1"))
    printed = run_pytest(*options, "--collect-only", expect=0)

    assert "passed (verified report), with 1 warning" in printed
    assert "Warning: the cost of 2 of 2 attempts is unknown" in printed


def test_a_policy_with_no_report_is_a_usage_error(run_pytest, policy_file):
    policy = ("--dfah-policy", policy_file("min_dar: 1"))

    assert "requires --dfah-report" in run_pytest(*policy, expect=4)
    assert "no run at nowhere" in run_pytest(*policy, "--dfah-report", "nowhere", expect=4)
