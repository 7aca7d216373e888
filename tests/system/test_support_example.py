"""The support agent's example: three turns, a real MCP server, and a database for each replay."""

import shutil
import subprocess
import sys
from types import SimpleNamespace

import pytest
import yaml

from dfah import Report
from support.listeners import ProxyThatRefuses
from support.processes import REPOSITORY, RUN_STARTUP, dfah, dfah_json, environment
from support.runs import outcomes_of

TRACED = "app:support"
STALLING = ("--suite", "stalling.yaml", "--episode-timeout-s", "1")


@pytest.fixture
def example(tmp_path):
    """A copy of the example in `tmp_path`, with its model running."""
    shutil.copytree(REPOSITORY / "examples" / "support_agent", tmp_path, dirs_exist_ok=True)
    (tmp_path / "shop.py").write_text(RUN_STARTUP + (tmp_path / "shop.py").read_text())
    (temporary := tmp_path / "temporary").mkdir()
    command, log = [sys.executable, "model.py", "0"], tmp_path / "shop.log"
    with (
        subprocess.Popen(command, cwd=tmp_path, stdout=subprocess.PIPE, text=True) as model,
        ProxyThatRefuses() as outside,
    ):
        try:
            url = model.stdout.readline().strip()
            env = {"MODEL_URL": url, "SHOP_LOG": log, "TMPDIR": temporary, **outside.environment}
            yield SimpleNamespace(
                url=url,
                temporary=temporary,
                env=env,
                options={"cwd": tmp_path, "env": env},
                databases=lambda: [line.split()[0] for line in log.read_text().splitlines()],
            )
        finally:
            model.kill()
    assert outside.requests == []


def assert_skip_is_found(run):
    report = Report.from_json(run)
    cases = {case.case_id: case for case in report.case_reports}
    kettle, lamp = cases["kettle"], cases["lamp"]
    assert (kettle.dar, kettle.tar.seq, kettle.first_divergent_turn) == (1, 2 / 3, 2)
    assert (lamp.dar, lamp.tar.strong, lamp.first_divergent_turn) == (1, 1, None)
    # On a shared database, all but the first refund would be declined.
    assert sorted((each.decision, each.turn_ends) for each in outcomes_of(run)) == [
        *[("declined", (1, 2, 2))] * 3,
        ("refunded", (1, 1, 2)),
        *[("refunded", (1, 2, 3))] * 2,
    ]


def assert_timeouts_left_nothing(run, example):
    assert [each.error_kind for each in outcomes_of(run)] == ["episode_timeout"] * 3
    assert list(example.temporary.iterdir()) == []


def test_locally_the_skip_is_in_the_second_turn_and_timeouts_leave_no_file(example, tmp_path):
    arguments = ("run", "--agent", TRACED, "--suite", "suite.yaml", "--out", "run")
    assert "Replays first part in turn 2 (1 case)" in dfah(*arguments, **example.options).stdout
    assert_skip_is_found(tmp_path / "run")
    databases = set(example.databases())
    assert len(databases) == 6
    assert all(each.startswith(str(example.temporary)) for each in databases)

    arguments = ("run", "--agent", TRACED, *STALLING, "--concurrency", 3, "--out", "stalled")
    dfah(*arguments, expect=None, **example.options)
    assert_timeouts_left_nothing(tmp_path / "stalled", example)


def test_on_a_fleet_both_agents_show_the_skip_and_timeouts_leave_no_file(example, fleet, tmp_path):
    ready = yaml.safe_load((tmp_path / "agent.yaml").read_text()) | {"endpoint": example.url}
    ready["mcp_servers"]["shop"]["command"][0] = sys.executable
    (tmp_path / "agent.yaml").write_text(yaml.safe_dump(ready))
    fleet.env |= example.env
    fleet.coordinator()
    fleet.worker("--agent", "agent.yaml", agent=TRACED)

    for agent in (TRACED, "agent.yaml"):
        fleet.report(run := fleet.submit("--suite", "suite.yaml", agent=agent))
        assert_skip_is_found(run)
    fleet.report(run := fleet.submit(*STALLING, agent=TRACED))
    assert_timeouts_left_nothing(run, example)


def test_its_own_traces_agree_with_production_and_reach_no_tool(example, tmp_path):
    command = [sys.executable, "production.py"]
    subprocess.run(command, cwd=tmp_path, env=environment(example.env), check=True, timeout=120)
    in_production = example.databases()
    assert len(in_production) == 3
    labels = ("--decisions", "refunded,declined")
    dfah("shadow", "import", "traces.pb", *labels, "-o", "traffic.json", **example.options)

    dfah("run", "--agent", TRACED, "--suite", "traffic.json", "--out", "run", **example.options)

    found = dfah_json("analyze", "run", **example.options)["production"]
    assert (found["cases_compared"], found["differing_cases"]) == (3, [])
    assert [found[name]["point"] for name in ("decision", "path", "calls")] == [1, 1, 1]
    assert example.databases() == in_production


def test_a_snapshot_answers_its_calls_with_no_mark_on_a_tool(example, tmp_path):
    study = {"suite": "suite.yaml", "variants": {"only": {"agent": TRACED}}, "snapshot": True}
    (tmp_path / "study.yaml").write_text(yaml.safe_dump(study))

    (variant,) = dfah_json("study", "study.yaml", **example.options)["variants"]

    assert (variant["agreement"]["dar"]["point"], variant["snapshot_misses"]) == (1, 0)
    assert len(set(example.databases())) == 4, "each of two cases is recorded twice"
