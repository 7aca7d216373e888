"""`dfah gate`, `run --policy`, `manifest show` and `doctor`."""

import json
import shutil
from importlib import metadata
from xml.etree import ElementTree

import pytest

import dfah
from dfah_storage.locations import open_store
from support.processes import DATA
from support.runs import snapshot

TOY = ("--agent", "dfah.demo:toy_agent")


def test_gate_prints_each_check_and_keeps_one_record_for_each_policy(command, run, policy_file):
    assert command("gate", run, policy_file("min_dar: 0.9"), expect=1).stdout.splitlines() == [
        "PASS artifact_verification: verified vs verified",
        "FAIL dar: 0.875 vs 0.9",
        "PASS report_complete: complete vs complete",
    ]
    command("gate", run, policy_file("min_dar: 0.8"))
    printed = json.loads(command("gate", run, policy_file("min_dar: 0.8"), "--json").stdout)

    records = map(dfah.GateRecord.from_json, (run / "gates").iterdir())
    verdicts = sorted((record.policy.min_dar, record.result.passed) for record in records)
    assert verdicts == [(0.8, True), (0.9, False)]
    assert dfah.GateRecord.model_validate(printed).result.passed
    command("verify", run)


def test_junit_has_a_case_for_each_check_and_keeps_a_task_name_as_text(command, run, policy_file):
    policy = policy_file('{min_dar: 0.5, by_task: [{task: "<b>&\\x01"}]}')

    command("gate", run, policy, "--junit", "new/gate.xml", expect=1)

    suite = ElementTree.parse("new/gate.xml").find("testsuite")
    failed = [case.get("name") for case in suite.iter("testcase") if len(case)]
    assert (suite.get("tests"), suite.get("failures")) == ("4", "1")
    assert failed == ["task[<b>&\ufffd].observed_groups"]


def test_gate_writes_nothing_into_a_read_only_run(command, run, policy_file):
    run.chmod(0o555)
    before = snapshot(run)

    assert "no gate record" in command("gate", run, policy_file("min_dar: 0.5")).stderr
    assert snapshot(run) == before


def test_gate_gives_a_run_of_dfah_bench_its_own_verdict_and_leaves_it_alone(command, tmp_path):
    run = shutil.copytree(DATA / "dfah-bench-runs/varying", tmp_path / "old")
    policy, before = DATA / "dfah-bench-runs/varying-policy.yaml", snapshot(run)

    printed = json.loads(command("gate", run, policy, "--json", expect=1).stdout)

    theirs = json.loads(next((run / "gates").iterdir()).read_text())
    for part in ("report_id", "manifest_hash", "policy", "policy_sha256", "result"):
        assert printed[part] == theirs[part]
    assert snapshot(run) == before


def test_gate_passes_nothing_that_it_cannot_verify(command, run, policy_file, tmp_path):
    policy = policy_file("{require_artifact_verification: false, require_complete: false}")
    loose = shutil.copy(next((run / "reports").iterdir()), tmp_path / "loose.json")
    next(run.glob("packs/*/*.zst")).write_bytes(b"changed")

    assert "outside its run" in command("gate", loose, policy, expect=1).stderr
    assert "packs/" in command("gate", run, policy, expect=1).stderr
    assert "no run" in command("gate", "nowhere", policy, expect=2).stderr


def test_run_prints_the_verdict_and_only_blocking_mode_fails_on_it(command, policy_file):
    arguments = ("run", *TOY, "--out", "toy", "--policy", policy_file("required_replays: 5"))

    shadow = command(*arguments).stdout.splitlines()
    blocking = command(*arguments, "--mode", "blocking", expect=1)
    passing = command(*arguments, "--mode", "blocking", "--replays", 5, "--out", "five")

    assert shadow[2].startswith("policy=FAIL mode=shadow record=toy/gates/")
    assert shadow[2].endswith(".json failed=replays")
    # A slow machine logs its progress first.
    assert blocking.stderr.splitlines()[-1].startswith(
        "Error: DFAH gate failed: replays; record: toy/gates/"
    )
    assert "DAR=" not in blocking.stdout
    assert "policy=PASS mode=blocking record=five/gates/" in passing.stdout


@pytest.mark.parametrize("name", ["run", "plan"])
def test_a_missing_or_bad_policy_is_refused_before_the_agent_is_imported(
    name, command, policy_file
):
    arguments = (name, "--agent", "no_such_module:agent")

    missing = command(*arguments, "--mode", "blocking", expect=1)
    misspelt = command(*arguments, "--policy", policy_file("min_dra: 1"), expect=1)

    assert "requires an explicit --policy" in missing.stderr
    assert "min_dar" in misspelt.stderr


def test_manifest_show_prints_a_manifest_that_has_the_printed_hash(command, run):
    for source in (run, next((run / "reports").iterdir())):
        first, _, rest = command("manifest", "show", source).stdout.partition("\n")
        assert first == f"manifest_hash={dfah.Manifest.model_validate_json(rest).hash}"
    shown = json.loads(command("manifest", "show", run, "--json").stdout)
    assert shown["manifest_hash"] == dfah.Report.from_json(run).manifest.hash


def test_doctor_shows_versions_and_notices_dfah_bench_in_the_same_environment(
    command, tmp_path, monkeypatch
):
    assert metadata.version("msgspec") in command("doctor").stdout

    (tmp_path / "dfah_bench-0.1.3.dist-info").mkdir()
    (tmp_path / "dfah_bench-0.1.3.dist-info/METADATA").write_text(
        "Name: dfah-bench\nVersion: 0.1.3\n"
    )
    monkeypatch.syspath_prepend(tmp_path)

    assert "dfah-bench" in json.loads(command("doctor", "--json", expect=1).stdout)["problems"][0]


async def test_gate_keeps_its_record_in_a_bucket(command, run, bucket, policy_file):
    remote = open_store(f"{bucket.url}/run")
    for path, content in snapshot(run).items():
        await remote.create(path.relative_to(run).as_posix(), content)

    printed = command("gate", remote.url, policy_file("min_dar: 0.5")).stderr

    (key,) = await remote.keys("gates")
    assert f"record={remote.url}/{key}" in printed
