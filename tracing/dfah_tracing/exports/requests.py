"""Writes a span as OTLP/JSON."""

from collections.abc import Mapping
from datetime import UTC, datetime, timedelta
from math import isfinite
from typing import Any

from dfah_protocol.waiting import EPOCH
from dfah_tracing.spans import Span

# On any span of a trace whose export says that it left something out.
PARTIAL = "dfah.partial"
_SCALARS = {str: "stringValue", bool: "boolValue", int: "intValue", float: "doubleValue"}


def nanoseconds(text: str) -> int:
    """Of an ISO 8601 time. One with no zone is in UTC."""
    moment = datetime.fromisoformat(text)
    since = moment.replace(tzinfo=moment.tzinfo or UTC) - EPOCH
    return since // timedelta(microseconds=1) * 1000


def resource_spans(span: Span) -> dict[str, Any]:
    events = [{"name": each.name, "attributes": pairs(each.attributes)} for each in span.events]
    converted = {
        "traceId": span.trace_id,
        "spanId": span.span_id,
        "parentSpanId": span.parent_id,
        "name": span.name,
        "startTimeUnixNano": span.start_ns,
        "endTimeUnixNano": span.end_ns,
        "status": {"code": 2 if span.failed else 0},
        "attributes": pairs(span.attributes),
        "events": events,
        "droppedAttributesCount": span.dropped_attributes,
        "droppedEventsCount": span.dropped_events,
    }
    return {
        "resource": {"attributes": pairs(span.resource)},
        "scopeSpans": [{"scope": {"name": span.scope}, "spans": [converted]}],
    }


def pairs(members: Mapping[str, Any]) -> list[dict[str, Any]]:
    return [{"key": key, "value": _value(value)} for key, value in members.items()]


def _value(value: Any) -> dict[str, Any]:
    if isinstance(value, list):
        return {"arrayValue": {"values": list(map(_value, value))}}
    if isinstance(value, dict):
        return {"kvlistValue": {"values": pairs(value)}}
    if isinstance(value, float) and not isfinite(value):
        return {"doubleValue": str(value)}
    if isinstance(value, str):
        value.encode()  # Half of a surrogate pair raises here, where it is reported.
    return {} if value is None else {_SCALARS[type(value)]: value}
