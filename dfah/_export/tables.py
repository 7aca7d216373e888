"""Gives a run's rows to Python, or writes them as CSV or JSON lines, a block at a time."""

import codecs
import csv
import re
from collections.abc import Callable, Iterator, Mapping
from tempfile import TemporaryFile
from typing import IO

import msgspec

from dfah._export.rows import TABLES, Cell, Row, Table
from dfah._loops import run_blocking
from dfah_coordinator.evidence.reading import Reading
from dfah_coordinator.measures.groups import Group

# Some locales split cells at semicolons, and some programs obey the full-width signs.
_FORMULA_START = re.compile(r"(?:^|(?<=[;\t\r\n]))(?=[\s\"]*[=+\-@＝＋－＠])|^(?=[\t\r])")
_RowWriter = Callable[[Row], object]


def as_text_cell(text: str) -> str:
    """So that text stays text in a spreadsheet."""
    return _FORMULA_START.sub("'", text)


def _shown(cell: Cell, decimals: int | None) -> Cell:
    if isinstance(cell, str):
        return as_text_cell(cell)
    if isinstance(cell, bool):
        return "true" if cell else "false"
    if isinstance(cell, float) and decimals is not None:
        return f"{cell:.{decimals}f}".rstrip("0").rstrip(".")
    return cell


def _csv_writer(file: IO[bytes], table: Table, reading: Reading) -> _RowWriter:
    # Excel reads UTF-8 only after this mark. Other readers trip on it, so ASCII goes without.
    if not all(map(str.isascii, (*reading.plan.case_ids, *reading.plan.tasks))):
        file.write(codecs.BOM_UTF8)
    rows = csv.writer(codecs.getwriter("utf-8")(file))
    rows.writerow(table.columns)
    return lambda row: rows.writerow([_shown(cell, table.decimals) for cell in row])


def _json_writer(file: IO[bytes], table: Table, _reading: Reading) -> _RowWriter:
    def write(row: Row) -> None:
        line = msgspec.json.encode(dict(zip(table.columns, row, strict=True)))
        if not line.isascii():  # Some readers of JSON lines also break a line at these.
            for odd in "\x85\u2028\u2029":
                line = line.replace(odd.encode(), b"\\u%04x" % ord(odd))
        file.write(line + b"\n")

    return write


_WRITERS = {"csv": _csv_writer, "jsonl": _json_writer}


async def write_tables(
    reading: Reading, files: Mapping[str, IO[bytes]], form: str
) -> dict[str, int]:
    """Write each named table to its file, and count the rows."""
    tables = {name: TABLES[name](reading) for name in files}
    writers = {name: _WRITERS[form](files[name], tables[name], reading) for name in files}
    counts = dict.fromkeys(files, 0)

    def write(group: Group) -> None:
        for name, table in tables.items():
            for row in table.rows_of(group):
                writers[name](row)
                counts[name] += 1

    await reading.observe([write])
    return counts


def iterate_rows(reading: Reading, name: str) -> Iterator[dict[str, Cell]]:
    """A walk cannot be paused, so its rows wait in a temporary file, and not in memory."""
    with TemporaryFile() as file:
        run_blocking(write_tables(reading, {name: file}, "jsonl"))
        file.seek(0)
        yield from map(msgspec.json.decode, file)
