"""Local runs in this process."""

import json
from pathlib import Path

from click.testing import CliRunner

import dfah
from dfah._loops import run_blocking
from dfah.cli import cli
from dfah_coordinator.evidence.locations import read_report


def replay(agent, out, **settings):
    return dfah.Replay(suite=agent.suite, out=out, **settings).run(agent)


def outcomes_of(run):
    """Every counted outcome of a run, in plan order."""
    groups = []
    run_blocking(read_report(run, [groups.append]))
    return [outcome for group in groups for outcome in group.replays if outcome]


def stored_text(run):
    """All that a run's folder holds, with packs decompressed."""
    import zstandard

    return b"".join(
        zstandard.decompress(path.read_bytes()) if path.suffix == ".zst" else path.read_bytes()
        for path in Path(run).rglob("*")
        if path.is_file()
    ).decode("latin-1")


def snapshot(folder):
    return {path: path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}


def side_by_side_of(run, case_id):
    """What `dfah inspect --case` gives, and each of its sides as (part, tool or text)."""
    done = CliRunner().invoke(cli, ["inspect", str(run), "--case", case_id, "--json"])
    pair = json.loads(done.stdout)["side_by_side"]
    sides = ([row[side] for row in pair["rows"] if row[side]] for side in ("left", "right"))
    return pair, *(
        [(each["part"], each["tool"] or each["text"]) for each in side] for side in sides
    )
