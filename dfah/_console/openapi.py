"""The OpenAPI document, made from the same table and types that serve the requests."""

from collections.abc import Awaitable, Callable, Sequence
from inspect import cleandoc
from typing import Any, NamedTuple

import msgspec
from msgspec import Struct

from dfah._operating.problems import Problem
from dfah_protocol import __version__

_REFERENCE = "#/components/schemas/{name}"
_NAME = {
    "name": "name",
    "in": "path",
    "required": True,
    "description": "The run's folder in the store.",
    "schema": {"type": "string"},
}


class NoQuery(Struct, forbid_unknown_fields=True):
    pass


class Operation(NamedTuple):
    """`handler` takes the request and its query. Its name and docstring go into the document."""

    method: str
    path: str
    handler: Callable[..., Awaitable[Any]]
    answer: type
    query: type[Struct] = NoQuery
    body: type | None = None
    needs_body: bool = False


def _parameters(query: type[Struct]) -> list[dict[str, Any]]:
    parameters = []
    for field in msgspec.structs.fields(query):
        schema = msgspec.json.schema(field.type)
        about, named = schema.pop("description"), schema.pop("$defs", {})
        # A parameter is left out, and never null.
        schema = next(each for each in schema.get("anyOf", [schema]) if each != {"type": "null"})
        if "$ref" in schema:
            (schema,) = named.values()
        parameters.append(
            {"name": field.name, "in": "query", "description": about, "schema": schema}
        )
    return parameters


def document(operations: Sequence[Operation]) -> dict[str, Any]:
    types = [Problem, *(each for op in operations for each in (op.answer, op.body) if each)]
    references, schemas = msgspec.json.schema_components(types, ref_template=_REFERENCE)
    # `\Z` is Python's, and JSON Schema's patterns are JavaScript's.
    schemas = msgspec.json.decode(msgspec.json.encode(schemas).replace(rb'\\Z"', b'$"'))
    for name in schemas.keys() - {op.body.__name__ for op in operations if op.body}:
        # A later release may add fields to an answer.
        schemas[name].pop("additionalProperties", None)
    content = {
        each: {"application/json": {"schema": reference}}
        for each, reference in zip(types, references, strict=True)
    }
    paths: dict[str, dict[str, Any]] = {}
    for each in operations:
        summary, _, description = cleandoc(each.handler.__doc__ or "").partition("\n\n")
        described = paths.setdefault(each.path, {})[each.method.lower()] = {
            "operationId": each.handler.__name__.strip("_"),
            "summary": summary,
            "description": description,
            "parameters": [_NAME] * ("{name}" in each.path) + _parameters(each.query),
            "responses": {
                "200": {"description": "It succeeded.", "content": content[each.answer]},
                "default": {
                    "description": "It was refused, or failed.",
                    "content": content[Problem],
                },
            },
        }
        if each.body is not None:
            described["requestBody"] = {"required": each.needs_body, "content": content[each.body]}
    return {
        "openapi": "3.1.0",
        "info": {
            "title": "dfah console",
            "version": __version__,
            "description": "Its measures are of repeatability, not of correctness or safety.",
        },
        "paths": paths,
        "components": {
            "schemas": schemas,
            "securitySchemes": {"token": {"type": "http", "scheme": "bearer"}},
        },
        "security": [{"token": []}, {}],
    }
