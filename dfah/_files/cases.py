"""Reads a suite file, and the CSV, TSV, JSON or JSONL file that its `cases:` may name."""

import re
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

from dfah._files.documents import Document, described
from dfah._files.json_values import parse_json
from dfah._files.shapes import ShapeError, Where, fit
from dfah._files.tables import read_table
from dfah._files.text import FileError, normal_name, read_text, shown
from dfah._files.yaml_values import line_of
from dfah_protocol.records.suite import Case, Suite

AnySuite = TypeVar("AnySuite", bound=Suite)
# A case's fields, and a way to find its line, which can be slow.
_Entry = tuple[Any, Callable[[Where], int | None]]

_LABELS = ("case_id", "artifact_case_id", "task", "schema_version")
# The right answers go into a case's metadata, since in its input the model would see them.
_EXPECTATIONS = ("expected", "expected_tools", "answer_type")
_ABOUT_EXPECTED = ("tolerance", "relative_tolerance")
_ROUNDED_ID = re.compile(r"\d([.,]\d+)?E\+\d\d")
_TOTAL = re.compile(r"(grand |sub)?totals?:?", re.IGNORECASE)
_OBJECT_LINES = re.compile(r"\s*+\{[^\n]*\}[ \t]*\n\s*+\{")
_JSON_START = re.compile(r'\{\s*["“”\']|\[\s*[{"]')


def read_suite(path: Path, shape: type[AnySuite]) -> AnySuite:
    document = Document.read(path)
    fields = document.value if isinstance(document.value, dict) else {}
    key = next((key for key in fields if normal_name(key) == "cases"), "cases")
    listed = fields.get(key)
    if isinstance(listed, str):
        source = path.parent / listed.strip().replace("\\", "/")
        entries = _READERS.get(source.suffix.lower())
        if entries is None:
            kinds = ".csv, .tsv, .json or .jsonl"
            raise document.error((key,), f"list the cases, or name a {kinds} file")
        if not source.exists():
            raise document.error((key,), f"there is no file {source}")
        cases = _cases(source, entries(source), spread=True)
    elif isinstance(listed, list):
        cases = _cases(path, _listed(document, listed, key), spread=False)
    else:
        return document.fit(shape)
    return replace(document, value=fields | {key: cases}).fit(shape)


def _cases(path: Path, entries: Iterator[_Entry], *, spread: bool) -> list[Case]:
    cases: list[Case] = []
    first_use: dict[str, Callable[[Where], int | None]] = {}
    for fields, line in entries:
        try:
            case = fit(_gathered(fields) if spread else fields, Case)
        except ShapeError as mismatch:
            cause = described(mismatch.where, mismatch.cause)
            raise FileError(path, line(mismatch.where), cause) from None
        if (first := first_use.setdefault(case.effective_case_id, line)) is not line:
            cause = f"the case id {shown(case.effective_case_id)} is on line {first(())} too"
            raise FileError(path, line(()), f"{cause}; each must be unique")
        cases.append(case)
    if not cases:
        raise FileError(path, None, "there are no cases in it")
    return cases


def _gathered(row: Any) -> Any:
    """A row's fields as a case: whatever is not about the case itself is its input."""
    if not isinstance(row, dict):
        return row
    names = set(map(normal_name, row))
    answers = _EXPECTATIONS + _ABOUT_EXPECTED if "expected" in names else _EXPECTATIONS
    own = (*_LABELS, "input", "metadata") if "input" in names else _LABELS
    fields: dict[str, Any] = {}
    expected, others = {}, {}
    for key, value in row.items():
        name = normal_name(key)
        if name not in own and name not in answers:
            others[key] = value
        elif name == "input" or value not in ("", None):
            if name in own:
                fields[key] = value
            else:
                expected[name] = value
    if others and "input" in names:
        raise ShapeError(
            f"there is both `input` and {shown(min(others))}, so it is unclear what the agent "
            "gets; remove one, or rename `input`"
        )
    if expected and isinstance(metadata := fields.get("metadata", {}), dict):
        fields["metadata"] = metadata | expected
    return fields | {"input": others} if others else fields


def _line_within(document: Document, start: Where, where: Where) -> int | None:
    return line_of(document.text, start + where)


def _listed(document: Document, cases: list[Any], *key: str) -> Iterator[_Entry]:
    for position, fields in enumerate(cases):
        yield fields, partial(_line_within, document, (*key, position))


def _on_line(line: int, where: Where) -> int:
    return line


def _json_entries(path: Path) -> Iterator[_Entry]:
    """A list, or one case a line. Files are often named for the other, so the text decides."""
    text = read_text(path)
    is_named_lines = path.suffix.lower() != ".json"
    if _OBJECT_LINES.match(text) or (is_named_lines and not text.lstrip().startswith("[")):
        return _json_lines(path, text)
    document = Document(path, text, parse_json(path, text) if text.strip() else [])
    if isinstance(document.value, list):
        return _listed(document, document.value)
    if isinstance(document.value, dict) and isinstance(document.value.get("cases"), list):
        return _listed(document, document.value["cases"], "cases")
    raise FileError(path, 1, "expected a list of cases")


def _json_lines(path: Path, text: str) -> Iterator[_Entry]:
    for line, row in enumerate(text.split("\n"), 1):
        row = row.lstrip("\ufeff").strip().removesuffix(",")
        if row and not row.startswith(("#", "//")):
            yield parse_json(path, row, line), partial(_on_line, line)


def _table_entries(path: Path) -> Iterator[_Entry]:
    for line, cells in read_table(path, ["case_id"]):
        if doubt := _doubt_about(cells):
            raise FileError(path, line, doubt)
        fields: dict[str, Any] = dict(cells)
        for name in ("input", "metadata") if "input" in cells else ():
            fields[name] = _structured(path, line, name, cells.get(name, ""))
        yield fields, partial(_on_line, line)


def _doubt_about(cells: dict[str, str]) -> str | None:
    """Why a row may not be the case that it would be read as. Each case costs money to run."""
    case_id = cells["case_id"]
    if not case_id:
        return "case_id is empty; fill it in, or remove the row"
    if _ROUNDED_ID.fullmatch(case_id):
        return f"a spreadsheet has rounded the id {case_id}; format that column as text"
    if _TOTAL.fullmatch(case_id) and not all(cells.values()):
        return "this looks like a row of totals; remove it, or give the case another id"
    if not any(cell for name, cell in cells.items() if name not in _LABELS + _EXPECTATIONS):
        return f"the case {shown(case_id)} has no input; fill it in, or remove the row"
    return None


def _structured(path: Path, line: int, column: str, cell: str) -> Any:
    """A JSON object or list if the cell holds one, and otherwise its text."""
    if not cell.startswith(("{", "[")):
        return cell or None
    try:
        return parse_json(path, cell)
    except FileError as error:
        if _JSON_START.match(cell) or cell.startswith("[[["):
            raise FileError(path, line, f"{column}: {error.args[2]}") from None
        return cell


_READERS = {
    ".csv": _table_entries,
    ".tsv": _table_entries,
    ".tab": _table_entries,
    ".txt": _table_entries,
    ".json": _json_entries,
    ".jsonl": _json_entries,
    ".ndjson": _json_entries,
}
