"""A trace as Jaeger's query API and its "Download JSON" give it."""

from typing import Any

import msgspec
from msgspec import Struct

from dfah_tracing.spans import Event, Span

_SCOPE_TAGS = ("otel.scope.name", "otel.library.name")


class _Tag(Struct):
    key: str
    value: Any = None


class _Log(Struct):
    fields: list[_Tag] | None = None


class _Reference(Struct, rename={"span_id": "spanID", "kind": "refType"}):
    span_id: str
    kind: str = "CHILD_OF"


class _Process(Struct, rename="camel"):
    service_name: str = ""


class _Span(Struct):
    trace_id: str = msgspec.field(name="traceID")
    span_id: str = msgspec.field(name="spanID")
    start_us: int = msgspec.field(name="startTime")
    duration: int = 0
    name: str = msgspec.field(name="operationName", default="")
    parent_id: str | None = msgspec.field(name="parentSpanID", default=None)
    process_id: str = msgspec.field(name="processID", default="")
    process: _Process | None = None
    references: list[_Reference] | None = None
    tags: list[_Tag] | None = None
    logs: list[_Log] | None = None


class _Trace(Struct):
    spans: list[_Span]
    processes: dict[str, _Process] | None = None


def is_trace(record: dict[str, Any]) -> bool:
    spans = record.get("spans")
    has_ours = isinstance(spans, list) and any(
        isinstance(span, dict) and "spanID" in span for span in spans
    )
    return has_ours or "processes" in record


def spans_of(record: dict[str, Any]) -> list[Span]:
    trace = msgspec.convert(record, _Trace, strict=False)
    return [_span(span, trace) for span in trace.spans]


def _span(span: _Span, trace: _Trace) -> Span:
    tags = _members(span.tags)
    references = sorted(span.references or (), key=lambda each: each.kind != "CHILD_OF")
    parent_id = references[0].span_id if references else span.parent_id
    failed = tags.get("error") in (True, "true") or tags.get("otel.status_code") == "ERROR"
    logs = [_members(log.fields) for log in span.logs or ()]
    process = span.process or (trace.processes or {}).get(span.process_id, _Process())
    return Span(
        # Jaeger leaves out an id's leading zeros.
        trace_id=span.trace_id.zfill(32),
        span_id=span.span_id.zfill(16),
        parent_id=parent_id and parent_id.zfill(16),
        name=span.name,
        start_ns=span.start_us * 1000,
        end_ns=(span.start_us + span.duration) * 1000,
        failed=failed,
        attributes=tags,
        events=tuple(Event(log.pop("event", ""), log) for log in logs),
        dropped_attributes=tags.get("otel.dropped_attributes_count", 0),
        dropped_events=tags.get("otel.dropped_events_count", 0),
        resource={"service.name": process.service_name},
        scope=next((tags[key] for key in _SCOPE_TAGS if key in tags), ""),
    )


def _members(tags: list[_Tag] | None) -> dict[str, Any]:
    return {tag.key: tag.value for tag in tags or ()}
