"""A run in a real MinIO, through every command, and its copy on this machine."""

import asyncio
import json

import pytest
from click.testing import CliRunner

from dfah.cli import cli
from dfah_storage import keys
from dfah_storage.locations import open_store
from support.fleet import Fleet
from support.processes import eventually


def command(*arguments, expect=0):
    done = CliRunner().invoke(cli, [str(word) for word in arguments], catch_exceptions=False)
    assert done.exit_code == expect, done.output
    return done


def answer(*arguments):
    return json.loads(command(*arguments, "--json").stdout)


def test_a_run_in_a_bucket_is_operated_pulled_and_verified_offline(
    nats_server, bucket, tmp_path, monkeypatch
):
    copy = tmp_path / "copy"
    with Fleet(tmp_path, nats_server.url, bucket.url) as fleet:
        # The worker holds another suite, so the inputs travel through the bucket.
        fleet.ready(fleet.worker(env={"SCRIPT_CASES": 2}))
        run = fleet.submit("--budget-usd", 3, "--max-episode-cost-usd", 1, "--name", "first")
        assert run == f"{bucket.url}/first"
        assert "unfinished" in command("pull", run, copy).stderr
        assert answer("resume", run, "--budget-usd", 12)["resumed"]
        fleet.coordinator()
        eventually(lambda: answer("status", "first", "--store", bucket.url)["state"] == "sealed")
    store = open_store(run)
    asyncio.run(store.create(f"{keys.GATES}/record.json", b"{}"))

    pulled, remote = answer("pull", run, copy), answer("verify", f"{run}/")

    assert (pulled["verified"], pulled["episodes"]) == (True, 12)
    assert answer("pull", run, copy)["files"] == 0
    assert {keys.INPUTS, keys.CLAIMS} <= set(asyncio.run(store.folders()))
    assert {path.name for path in copy.iterdir()} == {keys.PLAN, keys.GATES, *keys.EVIDENCE_FOLDERS}
    assert [listed["run"] for listed in answer("runs", "--store", bucket.url)] == [run]
    assert answer("analyze", run)["dar"] == 1
    assert "c0000" in command("inspect", run, "--case", "c0000").stdout
    assert "already ended" in command("cancel", run).stdout

    pack = asyncio.run(store.keys(keys.PACKS))[0]
    asyncio.run(store.delete(pack))
    assert f"{pack} is missing" in command("pull", run, tmp_path / "damaged", expect=1).stderr

    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "no-longer-valid")
    assert "refused access" in command("verify", run, expect=1).stderr
    assert answer("verify", copy) == remote


@pytest.fixture
def local_run(tmp_path):
    def run(name):
        command("run", "--agent", "dfah.demo:toy_agent", "--out", tmp_path / name)
        return tmp_path / name

    return run


def test_pull_leaves_a_directory_with_anything_else_in_it_alone(local_run, tmp_path):
    first, same_plan, notes = local_run("first"), local_run("second"), tmp_path / "notes"
    notes.mkdir()
    (notes / "mine.txt").touch()

    for target in (same_plan, notes):
        before = sorted(target.rglob("*"))
        assert "other than this run" in command("pull", first, target, expect=1).stderr
        assert sorted(target.rglob("*")) == before


def test_pull_creates_nothing_when_there_is_no_run(bucket, tmp_path):
    assert "there is no run" in command("pull", bucket.url, tmp_path / "copy", expect=2).stderr
    assert "no such bucket" in command("pull", "s3://absent/a", tmp_path / "copy", expect=1).stderr
    assert not (tmp_path / "copy").exists()
