"""The traces that real frameworks wrote, against each agent's own log.

`make conformance` records them anew.
"""

import gzip
import re

import pytest

from conformance import findings, recordings
from conformance.setups import SETUPS


@pytest.mark.parametrize("name", SETUPS)
def test_a_framework_is_read_rightly_but_for_its_listed_limits(name):
    found = {}
    for episode in SETUPS[name].episodes:
        found |= findings.of_recording(*recordings.read(name, episode))

    assert sorted(found) == sorted(SETUPS[name].limits), found


def test_a_trace_of_another_conversation_is_found_out():
    log, _ = recordings.read("pydantic_ai", "full")
    _, spans = recordings.read("pydantic_ai", "skipped_call")

    assert {"path wrong", "input_tokens wrong"} <= set(findings.of_recording(log, spans))


def test_every_recording_is_in_the_table_and_names_no_folder_of_a_machine():
    files = list(recordings.RECORDINGS.glob("*/*.pb.gz"))

    listed = {f"{name}/{each}.pb.gz" for name, setup in SETUPS.items() for each in setup.episodes}
    assert {f"{file.parent.name}/{file.name}" for file in files} == listed
    for file in files:
        folders = re.findall(rb'(?:File "|file://)(/\w+)', gzip.decompress(file.read_bytes()))
        assert set(folders) <= {b"/app"}, file
