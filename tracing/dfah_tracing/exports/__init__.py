"""Turns what back ends and SDKs export into OTLP/JSON, so that one decoder checks all of it."""

import json
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import msgspec
from msgspec import Raw

from dfah_tracing.exports import jaeger, langfuse, python_sdk, tempo
from dfah_tracing.exports.others import json_kind
from dfah_tracing.exports.requests import resource_spans
from dfah_tracing.otlp import OtlpError
from dfah_tracing.spans import Span

# Where APIs put what was asked for.
_ENVELOPES = ("data", "trace", "result", "traces", "spans", "observations")
_MOST_ENVELOPES = 4
_Record = dict[str, Any]


class _Format(NamedTuple):
    source: str
    recognises: Callable[[_Record], bool]
    # The record as OTLP's `resourceSpans`.
    convert: Callable[[_Record], list[_Record]]


def _encoded(spans_of: Callable[[_Record], list[Span]]) -> Callable[[_Record], list[_Record]]:
    return lambda record: list(map(resource_spans, spans_of(record)))


_FORMATS = (
    _Format("Tempo", tempo.is_trace, tempo.resources_of),
    _Format("Jaeger", jaeger.is_trace, _encoded(jaeger.spans_of)),
    _Format("Langfuse", langfuse.is_export, _encoded(langfuse.spans_of)),
    _Format("the Python SDK", python_sdk.is_span, _encoded(python_sdk.spans_of)),
)


def as_otlp(document: bytes) -> bytes:
    """One JSON value. Text that is no JSON is returned as it is, for the decoder to refuse."""
    if _is_otlp(document):
        return document
    try:
        # Python's parser, since its SDK writes NaN.
        value = json.loads(document)
    except (ValueError, RecursionError):
        return document
    return msgspec.json.encode({"resourceSpans": list(_resources(value, 0))})


def _is_otlp(document: bytes) -> bool:
    if b'"instrumentationLibrarySpans"' in document:
        return False
    try:
        return "resourceSpans" in msgspec.json.decode(document, type=dict[str, Raw])
    except (ValueError, RecursionError):
        return False


def _resources(value: Any, depth: int) -> Iterator[_Record]:
    if value in (None, [], {}):
        return
    for form in _FORMATS if isinstance(value, dict) else ():
        if not form.recognises(value):
            continue
        try:
            yield from form.convert(value)
        except (ValueError, TypeError, LookupError, AttributeError, RecursionError) as error:
            raise OtlpError(f"it is not a trace as {form.source} exports it: {error}") from None
        return
    kind = json_kind(value)
    inner = _within(value) if kind is None and depth < _MOST_ENVELOPES else None
    if inner is None:
        raise OtlpError(f"it seems to be {kind or _described(value)}")
    for each in inner:
        yield from _resources(each, depth + 1)


def _within(value: Any) -> list[Any] | None:
    if isinstance(value, str) and value.startswith("{"):  # A list of `span.to_json()`.
        try:
            return [json.loads(value)]
        except (ValueError, RecursionError):
            return None
    if isinstance(value, dict):
        return [value[key] for key in _ENVELOPES if key in value][:1] or None
    return value if isinstance(value, list) else None


def _described(value: Any) -> str:
    if not isinstance(value, dict):
        return "JSON that holds no spans"
    keys = ", ".join(repr(key[:30]) for key in list(value)[:6])
    return f"JSON that holds no spans, with the keys {keys}"
