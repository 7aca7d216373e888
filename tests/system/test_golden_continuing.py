"""Work that a release left half paid is finished by this one, or refused if this one would
measure it in another way. Nothing is paid for twice.
"""

import json
import shutil
from contextlib import nullcontext

import pytest

import dfah
from support.golden import (
    GOLDEN,
    RELEASES,
    SHADOW_SERVE,
    Project,
    differences,
    each_expected,
    eventually,
    expected,
    model_server,
)

every_release = pytest.mark.parametrize("release", RELEASES)
ALERTS = ("Listed Ltd", "Müller", "Listed Bank", "Plain Co")
# The releases whose traced agents were measured in another way, and the release that changed it.
TRACED_CHANGED_IN = {"0.2.0": "0.3.0"}
HALF_PAID = each_expected("half-paid")
REFUSED = [
    (release, name)
    for release, name in HALF_PAID
    if release in TRACED_CHANGED_IN and "traced:" in expected(release, "half-paid")[name]["finish"]
]


def change_of_method(release):
    return (
        f"planned with dfah-fleet {release}, and release {TRACED_CHANGED_IN[release]} "
        f"changed the way in which traced agents are measured; finish it with {release}"
    )


def folders_of_runs(project):
    return {plan.parent for plan in project.folder.rglob("plan.json")}


@pytest.mark.parametrize(("release", "name"), [run for run in HALF_PAID if run not in REFUSED])
def test_the_same_command_finishes_a_half_paid_run(release, name, tmp_path):
    project, then = Project(tmp_path, release), expected(release, "half-paid")[name]
    evidence, runs = project.evidence(then["run"]), folders_of_runs(project)

    with model_server() if "ready.yaml" in then["finish"] else nullcontext():
        report = json.loads(project.dfah(f"{then['finish']} --json"))

    assert folders_of_runs(project) == runs, "it started another run, and paid for all again"
    calls = project.take_calls()
    assert calls == then["calls"]
    if then["paid"] and "--refill" not in then["finish"]:
        assert len(then["paid"]) + len(calls) == report["episodes_planned"]
    assert differences(then["measures"], report) == []
    assert evidence.items() < project.evidence(then["run"]).items()
    assert project.read(f"verify {then['run']}")["report_id"] == report["report_id"]


@pytest.mark.parametrize(("release", "name"), REFUSED)
def test_a_run_that_would_be_measured_in_two_ways_is_refused(release, name, tmp_path):
    project, then = Project(tmp_path, release), expected(release, "half-paid")[name]
    evidence, runs = project.evidence(then["run"]), folders_of_runs(project)

    assert change_of_method(release) in project.refusal(then["finish"])

    assert project.take_calls() == []
    assert (project.evidence(then["run"]), folders_of_runs(project)) == (evidence, runs)


def test_a_build_that_now_covers_a_prompt_does_not_repay_a_run_that_has_no_out(tmp_path):
    project = Project(tmp_path)
    (tmp_path / "prompt.txt").write_text("Be careful.")
    with (tmp_path / "traced.py").open("a") as source:
        source.write("PROMPT = open('prompt.txt').read()\n")
    command = "run --agent traced:triage --suite suite.yaml --prices prices.yaml"
    command += " --max-episode-cost-usd 0.01"
    # It stands for 0.2.0, whose hash of the agent left the prompt out.
    as_released = (
        "import dfah_protocol; dfah_protocol.__version__ = '0.2.0'\n"
        "import dfah_worker.sources; dfah_worker.sources.data_hashes = lambda project: []\n"
        "from dfah.cli import main; main()"
    )
    project.python("-c", as_released, *command.split(), "--budget-usd", "0.06")
    assert len(project.take_calls()) == 6

    assert change_of_method("0.2.0") in project.refusal(f"{command} --budget-usd 1")

    assert project.take_calls() == []


@every_release
def test_replay_finds_and_finishes_a_run_that_has_no_out(release, tmp_path):
    project, then = Project(tmp_path, release), expected(release, "half-paid")["unnamed"]
    program = (
        "import adapter, dfah\n"
        "replay = dfah.Replay(suite=adapter.suite, ignore_arguments=['at'], episode_timeout_s=60,\n"
        "    budget_usd=1, estimated_max_episode_cost_usd=0.01)\n"
        "print(replay.output_path(adapter.agent.manifest), replay.run(adapter.agent).to_json())"
    )

    folder, report = project.python("-c", program).split(" ", 1)

    assert folder == then["run"]
    assert project.take_calls() == then["calls"]
    assert differences(then["measures"], json.loads(report)) == []


@every_release
def test_a_changed_agent_is_still_refused(release, tmp_path):
    """Accepting an earlier release's manifest must not mean accepting any."""
    project, then = Project(tmp_path, release), expected(release, "half-paid")["adapter-budget"]
    evidence = project.evidence(then["run"])
    with (tmp_path / "adapter.py").open("a") as source:
        source.write("# An edit.\n")

    project.dfah(then["finish"], exits=(1,))

    assert project.take_calls() == []
    assert project.evidence(then["run"]) == evidence


def timeless(summary):
    """A study's summary without what depends on how long new episodes took, or on wording."""
    if isinstance(summary, list):
        return list(map(timeless, summary))
    if isinstance(summary, dict):
        return {k: timeless(v) for k, v in summary.items() if k not in ("latency_ms", "warnings")}
    return summary


@pytest.mark.parametrize(("release", "name"), each_expected("studies"))
def test_a_study_pays_only_for_what_is_left(release, name, tmp_path):
    project, then = Project(tmp_path, release), expected(release, "studies")[name]
    evidence, runs = project.evidence(f"studies/{name}"), folders_of_runs(project)

    summary = json.loads(project.dfah(f"{then['finish']} --json"))

    calls = project.take_calls()
    assert calls == then["calls"]
    # The recording and two variants, each with four cases and two replays.
    assert len(then["paid"]) + len(calls) == 3 * 4 * 2
    summary["warnings"] = [w for w in summary["warnings"] if not w.startswith("nothing was played")]
    assert differences(timeless(then["summary"]) if calls else then["summary"], summary) == []
    assert folders_of_runs(project) == runs
    assert evidence.items() <= project.evidence(f"studies/{name}").items()


@every_release
def test_a_lost_snapshot_is_rebuilt_from_the_stored_transcripts(release, tmp_path):
    project, then = Project(tmp_path, release), expected(release, "studies")["half-paid"]
    shutil.rmtree(tmp_path / "studies/half-paid/runs/.snapshots")

    summary = json.loads(project.dfah(f"{then['finish']} --json"))

    assert summary["snapshot_sha256"] == then["summary"]["snapshot_sha256"]
    assert project.take_calls() == then["calls"]


@every_release
def test_a_fleet_plays_a_frozen_plan_and_says_why_a_traced_run_waits(release, nats_url, tmp_path):
    fleet = f"--store fleet --nats {nats_url}"
    frozen = json.loads((GOLDEN / release / "stored/frozen.plan.json").read_bytes())
    with Project(tmp_path, release) as project:
        evidence = project.evidence("fleet/killed")
        project.start(f"coordinator {fleet} --grace-s 0")
        project.start(f"worker {fleet} --agent traced:triage --agent adapter:agent")

        project.dfah(f"submit frozen.plan.json {fleet} --name frozen --wait")
        eventually(lambda: waits_for_its_release(project, "fleet/killed", release), "the reason")

    planned = dfah.Report.from_json(tmp_path / "fleet/frozen")
    assert (planned.run_plan_sha256, planned.episodes_eligible) == (frozen["plan_sha256"], 12)
    assert project.read("analyze fleet/frozen")["gate"]["passed"]
    assert evidence.items() <= project.evidence("fleet/killed").items()
    each_once = [f"rules-1 {alert} {replay}" for alert in ALERTS for replay in range(3)]
    assert project.take_calls() == sorted(each_once)


@every_release
def test_a_shadow_stream_closes_its_intake_and_says_why_a_window_waits(release, nats_url, tmp_path):
    fleet = f"--store shadow --nats {nats_url}"
    with Project(tmp_path, release) as project:
        left_open = max(path.name for path in (tmp_path / "shadow").glob("shadow-*"))
        project.start(f"coordinator {fleet}")
        project.start(f"worker {fleet} --agent traced:triage")
        project.start(f"{SHADOW_SERVE} --store shadow --settle-s 0")

        def all_windows():
            windows = project.read("shadow report --store shadow")
            return len(windows) == 3 and windows[2]["state"] == "sealed" and windows

        first, waiting, new = eventually(all_windows, "the intake to become a sealed window")
        eventually(lambda: waits_for_its_release(project, f"shadow/{left_open}", release), "why")

    assert differences(expected(release, "shadow")[0], first) == []
    assert waiting["state"] != "sealed"
    assert (new["cases_measured"], new["production"]["calls"]["point"]) == (3, 1)
    assert new["policy_passed"]
    assert project.take_calls() == sorted(["Plain Four", "Listed Five", "Plain Six"] * 2)


def waits_for_its_release(project, run, release):
    return change_of_method(release) in json.dumps(project.read(f"status {run}"))
