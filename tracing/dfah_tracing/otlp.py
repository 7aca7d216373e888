"""Decodes OTLP export requests, protobuf or JSON, into spans.

A request is taken apart one span at a time, and a span is converted only if its trace is wanted.
That makes sampling cheap, and keeps a small request from unfolding into gigabytes of objects.
"""

from base64 import b64decode
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import lru_cache, partial
from itertools import islice
from typing import Any, TypeVar

import msgspec
from google.protobuf.message import DecodeError
from msgspec import Raw, Struct
from opentelemetry.proto.common.v1 import common_pb2
from opentelemetry.proto.resource.v1 import resource_pb2
from opentelemetry.proto.trace.v1 import trace_pb2

from dfah_protocol.errors import DFAHError
from dfah_tracing.spans import Event, Span

# The only attribute of a span that stands in for one that could not be kept. It says why.
UNREADABLE = "dfah.unreadable"
MOST_SPANS = 100_000
LARGEST_SPAN_BYTES = 8 * 2**20
_JSON_OBJECTS_PER_SPAN = 20
# Of protobuf. Two bytes make a field, and gzip packs millions of them into a few kilobytes.
_VALUES_PER_SPAN = 20
_VALUES_IN_AN_EVENT = 5
_SKIPPED_FIELDS_PER_SPAN = 4
# A scope's name is sent once, but stored with each span.
_LONGEST_SCOPE = 256
_FIXED_BYTES = {1: 8, 5: 4}
_STATUS_ERROR = (2, "STATUS_CODE_ERROR")

_Item = TypeVar("_Item")
# Makes a span, given its trace id.
_Convert = Callable[[str], Span]


class OtlpError(DFAHError):
    """The bytes are not an OTLP trace request."""


class OtlpTooLargeError(OtlpError):
    """The request holds more than is ever read at once."""


def unreadable_span(trace_id: str, reason: str) -> Span:
    """Marks a trace as incomplete. Without it, a lost tool span would read as a shorter path."""
    return Span(trace_id=trace_id, span_id="", attributes={UNREADABLE: reason})


class Decoder:
    """Yields the spans of the traces that `wants` picks by id, and counts all of them."""

    def __init__(
        self,
        wants: Callable[[bytes], bool] = lambda _id: True,
        *,
        base64_ids: bool = False,
        most_spans: int = MOST_SPANS,
    ) -> None:
        self._wants = wants
        self._base64_ids = base64_ids
        self._most_spans = most_spans
        self.seen = 0
        self.rejected = 0
        # Why the last of them was rejected.
        self.problem = ""

    def protobuf(self, body: bytes) -> Iterator[Span]:
        return self._pick(_ProtobufRequest(self._most_spans).spans(memoryview(body)))

    def json(self, body: bytes) -> Iterator[Span]:
        most = _JSON_OBJECTS_PER_SPAN * self._most_spans
        if body.count(b"{") > most or body.count(b",") > 2 * most:
            raise OtlpTooLargeError(f"it holds more than {most:,} JSON objects")
        return self._pick(_json_spans(body, self._base64_ids, self._most_spans))

    def _pick(self, found: Iterator[tuple[bytes, int, _Convert]]) -> Iterator[Span]:
        for trace_id, size, convert in _at_most(self._most_spans, found):
            self.seen += 1
            if len(trace_id) != 16 or not any(trace_id):
                self.reject("a trace id must be 16 bytes (in JSON, 32 hex digits), not all zero")
            elif self._wants(trace_id):
                yield self._convert(trace_id.hex(), size, convert)

    def _convert(self, trace_id: str, size: int, convert: _Convert) -> Span:
        if size > LARGEST_SPAN_BYTES:
            self.reject(f"a span is larger than {LARGEST_SPAN_BYTES >> 20} MiB")
            return unreadable_span(trace_id, "too_large")
        with suppress(DecodeError, ValueError, RecursionError):
            span = convert(trace_id)
            if len(span.span_id) == 16 and len(span.parent_id or span.span_id) == 16:
                return span
        self.reject("a span is malformed, or its id is not 8 bytes (in JSON, 16 hex digits)")
        return unreadable_span(trace_id, "damaged")

    def reject(self, problem: str) -> None:
        self.rejected += 1
        self.problem = problem


def _at_most(most: int, items: Iterator[_Item]) -> Iterator[_Item]:
    yield from islice(items, most)
    if next(items, None) is not None:
        raise OtlpTooLargeError(f"it holds more than {most:,} spans")


def _parent(span_id: bytes) -> str | None:
    return span_id.hex() if any(span_id) else None


def _varint(data: memoryview, at: int) -> tuple[int, int]:
    value = 0
    for shift in range(0, 70, 7):
        if at >= len(data):
            break
        byte = data[at]
        at += 1
        value |= (byte & 0x7F) << shift
        if byte < 0x80:
            return value, at
    raise OtlpError("it is not a protobuf message, or it was cut short")


class _Allowance:
    def __init__(self, most: int, what: str) -> None:
        self._left = most
        self._refusal = f"it holds more than {most:,} {what}"

    def spend(self, count: int) -> None:
        self._left -= count
        if self._left < 0:
            raise OtlpTooLargeError(self._refusal)


class _ProtobufRequest:
    """Reads one request, and counts each piece of work before it does it."""

    def __init__(self, most_spans: int) -> None:
        self._most = most_spans
        self._skipped = _Allowance(_SKIPPED_FIELDS_PER_SPAN * most_spans, "fields beside its spans")
        self._values = _Allowance(_VALUES_PER_SPAN * most_spans, "attributes, events and items")

    def spans(self, request: memoryview) -> Iterator[tuple[bytes, int, _Convert]]:
        read_resource = lru_cache(maxsize=1)(self._resource)
        for raw_resource, of_scope in _at_most(self._most, self._scopes(request)):
            resource = partial(read_resource, raw_resource)
            name = self._first(self._first(of_scope))
            scope = bytes(name[:_LONGEST_SCOPE]).decode(errors="replace")
            for span in self._fields(of_scope, 2):
                convert = partial(self._span, span, resource, scope)
                yield bytes(self._first(span)), len(span) + len(raw_resource), convert

    def _scopes(self, request: memoryview) -> Iterator[tuple[bytes, memoryview]]:
        for of_resource in _at_most(self._most, self._fields(request, 1)):
            resource = bytes(self._first(of_resource))
            yield from ((resource, of_scope) for of_scope in self._fields(of_resource, 2))

    def _first(self, message: memoryview) -> memoryview:
        """Field 1: a resource's resource, a scope's scope, its name, and a span's trace id."""
        return next(self._fields(message, 1), message[:0])

    def _fields(self, message: memoryview, wanted: int) -> Iterator[memoryview]:
        """The values of one length-delimited field of a message."""
        at = 0
        while at < len(message):
            tag, at = _varint(message, at)
            number, kind = divmod(tag, 8)
            if not number or kind not in (0, 2, *_FIXED_BYTES):
                raise OtlpError("it is not a protobuf message")
            size, at = (_FIXED_BYTES[kind], at) if kind in _FIXED_BYTES else _varint(message, at)
            start, at = at, at + (size if kind else 0)
            if at > len(message):
                raise OtlpError("it is not a protobuf message, or it was cut short")
            if number == wanted and kind == 2:
                yield message[start:at]
            else:
                self._skipped.spend(1)

    def _resource(self, raw: bytes) -> dict[str, Any] | None:
        """None if it is malformed, since an exception would not be cached."""
        try:
            return self._attributes(resource_pb2.Resource.FromString(raw).attributes)
        except (DecodeError, ValueError, RecursionError):
            return None

    def _span(
        self,
        raw: memoryview,
        read_resource: Callable[[], dict[str, Any] | None],
        scope: str,
        trace_id: str,
    ) -> Span:
        if (resource := read_resource()) is None:
            raise ValueError("its resource is malformed")
        span = trace_pb2.Span.FromString(bytes(raw))
        self._values.spend(_VALUES_IN_AN_EVENT * len(span.events) + len(span.links))
        return Span(
            trace_id=trace_id,
            span_id=span.span_id.hex(),
            parent_id=_parent(span.parent_span_id),
            name=span.name,
            start_ns=span.start_time_unix_nano,
            end_ns=span.end_time_unix_nano,
            failed=span.status.code in _STATUS_ERROR,
            attributes=self._attributes(span.attributes),
            events=tuple(
                Event(each.name, self._attributes(each.attributes), each.dropped_attributes_count)
                for each in span.events
            ),
            dropped_attributes=span.dropped_attributes_count,
            dropped_events=span.dropped_events_count,
            resource=resource,
            scope=scope,
        )

    def _attributes(self, pairs: Sequence[common_pb2.KeyValue]) -> dict[str, Any]:
        self._values.spend(len(pairs))
        return {pair.key: self._value(pair.value) for pair in pairs}

    def _value(self, value: common_pb2.AnyValue) -> Any:
        kind = value.WhichOneof("value")
        if kind == "array_value":
            self._values.spend(len(value.array_value.values))
            return [self._value(item) for item in value.array_value.values]
        if kind == "kvlist_value":
            return self._attributes(value.kvlist_value.values)
        return None if kind is None else getattr(value, kind)


class _Json(Struct, rename="camel", gc=False):
    """In OTLP/JSON any field may be left out or null."""


class _Value(_Json):
    string_value: str | None = None
    bool_value: bool | None = None
    int_value: int | None = None
    double_value: float | None = None
    bytes_value: bytes | None = None
    array_value: "_Array | None" = None
    kvlist_value: "_Pairs | None" = None


class _Pair(_Json):
    key: str = ""
    value: _Value | None = None


class _Array(_Json):
    values: list[_Value] | None = None


class _Pairs(_Json):
    values: list[_Pair] | None = None


class _Described(_Json):
    """A resource, a scope or an event."""

    name: str | None = None
    attributes: list[_Pair] | None = None
    dropped_attributes_count: int | None = None


class _Status(_Json):
    code: int | str | None = None


class _JsonSpan(_Described):
    span_id: str = ""
    parent_span_id: str | None = None
    start_time_unix_nano: int | None = None
    end_time_unix_nano: int | None = None
    status: _Status | None = None
    events: list[_Described] | None = None
    dropped_events_count: int | None = None


class _TraceId(_Json):
    trace_id: str | None = None


class _ScopeSpans(_Json):
    scope: _Described | None = None
    spans: list[Raw] | None = None


class _ResourceSpans(_Json):
    resource: _Described | None = None
    scope_spans: list[_ScopeSpans] | None = None


class _Request(_Json):
    resource_spans: list[_ResourceSpans] | None = None


# Not strict, since 64-bit integers may be written as text.
_decode_request = msgspec.json.Decoder(_Request, strict=False).decode
_decode_span = msgspec.json.Decoder(_JsonSpan, strict=False).decode
_decode_trace_id = msgspec.json.Decoder(_TraceId).decode


def _json_id(text: str | None, base64_ids: bool) -> bytes:
    try:
        is_base64 = base64_ids and text is not None and text.endswith("=")
        return b64decode(text or "") if is_base64 else bytes.fromhex(text or "")
    except ValueError:
        return b"?"


def _json_spans(body: bytes, base64_ids: bool, most: int) -> Iterator[tuple[bytes, int, _Convert]]:
    try:
        resources = _decode_request(body).resource_spans or ()
        if len(resources) > most or sum(len(each.scope_spans or ()) for each in resources) > most:
            raise OtlpTooLargeError(f"it holds more than {most:,} resources or scopes")
        for of_resource in resources:
            resource = _json_attributes((of_resource.resource or _Described()).attributes)
            for of_scope in of_resource.scope_spans or ():
                scope = ((of_scope.scope or _Described()).name or "")[:_LONGEST_SCOPE]
                for span in of_scope.spans or ():
                    convert = partial(_json_span, span, resource, scope, base64_ids)
                    yield _json_id(_decode_trace_id(span).trace_id, base64_ids), len(span), convert
    except (ValueError, RecursionError) as error:
        raise OtlpError(f"it is not OTLP/JSON: {error}") from None


def _json_span(
    raw: Raw, resource: dict[str, Any], scope: str, base64_ids: bool, trace_id: str
) -> Span:
    span = _decode_span(raw)
    return Span(
        trace_id=trace_id,
        span_id=_json_id(span.span_id, base64_ids).hex(),
        parent_id=_parent(_json_id(span.parent_span_id, base64_ids)),
        name=span.name or "",
        start_ns=span.start_time_unix_nano or 0,
        end_ns=span.end_time_unix_nano or 0,
        failed=span.status is not None and span.status.code in _STATUS_ERROR,
        attributes=_json_attributes(span.attributes),
        events=tuple(
            Event(e.name or "", _json_attributes(e.attributes), e.dropped_attributes_count or 0)
            for e in span.events or ()
        ),
        dropped_attributes=span.dropped_attributes_count or 0,
        dropped_events=span.dropped_events_count or 0,
        resource=resource,
        scope=scope,
    )


def _json_attributes(pairs: list[_Pair] | None) -> dict[str, Any]:
    return {pair.key: pair.value and _json_value(pair.value) for pair in pairs or ()}


def _json_value(value: _Value) -> Any:
    if value.string_value is not None:
        return value.string_value
    if value.array_value is not None:
        return [_json_value(item) for item in value.array_value.values or ()]
    if value.kvlist_value is not None:
        return _json_attributes(value.kvlist_value.values)
    scalars = (value.int_value, value.double_value, value.bool_value, value.bytes_value)
    return next((scalar for scalar in scalars if scalar is not None), None)
