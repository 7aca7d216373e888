"""Makes tools of plain functions."""

import inspect
import re
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple, get_type_hints

import msgspec

from dfah_protocol.errors import ConfigurationError
from dfah_protocol.records.suite import ToolSpec
from dfah_worker.agents.ready.settings import ToolEntry
from dfah_worker.sources import tool_hash
from dfah_worker.threads import is_async

_TOOL_NAME = re.compile(r"[A-Za-z0-9_-]{1,64}")
_Function = Callable[..., Any]


class Tool(NamedTuple):
    spec: ToolSpec
    function: _Function
    source_hash: str | None


def make_tool(entry: ToolEntry, function: Any) -> Tool:
    """`function` is what the entry names."""
    if not callable(function):
        raise ConfigurationError(f"{entry.function} is not a function")
    name = entry.name or re.split(r"[:.]", entry.function)[-1]
    if not _TOOL_NAME.fullmatch(name):
        raise ConfigurationError(f"the name {name!r} may hold only 64 letters, digits, _ and -")
    schema, called = entry.input_schema, function
    if schema is None:
        schema, called = _typed(function, entry.function)
    described = (inspect.getdoc(function) or "") if entry.description is None else entry.description
    spec = ToolSpec(name=name, description=described, input_schema=schema)
    return Tool(spec, called, tool_hash(function))


def _typed(function: _Function, reference: str) -> tuple[dict[str, Any], _Function]:
    """The schema of a function's parameters, and a function that takes them as JSON."""
    try:
        hints = get_type_hints(function, include_extras=True)
        parameters = [
            each
            for each in inspect.signature(function).parameters.values()
            if each.kind not in (each.VAR_POSITIONAL, each.VAR_KEYWORD)
        ]
        types = {each.name: hints.get(each.name, Any) for each in parameters}
        schemas, definitions = _schemas(types.values())
    except (TypeError, ValueError, NameError):
        raise ConfigurationError(
            f"no schema follows from the parameters of {reference}; give the tool an input_schema"
        ) from None
    schema = {
        "type": "object",
        "properties": dict(zip(types, schemas, strict=True)),
        "required": [each.name for each in parameters if each.default is each.empty],
        "additionalProperties": False,
    }
    return schema | ({"$defs": definitions} if definitions else {}), _converting(function, types)


def _schemas(types: Iterable[Any]) -> tuple[tuple[dict[str, Any], ...], dict[str, Any]]:
    nested: dict[str, Any] = {}

    def of_pydantic_model(kind: Any) -> dict[str, Any]:
        if not hasattr(kind, "model_json_schema"):
            raise NotImplementedError
        schema: dict[str, Any] = kind.model_json_schema()
        # Its references start from the top of the tool's schema.
        nested.update(schema.pop("$defs", {}))
        return schema

    schemas, definitions = msgspec.json.schema_components(types, schema_hook=of_pydantic_model)
    return schemas, definitions | nested


def _converted(value: Any, kind: Any) -> Any:
    return msgspec.convert(value, kind, dec_hook=lambda model, given: model.model_validate(given))


def _converting(function: _Function, types: dict[str, Any]) -> _Function:
    def call(**arguments: Any) -> Any:
        return function(**{name: _converted(arguments[name], types[name]) for name in arguments})

    async def call_async(**arguments: Any) -> Any:
        return await call(**arguments)

    return call_async if is_async(function) else call
