"""JSON Schema checks for tool arguments."""

from collections.abc import Callable, Iterator
from typing import Any

import jsonschema_rs

# jsonschema-rs is a hundred times faster, but reads these keywords unlike the reference validator.
_DISPUTED_KEYWORDS = frozenset({"multipleOf", "pattern", "patternProperties"})

ArgumentCheck = Callable[[Any], str | None]


def _members(node: Any) -> Iterator[tuple[str, Any]]:
    if isinstance(node, dict):
        for key, member in node.items():
            yield key, member
            yield from _members(member)
    elif isinstance(node, list):
        for item in node:
            yield from _members(item)


def _describe(keyword_path: Any, argument_path: Any) -> str:
    # The validators' own messages quote the value, which must stay out of logs.
    where = ".".join(map(str, argument_path)) or "the arguments"
    return f"{where} broke the schema's rule {'/'.join(map(str, keyword_path))}"


def compile_schema(schema: dict[str, Any]) -> ArgumentCheck:
    """Return a check that gives None for good arguments, or says what is wrong with them."""
    if schema.get("type") != "object":
        raise ValueError('input_schema needs "type": "object"')
    for key, member in _members(schema):
        if key in ("$ref", "$dynamicRef") and isinstance(member, str) and member[:1] != "#":
            raise ValueError(f"input_schema may refer only to itself (#...), not to {member!r}")
    if any(key in _DISPUTED_KEYWORDS for key, _ in _members(schema)):
        return _reference_check(schema)
    try:
        validator = jsonschema_rs.Draft202012Validator(schema, retriever=_refuse_to_fetch)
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


def _reference_check(schema: dict[str, Any]) -> ArgumentCheck:
    import jsonschema  # Slow to import, and most schemas do not need it.
    import referencing

    try:
        jsonschema.Draft202012Validator.check_schema(schema)
    except jsonschema.SchemaError as error:
        raise ValueError(f"input_schema is not JSON Schema 2020-12: {error.message}") from None
    validator = jsonschema.Draft202012Validator(schema, registry=referencing.Registry())

    def check(arguments: Any) -> str | None:
        error = next(validator.iter_errors(arguments), None)
        return None if error is None else _describe(error.schema_path, error.path)

    return check
