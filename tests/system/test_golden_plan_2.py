"""Runs with plans and journal entries in format 2 open whole, and say what they said then."""

import json
import tarfile

import pytest

import dfah
from support.golden import GOLDEN, differences
from support.runs import side_by_side_of


@pytest.fixture(autouse=True)
def unpacked(tmp_path):
    with tarfile.open(GOLDEN / "plan-2.tar.gz") as archive:
        archive.extractall(tmp_path, filter="data")


@pytest.mark.parametrize("run", ["conversation", "imported", "picked", "stopped-early"])
def test_it_is_verified_and_reads_as_it_did(run, tmp_path, command):
    then = json.loads((tmp_path / f"{run}.json").read_text())
    (stored,) = tmp_path.glob(f"{run}/reports/*.json")

    assert differences(then, json.loads(command("analyze", run, "--json").stdout)) == []
    assert dfah.Report.from_json(stored).to_json().encode() == stored.read_bytes()


def test_an_early_verdict_still_follows_from_the_evidence(command):
    gate = json.loads(command("analyze", "stopped-early", "--json").stdout)["gate"]
    assert gate["passed"]


def test_a_conversation_s_transcripts_are_still_read(tmp_path):
    pair, usual, _ = side_by_side_of(tmp_path / "conversation", "c0")
    assert pair["has_messages"] and ("user", "Pay") in usual
