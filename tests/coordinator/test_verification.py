"""Any change to a sealed run's evidence is caught, and the piece is named."""

import shutil

import msgspec
import pytest

import dfah
from dfah._loops import run_blocking
from dfah_coordinator.evidence.reading import SealedTally, open_run, read_run
from dfah_storage.directory import DirectoryStore
from dfah_storage.packs import build_pack, encode_outcome
from support.processes import dfah as command
from support.runs import outcomes_of, replay
from support.scripted import answer, make_agent


def plays(case, context):
    return answer(case, context, cost_usd=0.01)


@pytest.fixture
def run(tmp_path):
    """Sealed twice: once at its budget, and once complete."""
    agent, folder = make_agent(plays, cases=2), tmp_path / "run"
    for cap in (0.03, 1):
        replay(agent, folder, concurrency=3, budget_usd=cap, estimated_max_episode_cost_usd=0.01)
    return folder


def evidence(run):
    return [
        path
        for pattern in ("plan.json", "journal/*", "packs/*/*", "reports/*")
        for path in sorted(run.glob(pattern))
    ]


def complaint(run):
    with pytest.raises(dfah.ArtifactError) as caught:
        dfah.Report.from_json(run)
    return str(caught.value)


def add_pack(run, results):
    _, journal = run_blocking(open_run(DirectoryStore(run)))
    pack = build_pack(journal.opening.run_id, 0, list(map(encode_outcome, results)))
    (run / pack.key).write_bytes(pack.stored)
    return pack.key


@pytest.mark.parametrize(
    "change",
    [
        lambda stored: stored + b"\n",
        lambda stored: stored[:-1],
        lambda stored: stored[:40] + bytes([stored[40] ^ 1]) + stored[41:],
        lambda stored: b"",
        lambda stored: b'{"a":' * 100_000,
        None,
    ],
    ids=["longer", "shorter", "one bit", "emptied", "nested", "removed"],
)
def test_every_piece_is_covered(run, change):
    assert {path.parent.name for path in evidence(run)} == {"run", "journal", "00000", "reports"}
    for path in evidence(run):
        original = path.read_bytes()
        path.unlink()
        if change:
            path.write_bytes(change(original))
        assert path.name in complaint(run)
        path.write_bytes(original)
    assert dfah.Report.from_json(run).artifacts_verified


@pytest.mark.parametrize(
    "key",
    [
        "journal/00000099.json",
        "packs/00000/new.zst",
        "packs/00000/.DS_Store",
        "packs/00007/new.zst",
        "reports/new.json",
    ],
)
def test_an_added_file_is_named(run, key):
    (run / key).parent.mkdir(exist_ok=True)
    shutil.copy(evidence(run)[1], run / key)

    assert key in complaint(run)


def test_a_well_formed_pack_that_was_added_is_named(run):
    altered = msgspec.structs.replace(outcomes_of(run)[0], decision="no")

    assert add_pack(run, [altered]) in complaint(run)


def test_a_result_that_is_delivered_twice_counts_once(run):
    results = outcomes_of(run)
    shutil.rmtree(run / "reports")
    for entry in sorted(run.glob("journal/*"))[1:]:
        if b'"kind":"seal"' in entry.read_bytes() and b'"finished"' in entry.read_bytes():
            entry.unlink()
    add_pack(run, [results[0], results[-1], results[0]])

    report = replay(
        make_agent(pytest.fail, cases=2), run, budget_usd=1, estimated_max_episode_cost_usd=0.01
    )

    assert (report.episodes_completed, report.total_cost_usd, report.dar) == (6, 0.06, 1.0)


def test_the_report_is_the_same_bytes_elsewhere_and_needs_no_claims(run, tmp_path):
    shutil.copytree(run, tmp_path / "copy", ignore=shutil.ignore_patterns("claims"))
    report = dfah.Report.from_json(tmp_path / "copy")

    assert report.to_json() == (run / "reports" / f"{report.report_id}.json").read_text()


def test_an_earlier_report_still_verifies_but_an_altered_copy_does_not(run):
    reports = [dfah.Report.from_json(path) for path in run.glob("reports/*")]
    altered = reports[0].model_copy(update={"total_cost_usd": 0.0})

    assert {each.observed_groups for each in reports if each.artifacts_verified} == {1, 2}
    assert not altered.artifacts_verified
    with pytest.raises(dfah.ArtifactError, match="total_cost_usd"):
        altered.verify_artifacts(run)


def tally_of(reading):
    return SealedTally(reading.report.episode_artifact_root_sha256, reading.tally)


def test_a_known_tally_stands_in_only_for_the_episodes_of_its_own_seal(run):
    store = DirectoryStore(run)
    readings = [run_blocking(read_run(store, report_id=p.stem)) for p in run.glob("reports/*")]
    earlier, latest = sorted(readings, key=lambda each: each.report.observed_groups)

    assert run_blocking(read_run(store, known=tally_of(latest))).tally is latest.tally
    assert run_blocking(read_run(store, known=tally_of(earlier))).report == latest.report
    added = add_pack(run, [msgspec.structs.replace(outcomes_of(run)[0], decision="no")])
    with pytest.raises(dfah.ArtifactError, match=added):
        run_blocking(read_run(store, known=tally_of(latest)))


def test_verify_holds_a_run_to_its_anchored_hashes(run):
    printed = dict(line.split("=") for line in command("verify", run).stdout.splitlines()[1:])

    command("verify", run, *(f"--{name.replace('_', '-')}={h}" for name, h in printed.items()))
    assert "root_sha256" in command("verify", run, "--root-sha256", "0" * 64, expect=1).stderr
