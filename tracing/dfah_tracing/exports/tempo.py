"""Tempo's APIs, and the other spellings of OTLP/JSON that are met in files."""

import re
from collections.abc import Iterator
from typing import Any

from dfah_tracing.exports.requests import PARTIAL, pairs

_LISTS = ("batches", "resourceSpans", "resource_spans")
# Unless it is told otherwise, Tempo cuts each attribute to this length, and does not say so.
_CUT_AT_BYTES = 2048
_SNAKE = re.compile(r"_([a-z])")


def is_trace(record: dict[str, Any]) -> bool:
    inner = record.get("trace")
    return any(key in record or (isinstance(inner, dict) and key in inner) for key in _LISTS)


def resources_of(record: dict[str, Any]) -> list[dict[str, Any]]:
    trace = record.get("trace", record)
    trace = _in_camel_case(trace) if "resource_spans" in trace else trace
    resources = list(map(_current, trace.get("batches") or trace.get("resourceSpans") or ()))
    for span in _spans(resources):
        attributes = span["attributes"] = span.get("attributes") or []
        texts = ((pair.get("value") or {}).get("stringValue") or "" for pair in attributes)
        if any(len(text.encode()) == _CUT_AT_BYTES for text in texts):
            span["droppedAttributesCount"] = 1
        if str(record.get("status")).upper() in ("PARTIAL", "1"):
            attributes += pairs({PARTIAL: True})
    return resources


def _spans(resources: list[dict[str, Any]]) -> Iterator[dict[str, Any]]:
    for resource in resources:
        for scope in resource["scopeSpans"]:
            yield from scope.get("spans") or ()


def _current(batch: dict[str, Any]) -> dict[str, Any]:
    """Older releases, and Grafana's download, use the names that OTLP had before it was stable."""
    older = [
        {"scope": dict(each).get("instrumentationLibrary"), **each}
        for each in batch.get("instrumentationLibrarySpans") or ()
    ]
    return {"resource": batch.get("resource"), "scopeSpans": batch.get("scopeSpans") or older}


def _in_camel_case(value: Any) -> Any:
    if isinstance(value, dict):
        return {_SNAKE.sub(lambda m: m[1].upper(), k): _in_camel_case(v) for k, v in value.items()}
    return list(map(_in_camel_case, value)) if isinstance(value, list) else value
