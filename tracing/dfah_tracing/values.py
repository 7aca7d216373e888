"""Attribute values, which may be structured, JSON text, plain text or flattened."""

import ast
import warnings
from collections.abc import Mapping
from typing import Any, TypeGuard

import msgspec
from msgspec import UNSET

from dfah_protocol.canonical import to_plain

# OpenInference puts this in place of content that it was told to hide.
HIDDEN = "__REDACTED__"
_NO_TEXT = ("", HIDDEN)
_LONGEST_REPR = 1_000_000
_NOT_OBJECTS = frozenset({str, list, type(None), type(UNSET)})
# OpenInference wraps each list item in a level that says nothing.
_WRAPPERS = frozenset({"message", "message_content", "tool_call"})


class CutShortError(Exception):
    """An attribute that should hold JSON does not, as when a length limit has cut it."""


def first(members: Mapping[str, Any], *keys: str) -> Any:
    """The value of the first key that is present and not hidden, or UNSET."""
    for key in keys:
        if key in members and members[key] != HIDDEN:
            return members[key]
    return UNSET


def first_text(members: Mapping[str, Any], *keys: str) -> str | None:
    for key in keys:
        if key in members and isinstance(value := members[key], str) and value not in _NO_TEXT:
            return value
    return None


def decoded(value: Any) -> Any:
    """The value that JSON text holds. Anything else is returned as it is."""
    if not isinstance(value, str):
        return value
    try:
        return msgspec.json.decode(value)
    except (msgspec.DecodeError, ValueError, RecursionError):
        return value


def whole(value: Any) -> Any:
    """Like `decoded`, for an attribute that holds JSON or plain text. Raises CutShortError."""
    found = decoded(value)
    if isinstance(found, str) and found.startswith(("[", "{")):
        raise CutShortError
    return found


def members(value: Any) -> Mapping[str, Any]:
    """The value as an object, or an empty one."""
    if value is None or value is UNSET:
        return {}
    found = decoded(value) if isinstance(value, str) else value
    return found if type(found) is dict or is_object(found) else {}


def is_object(value: Any) -> TypeGuard[Mapping[str, Any]]:
    """Asking `Mapping` takes several times as long as telling what JSON was decoded to."""
    kind = type(value)
    return kind is dict or (kind not in _NOT_OBJECTS and isinstance(value, Mapping))


def items(value: Any) -> list[Any]:
    return list(value) if isinstance(value, (list, tuple)) else []


def parse_result(text: str) -> Any:
    """A tool's result from its text: JSON, the Python repr of a dict or a list, or just text."""
    value = decoded(text)
    if value is not text or not text.startswith(("{", "[")) or len(text) > _LONGEST_REPR:
        return value
    try:
        with warnings.catch_warnings(action="ignore"):  # They would quote the text.
            return to_plain(ast.literal_eval(text))
    except (ValueError, SyntaxError, TypeError, MemoryError, RecursionError):
        return text


def as_traced(value: Any) -> Any:
    """The one form of a result, whichever way a trace spelled it. UNSET if it has no JSON form."""
    if isinstance(value, str):
        return parse_result(value)
    try:
        return UNSET if value is UNSET else to_plain(value)
    except (ValueError, RecursionError):
        return UNSET


def as_arguments(value: Any) -> Mapping[str, Any] | None:
    """Arguments as an object. None if they are absent or cut short."""
    if value is None or value == "":
        return {}
    parsed = as_traced(value)
    if isinstance(parsed, Mapping):
        return parsed
    if parsed is UNSET or (isinstance(parsed, str) and parsed.startswith("{")):
        return None
    return {"input": value if isinstance(value, str) else parsed}


def unflatten(attributes: Mapping[str, Any], prefix: str) -> list[Any]:
    """The list that attributes such as `prefix.0.tool_calls.1.name` spell out."""
    # Most spans have no such attribute, and one search tells that sooner than a loop.
    if prefix not in "".join(attributes):
        return []
    tree: dict[str, Any] = {}
    for key, value in attributes.items():
        if not key.startswith(prefix):
            continue
        *levels, leaf = key[len(prefix) :].split(".")
        branch = tree
        for level in levels:
            if level not in _WRAPPERS:
                if not isinstance(branch.get(level), dict):
                    branch[level] = {}
                branch = branch[level]
        branch.setdefault(leaf, value)
    return items(_with_lists({key: each for key, each in tree.items() if key.isdecimal()}))


def _with_lists(node: Any) -> Any:
    if not isinstance(node, dict):
        return node
    if node and all(map(str.isdecimal, node)):
        return [_with_lists(node[key]) for key in sorted(node, key=lambda key: (len(key), key))]
    return {key: _with_lists(value) for key, value in node.items()}
