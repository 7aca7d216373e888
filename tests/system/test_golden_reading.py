"""What a release stored opens whole, and says what it said then."""

import hashlib
import json
from datetime import datetime

import pytest

import dfah
from support.golden import GOLDEN, RELEASES, Project, differences, each_expected, expected

every_release = pytest.mark.parametrize("release", RELEASES)


@pytest.fixture(scope="module")
def copies(tmp_path_factory):
    """Shared, so only for tests that change nothing."""
    return {release: Project(tmp_path_factory.mktemp("golden"), release) for release in RELEASES}


def without_wording(output):
    """Sentences for people may be reworded, but not dropped."""
    if "warnings" in output:
        output = output | {"warnings": bool(output["warnings"])}
    if "waiting_for" in output:
        output = output | {"waiting_for": bool(output["waiting_for"])}
    return output


@pytest.mark.parametrize(("release", "run"), each_expected("readings"))
def test_a_stored_run_reads_as_it_did(copies, release, run):
    for command, then in expected(release, "readings")[run].items():
        now = copies[release].read(command)

        assert differences(without_wording(then), without_wording(now), command) == []


@pytest.mark.parametrize(("release", "run"), each_expected("episodes"))
def test_every_episode_keeps_its_fields(copies, release, run):
    then = expected(release, "episodes")[run]
    for row in then:
        del row["evaluation_id"]  # Each export draws a new one.

    assert differences(then, copies[release].exported_episodes(run)) == []


@every_release
def test_every_sealed_report_is_regenerated_byte_for_byte(copies, release):
    stored = sorted(copies[release].folder.rglob("reports/*.json"))
    sealed = [run for run, read in expected(release, "readings").items() if f"verify {run}" in read]

    assert {path.parents[1] for path in stored} == {copies[release].folder / run for run in sealed}
    for path in stored:
        report = dfah.Report.from_json(path)
        assert report.artifacts_verified
        assert report.to_json().encode() == path.read_bytes()


@every_release
def test_anchored_hashes_still_hold_and_a_changed_pack_is_still_caught(release, tmp_path):
    project = Project(tmp_path, release)
    then = expected(release, "readings")["runs/varied"]["verify runs/varied"]
    anchors = f"--plan-sha256 {then['plan_sha256']} --root-sha256 {then['root_sha256']}"
    assert project.invoke(f"verify runs/varied {anchors}").exit_code == 0

    pack = min(tmp_path.glob("runs/varied/packs/*/*"))
    pack.write_bytes(pack.read_bytes()[:-1])
    refusal = project.invoke(f"verify runs/varied {anchors}")

    assert refusal.exit_code == 1
    assert pack.name in refusal.stderr


@every_release
def test_gate_records_open_and_their_policies_give_the_same_verdicts(copies, release):
    verdicts = set()
    for path in copies[release].folder.rglob("gates/*.json"):
        record = dfah.GateRecord.from_json(path)
        report = dfah.Report.from_json(path.parents[1] / "reports" / f"{record.report_id}.json")
        stored = json.loads(path.read_bytes())

        assert record.evaluated_at == datetime.fromisoformat(stored.pop("evaluated_at"))
        assert differences(stored, record.model_dump(mode="json")) == []
        assert dfah.Gate(record.policy).evaluate(report) == record.result
        verdicts.add(record.result.passed)
    assert verdicts == {True, False}


@every_release
def test_gating_again_finds_the_stored_record(release, tmp_path):
    project, gates = Project(tmp_path, release), tmp_path / "runs/varied/gates"
    before = {path: path.read_bytes() for path in gates.iterdir()}

    assert project.invoke("gate runs/varied strict.yaml").exit_code == 1
    assert {path: path.read_bytes() for path in gates.iterdir()} == before


@every_release
def test_a_note_still_says_what_its_run_waits_for(copies, release):
    (note,) = copies[release].folder.glob("fleet/killed/notes/*")

    status = copies[release].read("status fleet/killed")

    assert status["waiting_for"] == json.loads(note.read_bytes())["waiting_for"]


@every_release
def test_a_shadow_store_reports_the_same_windows(copies, release):
    now = copies[release].read("shadow report --store shadow")

    assert differences(expected(release, "shadow"), now) == []


@every_release
def test_the_same_traces_import_as_the_same_suite(release, tmp_path):
    """Otherwise a script that imports and then runs could not resume its run."""
    project = Project(tmp_path, release)
    project.read(
        "shadow import traffic/first.pb traffic/third.pb --decisions escalate,dismiss "
        "--key-file pseudonyms.txt -o again.json"
    )
    pinned = expected(release, "half-paid")["imported"]["measures"]["manifest"]["fixture_hash"]

    assert dfah.Suite.load(tmp_path / "traffic/suite.json").fixture_hash == pinned
    assert dfah.Suite.load(tmp_path / "again.json").fixture_hash == pinned


@every_release
def test_the_golden_agent_was_not_reformatted(release):
    """If this fails, restore tests/data/golden/project: the other failures follow from it."""
    manifest = expected(release, "half-paid")["adapter-budget"]["measures"]["manifest"]
    source = (GOLDEN / "project/adapter.py").read_bytes()

    assert hashlib.sha256(source).hexdigest() == manifest["implementation_hash"]
