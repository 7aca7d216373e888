"""Turns what Jaeger's and Tempo's APIs return into OTLP/JSON."""

from typing import Any

import msgspec
from msgspec import Raw, Struct

from dfah_tracing.otlp import OtlpError

_SCOPE_TAGS = ("otel.scope.name", "otel.library.name")


class _Envelope(Struct):
    # Jaeger's list of traces, and one such trace alone.
    data: Raw = Raw()
    spans: Raw = Raw()
    # Tempo's first API.
    batches: Raw = Raw()
    # OTLP within an envelope, from Tempo's second API and Jaeger's third.
    trace: Raw = Raw()
    result: Raw = Raw()


class _Tag(Struct):
    key: str
    value: Any = None


class _Log(Struct):
    fields: list[_Tag] | None = None


class _Reference(Struct, rename={"span_id": "spanID", "kind": "refType"}):
    span_id: str
    kind: str = "CHILD_OF"


class _Span(Struct):
    trace_id: str = msgspec.field(name="traceID")
    span_id: str = msgspec.field(name="spanID")
    start_us: int = msgspec.field(name="startTime")
    duration: int = 0
    name: str = msgspec.field(name="operationName", default="")
    parent_id: str | None = msgspec.field(name="parentSpanID", default=None)
    process_id: str = msgspec.field(name="processID", default="")
    references: list[_Reference] | None = None
    tags: list[_Tag] | None = None
    logs: list[_Log] | None = None


class _Process(Struct, rename="camel"):
    service_name: str = ""


class _Trace(Struct):
    spans: list[_Span]
    processes: dict[str, _Process] | None = None


def as_otlp(document: bytes) -> bytes:
    """A document of any other form is returned as it is."""
    try:
        envelope = msgspec.json.decode(document, type=_Envelope)
    except (ValueError, RecursionError):
        return document
    if inner := envelope.trace or envelope.result:
        return bytes(inner)
    try:
        if envelope.batches:
            batches = msgspec.json.decode(envelope.batches, type=list[dict[str, Any]])
            return msgspec.json.encode({"resourceSpans": list(map(_of_tempo, batches))})
        if envelope.data or envelope.spans:
            listed = envelope.data or b"[" + document + b"]"
            traces = msgspec.json.decode(listed, type=list[_Trace] | None, strict=False) or []
            spans = [_of_jaeger(span, trace) for trace in traces for span in trace.spans]
            return msgspec.json.encode({"resourceSpans": spans})
    except (ValueError, TypeError, RecursionError) as error:
        source = "Tempo" if envelope.batches else "Jaeger"
        raise OtlpError(f"it is not a trace as {source} exports it: {error}") from None
    return document


def _of_tempo(batch: dict[str, Any]) -> dict[str, Any]:
    """Older releases use the names that OTLP had before its first stable one."""
    older = [
        {"scope": dict(each).get("instrumentationLibrary"), **each}
        for each in batch.get("instrumentationLibrarySpans") or ()
    ]
    return {"resource": batch.get("resource"), "scopeSpans": batch.get("scopeSpans") or older}


def _of_jaeger(span: _Span, trace: _Trace) -> dict[str, Any]:
    tags = _members(span.tags)
    references = sorted(span.references or (), key=lambda each: each.kind != "CHILD_OF")
    parent_id = references[0].span_id if references else span.parent_id
    failed = tags.get("error") in (True, "true") or tags.get("otel.status_code") == "ERROR"
    logs = [_members(log.fields) for log in span.logs or ()]
    converted = {
        # Jaeger leaves out an id's leading zeros.
        "traceId": span.trace_id.zfill(32),
        "spanId": span.span_id.zfill(16),
        "parentSpanId": parent_id and parent_id.zfill(16),
        "name": span.name,
        "startTimeUnixNano": span.start_us * 1000,
        "endTimeUnixNano": (span.start_us + span.duration) * 1000,
        "status": {"code": 2 if failed else 0},
        "attributes": _pairs(tags),
        "events": [{"name": log.pop("event", ""), "attributes": _pairs(log)} for log in logs],
        "droppedAttributesCount": tags.get("otel.dropped_attributes_count"),
        "droppedEventsCount": tags.get("otel.dropped_events_count"),
    }
    process = (trace.processes or {}).get(span.process_id, _Process())
    scope = next((tags[key] for key in _SCOPE_TAGS if key in tags), "")
    return {
        "resource": {"attributes": _pairs({"service.name": process.service_name})},
        "scopeSpans": [{"scope": {"name": scope}, "spans": [converted]}],
    }


def _members(tags: list[_Tag] | None) -> dict[str, Any]:
    return {tag.key: tag.value for tag in tags or ()}


def _pairs(members: dict[str, Any]) -> list[dict[str, Any]]:
    return [{"key": key, "value": _value(value)} for key, value in members.items()]


def _value(value: Any) -> dict[str, Any]:
    names = {str: "stringValue", bool: "boolValue", int: "intValue", float: "doubleValue"}
    if name := names.get(type(value)):
        return {name: value}
    return {"stringValue": msgspec.json.encode(value).decode()}
