"""Turns a row of a data set into a case's fields, by its columns' names and a suite's `columns`."""

import json
import re
from collections.abc import Collection, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from dfah._files.answer_columns import is_answer_name
from dfah._files.shapes import ShapeError, fit
from dfah._files.text import normal_name, shown, suggestion
from dfah_protocol.scores import (
    ANSWER_TYPE,
    EXPECTED,
    EXPECTED_TOOLS,
    RELATIVE_TOLERANCE,
    TOLERANCE,
)

LABELS = ("case_id", "artifact_case_id", "task", "schema_version")
# The right answers go into a case's metadata, since in its input the model would see them.
EXPECTATIONS = (EXPECTED, EXPECTED_TOOLS, ANSWER_TYPE)
_ABOUT_EXPECTED = (TOLERANCE, RELATIVE_TOLERANCE)
# What the agent is given.
_CONTENT = ("input", "turns", "history")
_FIELDS = (*_CONTENT, *EXPECTATIONS, *_ABOUT_EXPECTED, *LABELS[:3], "metadata")
_TAKE_LISTS = ("input", "metadata")
# GSM8K and its descendants put the answer below the working.
_AFTER_WORKING = re.compile(r"\n#### (.+)\s*\Z")
_ABSENT: Any = object()

Row = dict[str, Any]
# For a field of a case: the column that holds it, several columns, or None for no column.
Columns = Mapping[str, str | list[str] | None]


def read_columns(value: Any) -> Columns:
    """A suite's `columns`, checked."""
    columns: dict[str, str | list[str] | None] = {}
    for key, names in fit(value, dict[str, Any]).items():
        name = "case_id" if normal_name(key) == "id" else normal_name(key)
        if name not in _FIELDS:
            hint = f"the field of a case comes first, then its column; {suggestion(key, _FIELDS)}"
            raise ShapeError(f"unknown key; {hint}", key)
        if isinstance(names, dict) or (isinstance(names, list) and name not in _TAKE_LISTS):
            raise ShapeError("name one column", key)
        if name in _CONTENT and not names:
            raise ShapeError("name a column", key)
        if isinstance(names, list):
            columns[name] = list(map(str, names))
        else:
            columns[name] = None if names is None else str(names)
    for truth in _listed(columns.get(EXPECTED)):
        if normal_name(truth) in map(normal_name, _listed(columns.get("input"))):
            raise ShapeError(f"{shown(truth)} is both input and expected, which gives it away")
    return columns


def _listed(names: str | list[str] | None) -> list[str]:
    return [names] if isinstance(names, str) else names or []


def named_columns(columns: Columns) -> list[str]:
    return [name for names in columns.values() for name in _listed(names)]


@dataclass
class Layout:
    """How the rows of one file become cases."""

    columns: Columns
    # The names in any of the file's rows, in their normal form.
    names: Collection[str]
    is_table: bool = False
    # Columns that the agent does not get, although the suite did not say what it gets.
    set_aside: dict[str, None] = field(default_factory=dict)

    def __post_init__(self) -> None:
        for name in named_columns(self.columns):
            if not {normal_name(name), normal_name(name.split(".")[0])} & set(self.names):
                hint = suggestion(name, sorted(self.names)[:20])
                raise ShapeError(f"`columns` names {shown(name)}, which is no column; {hint}")

    @cached_property
    def is_ours(self) -> bool:
        """Whether the file was written for dfah, so that a stray column is a mistake."""
        has_target = "input" in self.names and "target" in self.names
        return "case_id" in self.names and not self.columns and not has_target

    @cached_property
    def has_only_turns(self) -> bool:
        """Whether no other column could be a part of the input."""
        return "turns" in self.names and set(self.names) <= {*_FIELDS, *LABELS}

    @cached_property
    def id_column(self) -> str | None:
        if "case_id" in self.columns:
            return next(iter(_listed(self.columns["case_id"])), None)
        taken = set(map(normal_name, named_columns(self.columns)))
        return next((n for n in ("case_id", "id") if n in self.names and n not in taken), None)

    def fields_of(self, row: Any) -> Any:
        """Whatever is not about the case itself is its input, unless a column holds that."""
        if not isinstance(row, dict):
            return row
        fields, others = _sorted_out(row) if self.is_ours else self._mapped(row)
        if not others or not ("input" in fields or "turns" in fields):
            return fields | {"input": others} if others else fields
        if self.is_ours:
            raise ShapeError(
                f"there is both `input` and {shown(min(others))}, so it is unclear what the agent "
                "gets; remove one, or say so in the suite's `columns`"
            )
        if not {"input", "turns"} & self.columns.keys():
            self.set_aside.update(dict.fromkeys(others))
        kept = {
            normal_name(key): value
            for key, value in others.items()
            if value not in ("", None) and not is_answer_name(key)
        }
        return fields | {"metadata": kept | fields.get("metadata", {})}

    def _mapped(self, row: Row) -> tuple[Row, Row]:
        """As `_sorted_out`, for a file that was not written for dfah."""
        columns = {"case_id": self.id_column, **self._implied(row), **self.columns}
        # The truth is taken out first, since it may lie inside the column that is the input.
        truth = _listed(columns.get(EXPECTED)) + _listed(columns.get(EXPECTED_TOOLS))
        rest = _without(row, truth)
        own = {
            name: self._value(row if name in EXPECTATIONS else rest, name, names)
            for name, names in columns.items()
            if names is not None
        }
        others = _without(rest, named_columns(columns))
        has_expected = EXPECTED in own or EXPECTED in self.names
        taken = (*columns, "metadata", *(() if has_expected else _ABOUT_EXPECTED))
        for key in list(others):
            name = normal_name(key)
            if name == "metadata" and ("input" in own or "turns" in own):
                if isinstance(given := self._parsed(others[key]), dict):
                    own[name] = given | own.get(name, {})
                    del others[key]
            elif name in _FIELDS and name not in (*taken, *_CONTENT):
                own[name] = others.pop(key)
        metadata = own.pop("metadata", None)
        fields, rest = _sorted_out({name: v for name, v in own.items() if v is not _ABSENT})
        if "turns" in rest:
            raise ShapeError(f"expected a list of messages, not {shown(rest['turns'])}", "turns")
        if metadata:
            fields["metadata"] = metadata | fields.get("metadata", {})
        return fields, others

    def _implied(self, row: Row) -> Columns:
        """The columns that mean the same in every data set."""
        free = set(map(normal_name, row)) - set(map(normal_name, named_columns(self.columns)))
        implied = {"input": "input"} if "input" in free else {}
        for name in _CONTENT[1:]:
            is_wanted = name == "history" or not (implied or "input" in self.columns)
            has_message = name == "turns" or implied or {"input", "turns"} & self.columns.keys()
            if name in free and is_wanted and has_message and _is_list(_at(row, name)):
                implied[name] = name
        if (implied or "input" in self.columns) and "target" in free and EXPECTED not in free:
            implied[EXPECTED] = "target"
        return implied

    def _value(self, row: Row, name: str, names: str | list[str]) -> Any:
        if isinstance(names, list) or name == "metadata":
            found = {_last_step(row, each): _at(row, each) for each in _listed(names)}
            if len(found) < len(_listed(names)):
                raise ShapeError(f"two columns of {name} would have the same name")
            return {key: value for key, value in found.items() if value is not _ABSENT}
        value = _at(row, names)
        if value is _ABSENT and name in ("case_id", *_CONTENT):
            raise ShapeError(f"the key {shown(names)} is missing")
        if name == EXPECTED and isinstance(value, str) and (last := _AFTER_WORKING.search(value)):
            return last[1]
        if name == EXPECTED and isinstance(value, list) and len(value) < 2:
            return value[0] if value else None
        return self._parsed(value) if name in _CONTENT else value

    def _parsed(self, value: Any) -> Any:
        return _opened(value) if self.is_table else value


def _sorted_out(row: Row) -> tuple[Row, Row]:
    """The fields of a case that a row has under their own names, and the rest of the row."""
    names = set(map(normal_name, row))
    answers = EXPECTATIONS + _ABOUT_EXPECTED if EXPECTED in names else EXPECTATIONS
    own: tuple[str, ...] = (*LABELS, *_CONTENT, "metadata")
    is_played = any(normal_name(key) == "turns" and _is_list(row[key]) for key in row)
    # Beside other columns and no `input`, a list of turns is a part of the input, as they are.
    if "input" not in names and not (is_played and names <= {*own, *answers}):
        own = LABELS
    fields: Row = {}
    expected, others = {}, {}
    for key, value in row.items():
        name = normal_name(key)
        if name not in own and name not in answers:
            others[key] = value
        elif (name == "input" and not is_played) or value not in ("", None):
            if name in _CONTENT:
                fields[name] = value if name == "input" else _opened(value)
            elif name in own:
                fields[key] = value
            else:
                expected[name] = value
    if expected and isinstance(metadata := fields.get("metadata", {}), dict):
        fields["metadata"] = metadata | expected
    return fields, others


def _is_list(value: Any) -> bool:
    return isinstance(_opened(value), list)


def _opened(value: Any) -> Any:
    """The JSON object or list in a cell, if it holds one."""
    if isinstance(value, str) and value.startswith(("{", "[")):
        with suppress(ValueError, RecursionError):
            return json.loads(value)
    return value


def _key(row: Row, name: str) -> str | None:
    if name in row:
        return name
    return next((key for key in row if normal_name(key) == normal_name(name)), None)


def _last_step(row: Row, name: str) -> str:
    return _key(row, name) or name.rpartition(".")[2]


def _at(row: Any, name: str) -> Any:
    """A column's value. `a.b` is the key b in the column a, unless a column has that name."""
    if not isinstance(row, dict):
        return _ABSENT
    if (key := _key(row, name)) is not None:
        return row[key]
    first, dot, rest = name.partition(".")
    return _at(_opened(_at(row, first)), rest) if dot else _ABSENT


def _without(row: Row, names: list[str]) -> Row:
    row = dict(row)
    for name in names:
        first, _, rest = name.partition(".")
        if (key := _key(row, name)) is not None:
            del row[key]
        elif (key := _key(row, first)) and isinstance(inner := _opened(row[key]), dict):
            row[key] = _without(inner, [rest])
            if not row[key]:
                del row[key]
    return row
