"""A span as `to_json()` of OpenTelemetry's Python SDK gives it, and its console exporter prints."""

from typing import Any

import msgspec
from msgspec import Struct

from dfah_tracing.exports.requests import nanoseconds
from dfah_tracing.spans import Event, Span

# The SDK keeps this many attributes and events by default, and this form has no count of the rest.
_DEFAULT_LIMIT = 128
# Nor does it name the instrumentation, which tells two that saw one call apart.
_SCOPES = {
    "openinference.": "openinference",
    "gcp.vertex.agent.": "gcp.vertex.agent",
    "logfire.": "pydantic-ai",
    "traceloop.": "traceloop",
    "anthropic.message.": "com.anthropic.sdk.python",
}


class _Context(Struct):
    trace_id: str
    span_id: str


class _Status(Struct):
    status_code: str = ""


class _Event(Struct):
    name: str = ""
    attributes: dict[str, Any] | None = None


class _Span(_Event, kw_only=True):
    context: _Context
    start_time: str
    end_time: str
    parent_id: str | None = None
    status: _Status | None = None
    events: list[_Event] | None = None
    resource: dict[str, Any] | None = None


def is_span(record: dict[str, Any]) -> bool:
    context = record.get("context")
    return isinstance(context, dict) and "span_id" in context and "span_kind" not in record


def spans_of(record: dict[str, Any]) -> list[Span]:
    span = msgspec.convert(record, _Span)
    attributes, events, resource = span.attributes or {}, span.events or [], span.resource or {}
    scopes = (name for start, name in _SCOPES.items() for k in attributes if k.startswith(start))
    converted = Span(
        trace_id=span.context.trace_id.removeprefix("0x"),
        span_id=span.context.span_id.removeprefix("0x"),
        parent_id=span.parent_id and span.parent_id.removeprefix("0x"),
        name=span.name,
        start_ns=nanoseconds(span.start_time),
        end_ns=nanoseconds(span.end_time),
        failed=span.status is not None and span.status.status_code.endswith("ERROR"),
        attributes=attributes,
        events=tuple(Event(each.name, each.attributes or {}) for each in events),
        dropped_attributes=int(len(attributes) == _DEFAULT_LIMIT),
        dropped_events=int(len(events) == _DEFAULT_LIMIT),
        # Early releases wrote the attributes alone.
        resource=resource.get("attributes", resource),
        scope=next(scopes, ""),
    )
    return [converted]
