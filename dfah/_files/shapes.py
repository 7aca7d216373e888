"""Fits parsed values to a msgspec type, and says where and why they do not fit."""

import re
from collections.abc import Callable, Iterable
from functools import cache
from math import isfinite
from typing import Any, TypeVar

import msgspec
from msgspec import inspect as types

from dfah._files.text import MAX_DEPTH, TOO_DEEP, normal_name, shown, suggestion
from dfah._files.yaml_values import Bare
from dfah_protocol.conversations import is_message

Shape = TypeVar("Shape")
Where = tuple[str | int, ...]

_BOOLEANS = {"yes": True, "on": True, "true": True, "no": False, "off": False, "false": False}
_SURROGATE = re.compile("[\ud800-\udfff]")
_TYPE_WORDS = {
    "float": "a number",
    "int": "a whole number",
    "str": "text",
    "bool": "true or false",
    "array": "a list",
    "object": "keys and values",
    "null": "nothing",
}


class ShapeError(Exception):
    """A value is wrong. `where` gains a step at each level that the exception passes."""

    def __init__(self, cause: str, *where: str | int) -> None:
        self.cause = cause
        self.where: Where = where


def fit(value: Any, shape: type[Shape]) -> Shape:
    """The value as an instance of a Struct or a Record."""
    kind: type = shape
    fitted: Shape = _fit(value, _described(kind))
    return fitted


def plain(value: Any, depth: int = 0) -> Any:
    """The value as JSON, where nothing says what type is meant."""
    if type(value) is Bare:
        value = value.value
    kind = type(value)
    if kind is str:
        if not value.isascii() and _SURROGATE.search(value):
            raise ShapeError("the text holds half of a \\u pair; remove or complete it")
    elif kind is float and not isfinite(value):
        raise ShapeError("JSON has no NaN or infinity; write null, or quote it")
    elif kind is dict or kind is list:
        if depth >= MAX_DEPTH:
            raise ShapeError(TOO_DEEP)
        members = {}
        for step, member in value.items() if kind is dict else enumerate(value):
            try:
                members[plain(step)] = plain(member, depth + 1)
            except ShapeError as mismatch:
                mismatch.where = (step, *mismatch.where)
                raise
        return members if kind is dict else list(members.values())
    return value


@cache
def _described(shape: type) -> types.Type:
    return types.type_info(shape)


@cache
def _fields(shape: type) -> dict[str, types.Field]:
    described = _described(shape)
    assert isinstance(described, types.StructType)
    return {field.encode_name: field for field in described.fields}


def _inside(step: str | int, value: Any, expected: types.Type) -> Any:
    try:
        return _fit(value, expected)
    except ShapeError as mismatch:
        mismatch.where = (step, *mismatch.where)
        raise


def _is_null(value: Any) -> bool:
    return value is None or (type(value) is Bare and value.value is None)


def _fit(value: Any, expected: types.Type) -> Any:
    fitter = _FITTERS.get(type(expected))
    return plain(value) if fitter is None else fitter(value, expected)


def _text(value: Any, expected: types.Type) -> Any:
    if type(value) is Bare:
        return value.text
    return str(value) if type(value) is int else plain(value)


def _number(value: Any, expected: types.Type) -> Any:
    if type(value) is Bare and value.text.isdigit():
        return int(value.text)  # YAML would read 010 as eight.
    return value.strip() if type(value) is str else plain(value)


def _boolean(value: Any, expected: types.Type) -> Any:
    return _BOOLEANS.get(value.strip().lower(), value) if type(value) is str else plain(value)


def _choice(value: Any, expected: types.EnumType | types.LiteralType) -> Any:
    choices: Iterable[Any] = (
        [each.value for each in expected.cls]
        if isinstance(expected, types.EnumType)
        else expected.values
    )
    by_text = {str(choice).lower(): choice for choice in choices}
    text = str(value).strip().lower()
    if text not in by_text:
        raise ShapeError(f"{shown(value)} is not allowed; {suggestion(text, by_text)}")
    return by_text[text]


def _union(value: Any, expected: types.UnionType) -> Any:
    if _is_null(value):
        return None
    options = [each for each in expected.types if not isinstance(each, types.NoneType)]
    if len(options) > 1:
        options = [each for each in options if _CONTAINERS.get(type(each)) is type(value)]
    return _fit(value, options[0]) if len(options) == 1 else plain(value)


def _items(value: Any, expected: types.CollectionType) -> Any:
    if type(value) is not list:
        raise ShapeError(f"expected a list, such as [a, b], not {shown(value)}")
    return [_inside(position, item, expected.item_type) for position, item in enumerate(value)]


def _members(value: Any, expected: types.DictType) -> Any:
    if type(value) is not dict:
        raise ShapeError(f"expected keys and values, not {shown(value)}")
    return {key: _inside(key, member, expected.value_type) for key, member in value.items()}


def _struct(value: Any, expected: types.StructType) -> Any:
    if isinstance(value, expected.cls):
        return value
    if type(value) is not dict:
        raise ShapeError(f"expected keys and values, not {shown(value)}")
    fields = _fields(expected.cls)
    given: dict[str, Any] = {}
    written: dict[str, str] = {}
    for key, member in value.items():
        name = key if key in fields else normal_name(key)
        if name not in fields:
            known = (each for each in fields if each != "schema_version")
            raise ShapeError(f"unknown key; {suggestion(key, known)}", key)
        if written.setdefault(name, key) != key:
            raise ShapeError(f"it repeats {written[name]!r}; keep one", key)
        if fields[name].required or not _is_null(member) or _takes_null(fields[name].type):
            given[name] = _inside(key, member, fields[name].type)
    try:
        return msgspec.convert(given, expected.cls, strict=False)
    except ValueError as error:
        raise _explained(str(error), given, written) from None


def _takes_null(expected: types.Type) -> bool:
    return _title(expected) == "JSON value" or (
        isinstance(expected, types.UnionType) and expected.includes_none
    )


def _title(expected: types.Type) -> str | None:
    schema = expected.extra_json_schema if isinstance(expected, types.Metadata) else None
    return schema.get("title") if schema else None


def _annotated(value: Any, expected: types.Metadata) -> Any:
    return plain(_spoken(value)) if _title(expected) == "message" else _fit(value, expected.type)


def _spoken(message: Any) -> Any:
    """What people say is text, although YAML reads `yes` as true and `007` as seven."""
    if type(message) is not dict:
        return _as_written(message)
    if not is_message(map(str, map(plain, message))):
        return message
    return {
        key: list(map(_as_written, part)) if type(part) is list else _as_written(part)
        for key, part in message.items()
    }


def _as_written(value: Any) -> Any:
    return value.text if type(value) is Bare and value.value is not None else value


def _explained(message: str, given: dict[str, Any], written: dict[str, str]) -> ShapeError:
    if missing := re.fullmatch(r"Object missing required field `(.+)`", message):
        return ShapeError(f"the key {missing[1]!r} is missing")
    problem, _, location = message.partition(" - at `$.")
    problem = re.sub(r"`([a-z |]+)`", _in_words, problem)
    problem = problem[:1].lower() + problem[1:]
    # A record's own check has no location, but starts with the field that it is about.
    name = re.split(r"\W", location or problem)[0]
    if name not in written:
        return ShapeError(problem, *[key for key in written.values() if key == f"{name}s"])
    if not location:
        return ShapeError(problem.removeprefix(name).lstrip(": "), written[name])
    return ShapeError(f"it cannot be {shown(given.get(name))}: {problem}", written[name])


def _in_words(found: re.Match[str]) -> str:
    names = found[1].removesuffix(" | null").split(" | ")
    return " or ".join(_TYPE_WORDS.get(name, name) for name in names)


_CONTAINERS: dict[type, type] = {
    types.StructType: dict,
    types.DictType: dict,
    types.ListType: list,
    types.VarTupleType: list,
}
_FITTERS: dict[type, Callable[[Any, Any], Any]] = {
    types.Metadata: _annotated,
    types.StrType: _text,
    types.IntType: _number,
    types.FloatType: _number,
    types.BoolType: _boolean,
    types.EnumType: _choice,
    types.LiteralType: _choice,
    types.UnionType: _union,
    types.ListType: _items,
    types.VarTupleType: _items,
    types.DictType: _members,
    types.StructType: _struct,
}
