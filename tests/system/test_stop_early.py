"""`--stop-early`, from the command line and from Python."""

import json

import pytest

import dfah
from support import processes
from support.fleet import Fleet
from support.runs import replay
from support.scripted import AGENT, answer, make_agent, read_calls

pytestmark = pytest.mark.slow


def checks_of(result):
    return {check.name: check for check in result.checks}


def test_a_local_run_stops_says_what_it_saved_and_can_be_finished(tmp_path):
    env = {"SCRIPT_CASES": 300, "SCRIPT_COST_USD": 0.01, "SCRIPT_CALL_LOG": tmp_path / "calls"}
    (tmp_path / "policy.yaml").write_text("min_dar: 0.9\nmin_eligible_fraction: 0.8\n")
    (tmp_path / "strict.yaml").write_text("min_dar: 0.999\n")
    options = ["--agent", AGENT, "--policy", "policy.yaml", "--stop-early", "--mode", "blocking"]

    def command(*words, expect=0):
        return processes.dfah(*words, cwd=tmp_path, env=env, expect=expect)

    planned = json.loads(command("plan", *options, "--json").stdout)
    done = command("run", *options, "--out", "run")
    report = json.loads(command("analyze", "run", "--json").stdout)
    played = report["observed_groups"]

    assert planned["stop_early"]["earliest_pass_cases"] <= played < 100
    assert len(read_calls(tmp_path / "calls")) == 3 * played
    assert (report["status"], report["ineligible_groups"]) == ("partial", 0)
    assert report["gate"]["passed"]
    assert report["stopped_early"] == {
        "cases_played": played,
        "cases_saved": 300 - played,
        "episodes_saved": 3 * (300 - played),
        "estimated_usd_saved": pytest.approx(0.03 * (300 - played)),
    }
    assert f"Stopped early after {played} of 300 cases" in done.stdout
    assert "its figures are of those cases alone" in done.stderr

    # The figure so far keeps the stricter limit, but the whole suite's might not.
    unsettled = command("gate", "run", "strict.yaml", expect=1)
    assert "do not settle dar" in unsettled.stdout + unsettled.stderr
    # To allow ineligible cases is not to waive those that were never played.
    (tmp_path / "strict.yaml").write_text("min_dar: 0.999\nrequire_complete: false\n")
    assert "do not settle dar" in command("gate", "run", "strict.yaml", expect=1).stdout
    assert (
        dfah.Gate(dfah.GatePolicy(require_complete=False))
        .evaluate(dfah.Report.from_json(tmp_path / "run"))
        .passed
    )

    assert "status=complete" in command("resume", "run").stdout
    calls = read_calls(tmp_path / "calls")
    assert len({call.idempotency_key for call in calls}) == len(calls) == 900


def test_a_fleet_run_stops_and_resume_finishes_it(tmp_path, nats_url):
    (tmp_path / "policy.yaml").write_text("min_dar: 0.9\n")
    with Fleet(tmp_path, nats_url, str(tmp_path / "store"), {"SCRIPT_CASES": 200}) as fleet:
        fleet.ready(fleet.coordinator(), fleet.worker())
        run = fleet.submit("--policy", "policy.yaml", "--stop-early")

        status = fleet.json("status", run, "--watch")
        assert (status["stop"], status["summary"]["verdict"]) == ("settled", "passed")
        assert len(fleet.calls()) == 3 * status["summary"]["eligible_cases"] < 400

        assert fleet.json("resume", run, "--wait")["status"] == "complete"
        assert len(fleet.calls()) == 600


def test_a_broken_rule_fails_at_once_and_a_kept_one_needs_the_whole_suite(tmp_path):
    async def play(case, context):
        await context.tools.call("lookup")
        return answer(case, context)

    agent, results = make_agent(play, cases=120), {}
    for tool in ("screen", "lookup"):
        policy = dfah.GatePolicy(min_dar=0.5, rules=[dfah.PathRule(require=tool)])
        report = replay(agent, tmp_path / tool, gate=policy, stop_early=True)
        results[tool] = report.observed_groups, dfah.Gate(policy).evaluate(report)

    cases, result = results["screen"]
    assert cases <= 32
    assert checks_of(result)["report_complete"].passed
    assert [each.name for each in result.checks if not each.passed] == [
        "rule[require screen]",
        "early_verdict",
    ]
    assert (results["lookup"][0], results["lookup"][1].passed) == (120, True)


def test_a_report_apart_from_its_run_cannot_show_that_it_was_settled(tmp_path):
    async def play(case, context):
        return answer(case, context)

    policy = dfah.GatePolicy(min_dar=0.6, require_artifact_verification=False)
    report = replay(make_agent(play, cases=100), tmp_path, gate=policy, stop_early=True)
    copy = dfah.Report.model_validate_json(report.model_dump_json())

    assert dfah.Gate(policy).evaluate(report).passed
    assert not checks_of(dfah.Gate(policy).evaluate(copy))["report_complete"].passed


def test_the_early_verdict_of_a_sample_is_not_said_to_be_on_the_suite(tmp_path):
    async def play(case, context):
        return answer(case, context)

    settings = {"gate": dfah.GatePolicy(min_dar=0.6), "stop_early": True, "sample_rate": 0.5}
    report = replay(make_agent(play, cases=200), tmp_path, **settings)

    assert any("verdict is on the whole sample" in each for each in report.warnings)


def test_a_plan_says_what_it_buys_and_when_it_cannot_pass_early(tmp_path):
    (tmp_path / "policy.yaml").write_text("min_dar: 0.9\nrules: [{require: lookup}]\n")
    options = ["plan", "--agent", AGENT, "--stop-early"]
    env = {"SCRIPT_CASES": 200}

    said = processes.dfah(*options, "--policy", "policy.yaml", cwd=tmp_path, env=env).stdout

    assert "only the whole suite can pass rule[require lookup]" in said
    assert "compare finds a loss of 0.0" in said
    with pytest.raises(dfah.ConfigurationError, match="give --policy"):
        dfah.Replay(suite=make_agent(answer).suite, stop_early=True)
