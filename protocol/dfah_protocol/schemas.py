"""JSON Schema checks for tool arguments."""

from collections.abc import Callable, Iterator
from typing import Any

import jsonschema_rs

from dfah_protocol.patterns import for_validator

ArgumentCheck = Callable[[Any], str | None]
_HOLD_VALUES = ("const", "enum", "default", "examples")
_HOLD_NAMES = ("properties", "patternProperties", "dependentSchemas", "$defs", "definitions")


def _members(node: Any) -> Iterator[tuple[str, Any]]:
    if isinstance(node, dict):
        for key, member in node.items():
            yield key, member
            yield from _members(member)
    elif isinstance(node, list):
        for item in node:
            yield from _members(item)


def _with_patterns(node: Any, holds_names: bool = False) -> Any:
    """A copy with each pattern as the validator needs it. The schema that is hashed stays."""
    if isinstance(node, list):
        return [_with_patterns(item) for item in node]
    if not isinstance(node, dict):
        return node
    if holds_names:
        return {name: _with_patterns(member) for name, member in node.items()}
    copy = {}
    for key, member in node.items():
        if key == "pattern" and isinstance(member, str):
            member = for_validator(member)
        elif key == "patternProperties" and isinstance(member, dict):
            member = {for_validator(pattern): each for pattern, each in member.items()}
        copy[key] = member if key in _HOLD_VALUES else _with_patterns(member, key in _HOLD_NAMES)
    return copy


def _describe(keyword_path: Any, argument_path: Any) -> str:
    # The validator's own messages quote the value, which must stay out of logs.
    where = ".".join(map(str, argument_path)) or "the arguments"
    return f"{where} broke the schema's rule {'/'.join(map(str, keyword_path))}"


def compile_schema(schema: dict[str, Any]) -> ArgumentCheck:
    """Return a check that gives None for good arguments, or says what is wrong with them."""
    if schema.get("type") != "object":
        raise ValueError('input_schema needs "type": "object"')
    for key, member in _members(schema):
        if key in ("$ref", "$dynamicRef") and isinstance(member, str) and member[:1] != "#":
            raise ValueError(f"input_schema may refer only to itself (#...), not to {member!r}")
    try:
        validator = jsonschema_rs.Draft202012Validator(
            _with_patterns(schema), retriever=_refuse_to_fetch
        )
    except (ValueError, jsonschema_rs.ReferencingError) as error:
        reason = str(error).splitlines()[0]
        raise ValueError(f"input_schema is not JSON Schema 2020-12: {reason}") from None

    def check(arguments: Any) -> str | None:
        if validator.is_valid(arguments):
            return None
        error = next(validator.iter_errors(arguments))
        return _describe(error.schema_path, error.instance_path)

    return check


def _refuse_to_fetch(uri: str) -> Any:
    raise ValueError(f"it refers to {uri}, and nothing is fetched")
