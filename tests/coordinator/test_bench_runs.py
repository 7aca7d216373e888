import json
import re
from hashlib import sha256

import pytest
from click.testing import CliRunner

from dfah import ArtifactError, Report
from dfah.cli import cli
from dfah_protocol.canonical import canonical_json


def dfah(*arguments):
    return CliRunner().invoke(cli, list(map(str, arguments)), catch_exceptions=False)


def contents(folder):
    return {path: path.is_file() and path.read_bytes() for path in folder.rglob("*")}


def rewrite(path, **changes):
    path.write_bytes(canonical_json(json.loads(path.read_bytes()) | changes) + b"\n")


@pytest.mark.parametrize("name", ["varying", "failures", "odd", "budget", "resumed"])
def test_every_report_verifies_and_keeps_its_stored_values(bench_runs, name):
    files = list((bench_runs / name / "reports").iterdir())
    assert len(files) == (2 if name == "resumed" else 1)
    for file in files:
        report = Report.from_json(file)
        assert report.artifacts_verified
        assert report.to_json() == file.read_text()


def test_the_latest_report_is_found_without_file_times(bench_runs):
    (earlier,) = (bench_runs / "budget" / "reports").iterdir()
    (bench_runs / "resumed" / "reports" / earlier.name).touch()
    assert Report.from_json(bench_runs / "resumed").episodes_completed == 15


def test_commands_read_a_run_and_leave_it_untouched(bench_runs, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "policy.yaml").write_text("min_dar: 1")
    run, before = bench_runs / "failures", contents(bench_runs)
    assert dfah("analyze", run, "--report", "page.html").stdout.startswith(
        "failures@1.0.0: DAR=1.000 TARseq=1.000 gap=0.000 flags/100=0.0, artifacts=verified\n"
        "eligible_groups=1/4 eligible_episodes=3/12 reasons=decision_missing_or_invalid=3, "
    )
    root = "d5e9caedce36e7b8d9c7d7ada600320e7af4eb4d392b7edea6f36907e747a5ca"
    assert dfah("verify", run, "--root-sha256", root).exit_code == 0
    assert "lookup:30ac624e" in dfah("inspect", run, "--case", "toolerror").stdout
    assert "FAIL report_complete" in dfah("gate", run, "policy.yaml").stdout
    assert dfah("manifest", "show", run).stdout.startswith("manifest_hash=41a496c4a02d")
    assert "rows=12" in dfah("export", run).stdout
    assert dfah("export", run, "--format", "xml").exit_code == 1
    assert contents(bench_runs) == before


PIECES = [
    "run-plan.json",
    "reports/*",
    "starts/*",
    "dispatches/*",
    "episodes/*.json",
    "episodes/*.sha256",
    "commits/*",
]


@pytest.mark.parametrize("pattern", PIECES)
@pytest.mark.parametrize("damage", ["changed", "removed", "added"])
def test_a_damaged_piece_is_named(bench_runs, pattern, damage):
    run = bench_runs / "failures"
    piece = min(run.glob(pattern))
    named = str(piece.relative_to(run))
    if damage == "changed":
        piece.write_bytes(piece.read_bytes()[:-2] + b"x\n")
    elif damage == "removed":
        piece.unlink()
        named = "reports/" if pattern == "reports/*" else named
    else:
        named = f"{piece.parent.name if piece.parent != run else 'episodes'}/extra.json"
        (run / named).write_bytes(piece.read_bytes())
    result = dfah("verify", run)
    assert result.exit_code != 0
    assert named in result.stderr


@pytest.mark.parametrize(
    ("pattern", "field", "value", "named"),
    [
        ("reports/*", "dar", 1.0, "dar"),
        ("reports/*", "case_reports", [], "case_reports"),
        ("reports/*", "total_cost_usd", 9.0, "total_cost_usd"),
        ("reports/*", "total_latency_ms", 9.0, "total_latency_ms"),
        ("reports/*", "status", "partial", "status"),
        ("run-plan.json", "episode_timeout_s", 9.0, "run_plan_sha256"),
        ("reports/*", "run_dir", "elsewhere", "run_dir"),
        ("starts/*", "task", "other", "task"),
        ("starts/*", "started_at", "2020-01-01T00:00:00+00:00", "started_at"),
        ("dispatches/*", "replay_index", 9, "replay_index"),
    ],
)
def test_an_edited_field_is_named(bench_runs, pattern, field, value, named):
    piece = min((bench_runs / "varying").glob(pattern))
    rewrite(piece, **{field: value})
    with pytest.raises(ArtifactError, match=f"{re.escape(piece.name)}.* differ in {named}"):
        Report.from_json(bench_runs / "varying")


def test_an_episode_with_a_matching_checksum_still_breaks_the_root(bench_runs):
    episode = min((bench_runs / "varying").glob("episodes/*.json"))
    rewrite(episode, ended_at="2020-01-01T00:00:00+00:00")
    episode.with_suffix(".json.sha256").write_text(sha256(episode.read_bytes()).hexdigest() + "\n")
    with pytest.raises(ArtifactError, match="episode_artifact_root_sha256"):
        Report.from_json(bench_runs / "varying")


def test_a_changed_decision_with_a_matching_checksum_is_traced_to_its_case(bench_runs):
    episode = min((bench_runs / "varying").glob("episodes/*.json"))
    episode.write_bytes(episode.read_bytes().replace(b'"dismiss"', b'"escalate"'))
    episode.with_suffix(".json.sha256").write_text(sha256(episode.read_bytes()).hexdigest() + "\n")
    with pytest.raises(ArtifactError, match=f"case 'order' .*{episode.name}"):
        Report.from_json(bench_runs / "varying")


def test_episodes_after_the_last_report_are_not_passed_over(bench_runs):
    with pytest.raises(ArtifactError, match="counts 10 episodes, but 12 are committed"):
        Report.from_json(bench_runs / "killed-resume")


def test_a_command_that_cannot_use_such_a_run_names_those_that_can(bench_runs, tmp_path):
    run = bench_runs / "varying"
    for refused in (dfah("status", run), dfah("pull", run, tmp_path / "copy")):
        assert refused.exit_code == 2
        assert "was written by dfah-bench" in refused.stderr
