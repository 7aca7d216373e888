"""Reads a suite file, and the CSV, TSV, JSON or JSONL file that its `cases:` may name."""

import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, Literal, TypeVar

from msgspec import Struct

from dfah._files.answer_columns import warn_of_answers
from dfah._files.columns import EXPECTATIONS, LABELS, Columns, Layout, named_columns, read_columns
from dfah._files.content_ids import with_content_ids
from dfah._files.documents import Document, described
from dfah._files.json_values import parse_json
from dfah._files.shapes import ShapeError, Where, fit
from dfah._files.tables import read_any_table
from dfah._files.text import FileError, normal_name, read_text, shown
from dfah._files.yaml_values import line_of
from dfah_protocol.log import log
from dfah_protocol.records.suite import Case, Suite
from dfah_protocol.scores import ANSWER_TYPE

AnySuite = TypeVar("AnySuite", bound=Suite)
# A case's fields, and a way to find its line, which can be slow.
_Entry = tuple[Any, Callable[[Where], int | None]]

_TABLES = (".csv", ".tsv", ".tab", ".txt")
_JSON = (".json", ".jsonl", ".ndjson")
# Where data sets that are one JSON object keep their rows.
_LISTS = ("cases", "examples", "data", "samples", "items", "questions", "instances", "records")
_LONGEST_TASK = 80
_ROUNDED_ID = re.compile(r"\d([.,]\d+)?E\+\d\d")
_TOTAL = re.compile(r"(grand |sub)?totals?:?", re.IGNORECASE)
_OBJECT_LINES = re.compile(r"\s*+\{[^\n]*\}[ \t]*\n\s*+\{")
_JSON_START = re.compile(r'\{\s*["“”\']|\[\s*[{"]')


class _CaseKeys(Struct):
    """The keys of a suite file that say how to read its cases. They are no part of the suite."""

    columns: Any = None
    answer_type: Literal["label", "number", "text", "free_text"] | None = None


def read_suite(path: Path, shape: type[AnySuite]) -> AnySuite:
    if _holds_only_cases(path):
        cause = f"this is a file of cases; write a suite file with `cases: {path.name}`"
        raise FileError(path, None, cause)
    document = Document.read(path)
    fields = dict(document.value) if isinstance(document.value, dict) else {}
    key = next((key for key in fields if normal_name(key) == "cases"), "cases")
    if not isinstance(listed := fields.get(key), (str, list)):
        return document.fit(shape)
    ours = {k: fields.pop(k) for k in [*fields] if normal_name(k) in _CaseKeys.__struct_fields__}
    keys = replace(document, value=ours).fit(_CaseKeys)
    try:
        columns = read_columns(keys.columns or {})
    except ShapeError as mismatch:
        raise document.error(("columns", *mismatch.where), mismatch.cause) from None
    if isinstance(listed, str):
        source = path.parent / listed.strip().replace("\\", "/")
        if _kind(source) not in _TABLES + _JSON:
            kinds = ".csv, .tsv, .json or .jsonl"
            raise document.error((key,), f"list the cases, or name a {kinds} file")
        if not source.exists():
            raise document.error((key,), f"there is no file {source}")
        is_table = _kind(source) in _TABLES
        entries = list(_table_entries(source, columns) if is_table else _json_entries(source))
    else:
        source, is_table, entries = path, False, list(_listed(document, listed, key))
    layout = _layout(source, entries, columns, is_table)
    cases = _cases(source, entries, layout, spread=isinstance(listed, str) or not layout.is_ours)
    if keys.answer_type:
        cases = [_with_answer_type(case, keys.answer_type) for case in cases]
    suite = replace(document, value=fields | {key: cases}).fit(shape)
    _warn_of_layout(source, layout, suite)
    warn_of_answers(source, suite)
    return suite


def _kind(path: Path) -> str:
    return Path(path.name.lower().removesuffix(".gz")).suffix


def _holds_only_cases(path: Path) -> bool:
    if _kind(path) not in (*_TABLES[:3], *_JSON) or "suite_id" in (text := read_text(path)):
        return False
    return _kind(path) != ".json" or bool(_OBJECT_LINES.match(text) or re.match(r"\s*\[", text))


def _layout(path: Path, entries: list[_Entry], columns: Columns, is_table: bool) -> Layout:
    if not entries:
        raise FileError(path, None, "there are no cases in it")
    keys = {key for row, _ in entries if isinstance(row, dict) for key in row}
    try:
        return Layout(columns, set(map(normal_name, keys)), is_table)
    except ShapeError as mismatch:
        raise FileError(path, None, mismatch.cause) from None


def _cases(path: Path, entries: list[_Entry], layout: Layout, *, spread: bool) -> list[Case]:
    cases: list[Case] = []
    for row, line in entries:
        try:
            fields = _from_table(path, row, layout) if layout.is_table else row
            fields = layout.fields_of(fields) if spread else fields
            if isinstance(fields, dict) and not layout.is_ours:
                _require_input(fields)
                fields = fields if layout.id_column else {"case_id": "?"} | fields
            cases.append(fit(fields, Case))
        except ShapeError as mismatch:
            cause = described(mismatch.where, mismatch.cause)
            raise FileError(path, line(mismatch.where), cause) from None
    if not layout.id_column:
        cases = with_content_ids(path, cases)
    first_use: dict[str, Callable[[Where], int | None]] = {}
    for case, (_, line) in zip(cases, entries, strict=True):
        if (first := first_use.setdefault(case.effective_case_id, line)) is not line:
            cause = f"the case id {shown(case.effective_case_id)} is on line {first(())} too"
            other_way = "" if layout.is_ours else ", or set `columns: {case_id: null}`"
            raise FileError(path, line(()), f"{cause}; each must be unique{other_way}")
    return cases


def _require_input(fields: dict[str, Any]) -> None:
    given = fields.get("input")
    values = given.values() if isinstance(given, dict) else [given]
    if all(value in ("", None) for value in values) and not fields.get("turns"):
        raise ShapeError("this row has no input; fill it in, or name its column in `columns`")


def _with_answer_type(case: Case, answer_type: str) -> Case:
    return case.model_copy(update={"metadata": {ANSWER_TYPE: answer_type, **case.metadata}})


def _warn_of_layout(path: Path, layout: Layout, suite: Suite) -> None:
    if layout.set_aside:
        hint = "the agent's input is `input` alone; list others as in `columns: {input: [a, b]}`"
        names = ", ".join(list(layout.set_aside)[:20])
        log.warning("columns_not_in_input", file=str(path), columns=names, hint=hint)
    if (
        any(isinstance(case.input, Mapping) and "turns" in case.input for case in suite.cases[:1])
        and "turns" in layout.names
    ):
        hint = "to play a list of messages as a conversation, set `columns: {turns: turns}`"
        log.warning("turns_read_as_input", file=str(path), hint=hint)
    is_implied = not layout.is_ours and "task" not in layout.columns
    if is_implied and any(len(case.task) > _LONGEST_TASK for case in suite.cases):
        hint = "`task` is a category, which the agent is not asked; set `columns: {input: task}`"
        log.warning("task_looks_like_input", file=str(path), hint=hint)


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
    is_named_lines = _kind(path) != ".json"
    if _OBJECT_LINES.match(text) or (is_named_lines and not text.lstrip().startswith("[")):
        return _json_lines(path, text)
    document = Document(path, text, parse_json(path, text) if text.strip() else [])
    if isinstance(document.value, list):
        return _listed(document, document.value)
    for key in _LISTS if isinstance(document.value, dict) else ():
        rows = document.value.get(key)
        if isinstance(rows, list) and all(isinstance(row, dict) for row in rows[:1]):
            return _listed(document, rows, key)
    raise FileError(path, 1, "expected a list of cases, or one case on each line")


def _json_lines(path: Path, text: str) -> Iterator[_Entry]:
    for line, row in enumerate(text.split("\n"), 1):
        row = row.lstrip("\ufeff").strip().removesuffix(",")
        if row and not row.startswith(("#", "//")):
            yield parse_json(path, row, line), partial(_on_line, line)


def _table_entries(path: Path, columns: Columns) -> Iterator[_Entry]:
    likely = [*LABELS, *EXPECTATIONS, "id", "input", "turns", "question", "prompt", "text"]
    for line, cells in read_any_table(path, "case_id", likely + named_columns(columns)):
        yield cells, partial(_on_line, line)


def _from_table(path: Path, cells: dict[str, str], layout: Layout) -> dict[str, Any]:
    if doubt := _doubt_about(cells, layout.id_column):
        raise ShapeError(doubt)
    fields: dict[str, Any] = dict(cells)
    has_message = "input" in cells or (layout.has_only_turns and cells["turns"].startswith("["))
    for name in ("input", "metadata") if layout.is_ours and has_message else ():
        fields[name] = _structured(path, name, cells.get(name, ""))
    for name in ("turns", "history") if layout.is_ours and has_message else ():
        if name in cells:
            fields[name] = _structured(path, name, cells[name])
    return fields


def _doubt_about(cells: dict[str, str], id_column: str | None) -> str | None:
    """Why a row may not be the case that it would be read as. Each case costs money to run."""
    case_id = cells.get(normal_name(id_column or ""))
    if _TOTAL.fullmatch(case_id or next(iter(cells.values()))) and not all(cells.values()):
        return "this looks like a row of totals; remove it, or give the case another id"
    if case_id is None:
        return None
    if not case_id:
        return f"{id_column} is empty; fill it in, or remove the row"
    if _ROUNDED_ID.fullmatch(case_id):
        return f"a spreadsheet has rounded the id {case_id}; format that column as text"
    about = LABELS + EXPECTATIONS
    if id_column == "case_id" and not any(cells[name] for name in cells if name not in about):
        return f"the case {shown(case_id)} has no input; fill it in, or remove the row"
    return None


def _structured(path: Path, column: str, cell: str) -> Any:
    """A JSON object or list if the cell holds one, and otherwise its text."""
    if not cell.startswith(("{", "[")):
        return cell or None
    try:
        return parse_json(path, cell)
    except FileError as error:
        if _JSON_START.match(cell) or cell.startswith("[[["):
            raise ShapeError(error.args[2], column) from None
        return cell
