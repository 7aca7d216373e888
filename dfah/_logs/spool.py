"""Sorts episodes into their cases on disk, since a log may be huge and in any order."""

import sqlite3
from collections.abc import Iterator
from itertools import groupby
from operator import itemgetter
from pathlib import Path
from typing import NamedTuple

from dfah._logs.records import LoggedEpisode
from dfah_protocol.formats.pack import Outcome
from dfah_storage.packs import encode_outcome

_SCHEMA = """
PRAGMA journal_mode = OFF;
PRAGMA synchronous = OFF;
CREATE TABLE episodes (
    task TEXT, case_id TEXT, file, place, replay, input_hash, outcome, failed, identity
);
CREATE UNIQUE INDEX copies ON episodes (identity) WHERE identity IS NOT NULL;
"""
# Of two copies the first counts, unless it failed and the other is its retry.
_INSERT = """
INSERT INTO episodes VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)
ON CONFLICT (identity) WHERE identity IS NOT NULL
DO UPDATE SET outcome = excluded.outcome, failed = excluded.failed WHERE failed
"""


class Row(NamedTuple):
    file: int
    place: int | str
    replay: int | None
    input_hash: str | None
    outcome: bytes


class SpooledCase(NamedTuple):
    task: str
    case_id: str
    # In the order in which they were read.
    rows: list[Row]


class Spool:
    def __init__(self, path: Path) -> None:
        self._database = sqlite3.connect(path, check_same_thread=False)
        self._database.executescript(_SCHEMA)

    def close(self) -> None:
        self._database.close()

    def add(self, file: int, place: int | str, episode: LoggedEpisode, outcome: Outcome) -> None:
        where = episode.task, episode.case_id, file, place, episode.replay
        stored = encode_outcome(outcome), outcome.error_kind is not None
        self._database.execute(_INSERT, (*where, episode.input_hash, *stored, episode.identity))

    def expect(self, task: str, case_id: str) -> None:
        """Make it a case, even if no episode of it comes."""
        self._database.execute(
            "INSERT INTO episodes (task, case_id) VALUES (?, ?)", (task, case_id)
        )

    def _index(self) -> None:
        self._database.execute("CREATE INDEX IF NOT EXISTS cases ON episodes (case_id, task)")

    def shares_ids(self) -> bool:
        """Whether some id names a case in more than one task."""
        self._index()
        query = "SELECT 1 FROM episodes GROUP BY case_id HAVING min(task) < max(task) LIMIT 1"
        return self._database.execute(query).fetchone() is not None

    def most_repeats(self) -> tuple[int, int]:
        """The episodes of the case that has most, and of all cases."""
        self._index()
        counts = "SELECT count(file) AS n FROM episodes GROUP BY case_id, task"
        most, total = self._database.execute(f"SELECT max(n), sum(n) FROM ({counts})").fetchone()
        return most or 0, total or 0

    def cases(self) -> Iterator[SpooledCase]:
        self._index()
        rows = self._database.execute(
            "SELECT task, case_id, file, place, replay, input_hash, outcome FROM episodes "
            "ORDER BY case_id, task, rowid"
        )
        for (task, case_id), found in groupby(rows, itemgetter(0, 1)):
            yield SpooledCase(task, case_id, [Row(*r[2:]) for r in found if r[2] is not None])
