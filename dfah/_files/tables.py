"""Reads CSV and TSV as spreadsheets save them. Every cell stays text."""

import csv
import re
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from functools import partial
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from dfah._files.headers import MAX_ROWS_ABOVE_HEADER, SEPARATORS, guess_header
from dfah._files.text import MAX_FILE_BYTES, FileError, normal_name, read_text, shown

_LINE = re.compile(r"[^\n]*\n|[^\n]+")
# How a spreadsheet is told to keep leading zeros.
_TEXT_FORMULA = re.compile(r'="([^"]*)"')


class Row(NamedTuple):
    line: int
    cells: dict[str, str]


class _Header(NamedTuple):
    line: int
    separator: str
    names: list[str]


class _NoHeader(FileError):
    pass


def read_table(
    path: Path, required: Sequence[str], *, otherwise: Sequence[str] = ()
) -> Iterator[Row]:
    """The rows below the first one that names the required columns, or `otherwise` those.

    Column names are made lower case with underscores, cells are stripped, and empty rows skipped.
    """
    text = _table_text(path)
    try:
        return _rows(path, text, _find_header(path, text, required), required)
    except _NoHeader:
        if otherwise:
            with suppress(_NoHeader):
                return _rows(path, text, _find_header(path, text, otherwise), otherwise)
        raise


def read_any_table(path: Path, usual: str, likely: Collection[str]) -> Iterator[Row]:
    """As `read_table` with the column `usual`. Without it, the header is told by its shape."""
    text = _table_text(path)
    try:
        return _rows(path, text, _find_header(path, text, [usual]), [usual])
    except _NoHeader:
        line, separator = guess_header(path, partial(_lines, text), likely)
    _, cells = next(_records(path, text, separator, after=line - 1))
    names = [_column_name(cell, ()) for cell in cells]
    return _rows(path, text, _Header(line, separator, names), [next(filter(None, names))])


def _table_text(path: Path) -> str:
    # The limit is global, and its default of 128 KiB is less than a long prompt.
    csv.field_size_limit(max(csv.field_size_limit(), MAX_FILE_BYTES))
    return read_text(path)


def _rows(path: Path, text: str, header: _Header, required: Sequence[str]) -> Iterator[Row]:
    names = header.names
    for name, count in Counter(filter(None, names)).items():
        if count > 1:
            raise FileError(path, header.line, f"two columns are named {shown(name)}; rename one")
    for line, cells in _records(path, text, header.separator, after=header.line - 1):
        if not any(cells) or _is_header(cells, names, required) or _is_comment(cells, names):
            continue
        _check_width(path, line, cells, header)
        yield Row(line, {name: cell for name, cell in zip(names, cells, strict=False) if name})


def _lines(text: str) -> Iterator[str]:
    return (found[0] for found in _LINE.finditer(text))


def _cell(text: str) -> str:
    text = text.strip()
    formula = text.startswith('="') and _TEXT_FORMULA.fullmatch(text)
    return formula[1] if formula else text


def _records(path: Path, text: str, separator: str, after: int) -> Iterator[tuple[int, list[str]]]:
    lines, line = islice(_lines(text), after, None), after + 1
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=True)
    try:
        for cells in reader:
            yield line, list(map(_cell, cells))
            line = after + reader.line_num + 1
    except csv.Error:
        cause = 'a quoted cell does not end at a separator; write a quote inside it as ""'
        raise FileError(path, line, cause) from None


def _column_name(cell: str, required: Sequence[str]) -> str:
    name = normal_name(cell.lstrip("#")) if len(cell) < 1000 else cell
    return next((each for each in required if each.replace("_", "") == name), name)


def _find_header(path: Path, text: str, required: Sequence[str]) -> _Header:
    nearest = _Header(0, ",", [])
    filled = ((line, row) for line, row in enumerate(_lines(text), 1) if row.strip())
    for line, row in islice(filled, MAX_ROWS_ABOVE_HEADER + 1):
        for separator in SEPARATORS:
            cells = next(csv.reader([row], delimiter=separator, skipinitialspace=True))
            header = _Header(line, separator, [_column_name(each, required) for each in cells])
            if len(cells) > 1 and set(required) <= set(header.names):
                # A name may be wrapped over lines, so the header is read again as a whole.
                _, cells = next(_records(path, text, separator, after=line - 1))
                return header._replace(names=[_column_name(each, required) for each in cells])
            if not nearest.names or sum(map(bool, nearest.names)) < 2 <= sum(map(bool, cells)):
                nearest = header
    if not nearest.names:
        raise FileError(path, None, "the file is empty")
    found = ", ".join(map(shown, nearest.names[:8]))
    wanted = ", ".join(required) if len(required) > 1 else f"{required[0]} and another"
    cause = f"no header row has the columns {wanted}; this row has {found}"
    raise _NoHeader(path, nearest.line, cause)


def _is_header(cells: list[str], names: list[str], required: Sequence[str]) -> bool:
    """Files that were joined repeat their header."""
    position = names.index(required[0])
    if len(cells) != len(names) or _column_name(cells[position], required) != required[0]:
        return False
    return [_column_name(cell, required) for cell in cells] == names


def _is_comment(cells: list[str], names: list[str]) -> bool:
    return len(cells) == 1 and cells[0].startswith("# ")


def _check_width(path: Path, line: int, cells: list[str], header: _Header) -> None:
    names = header.names
    if any(names[len(cells) :]) or any(cells[len(names) :]):
        remedy = "add the missing cells, or remove the row"
        if len(cells) > len(names):
            remedy = f"put quotes around a cell that holds {header.separator!r}"
        cause = f"the header has {len(names)} cells and this row has {len(cells)}; {remedy}"
        raise FileError(path, line, cause)
    if "" in names:
        for column, (name, cell) in enumerate(zip(names, cells, strict=False), 1):
            # Data frames are saved with their row numbers in a first column that has no name.
            if cell and not name and not (column == 1 and cell.isdigit()):
                raise FileError(path, line, f"column {column} has a value but no name; name it")
