"""Finds the header of a table whose columns' names are not known beforehand."""

import csv
import re
from collections.abc import Callable, Collection, Iterator
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from dfah._files.text import FileError, normal_name

MAX_ROWS_ABOVE_HEADER = 100
SEPARATORS = ",;\t|"
_ROWS_COMPARED = 20
_MOST_WORDS = 8
# A number, a date, a sentence or JSON is a value and no name.
_VALUE = re.compile(r"[-+$€£\d.,:/% ]+|.*[?!.].* .*[?!.]|[\[{].*|(\S+ ){3}.*[?!.]", re.DOTALL)


class _Candidate(NamedTuple):
    """The greatest is the header. A title above it is narrower, and fits no row below."""

    has_likely_name: bool
    rows_that_fit: int
    line: int
    separator: str
    cells: list[str]
    below: list[list[str]]


def guess_header(
    path: Path, lines: Callable[[], Iterator[str]], likely: Collection[str]
) -> tuple[int, str]:
    """The header's line and separator."""
    names = set(map(normal_name, likely))
    tables = {separator: _first_rows(lines(), separator) for separator in SEPARATORS}
    found = [_widest(rows, separator, names) for separator, rows in tables.items()]
    best = max(filter(None, found), key=lambda each: each[:2], default=None)
    alone = _single_column(tables[","], names)
    if alone and (best is None or (alone.has_likely_name and not best.has_likely_name)):
        best = alone
    if best is None or not _is_header(best):
        cause = "this row does not look like a header; put the names of the columns above it"
        raise FileError(path, best.line if best else 1, cause)
    return best.line, best.separator


def _first_rows(lines: Iterator[str], separator: str) -> list[tuple[int, list[str]]]:
    reader, line = csv.reader(lines, delimiter=separator, skipinitialspace=True), 1
    rows = []
    for cells in islice(reader, 10 * MAX_ROWS_ABOVE_HEADER):
        is_note = len(cells) == 1 and cells[0].startswith("# ")
        if any(map(str.strip, cells)) and not is_note and not cells[0].startswith("sep="):
            rows.append((line, [cell.strip() for cell in cells]))
        if len(rows) > MAX_ROWS_ABOVE_HEADER + _ROWS_COMPARED:
            break
        line = reader.line_num + 1
    return rows


def _likely(cells: list[str], names: Collection[str]) -> list[bool]:
    return [len(cell) < 200 and normal_name(cell.lstrip("#")) in names for cell in cells]


def _candidate(
    rows: list[tuple[int, list[str]]], at: int, separator: str, names: Collection[str]
) -> _Candidate:
    line, cells = rows[at]
    below = [row for _, row in rows[at + 1 : at + 1 + _ROWS_COMPARED] if len(row) == len(cells)]
    return _Candidate(any(_likely(cells, names)), len(below), line, separator, cells, below)


def _widest(
    rows: list[tuple[int, list[str]]], separator: str, names: Collection[str]
) -> _Candidate | None:
    """The first row that is as full as those below it, if most of those have its width."""
    first = None
    for at, (_, cells) in enumerate(rows[: MAX_ROWS_ABOVE_HEADER + 1]):
        # A data frame's row numbers have no name.
        filled = sum(map(bool, cells[1:])) + bool(cells[0] or all(cells[1:]))
        if filled < 2:
            continue
        each = _candidate(rows, at, separator, names)
        likely = _likely(cells, names)
        if first is None:
            is_full = all(sum(map(bool, row)) <= filled for row in each.below)
            fits = 2 * each.rows_that_fit >= min(len(rows) - at - 1, _ROWS_COMPARED)
            if each.has_likely_name and is_full:
                return each
            first = each if is_full and fits else None
        elif sum(likely) > 1 or (likely[0] and each.line - first.line < 5):
            # A title had the table's width by chance.
            return each
    return first


def _single_column(rows: list[tuple[int, list[str]]], names: Collection[str]) -> _Candidate | None:
    starts = [at for at, (_, cells) in enumerate(rows[:5]) if len(cells) == 1]
    found = [_candidate(rows, at, ",", names) for at in starts]
    return next((each for each in found if each.has_likely_name), found[0] if 0 in starts else None)


def _is_header(row: _Candidate) -> bool:
    if row.has_likely_name:
        return True
    others = [cells for cells in row.below if cells != row.cells]
    return not any(
        _VALUE.fullmatch(cell[:200])
        or len(cell.split()) > _MOST_WORDS
        or any(cells[column] == cell for cells in others)
        for column, cell in enumerate(row.cells)
        if cell
    )
