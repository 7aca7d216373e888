import json
from contextlib import suppress

import pytest
from hypothesis import given
from hypothesis import strategies as st

from dfah_coordinator.shadow.sampling import rank
from dfah_tracing import otlp
from dfah_tracing.otlp import UNREADABLE, Decoder, OtlpError, OtlpTooLargeError
from support.traffic import as_json, as_protobuf, runs, span, trace_id

VALUES = st.recursive(
    st.text()
    | st.booleans()
    | st.integers(-(2**63), 2**63 - 1)
    | st.binary()
    | st.floats(allow_nan=False),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(), inner, max_size=3),
    max_leaves=6,
)
FIELDS = {str: "string", bool: "bool", int: "int", bytes: "bytes", float: "double"}


def fill(target, value):
    if isinstance(value, list):
        target.array_value.SetInParent()
        for item in value:
            fill(target.array_value.values.add(), item)
    elif isinstance(value, dict):
        target.kvlist_value.SetInParent()
        for key, member in value.items():
            fill(target.kvlist_value.values.add(key=key).value, member)
    else:
        setattr(target, f"{FIELDS[type(value)]}_value", value)


@given(VALUES)
def test_any_value_reads_alike_from_both_encodings(value):
    made = span(1, 2, "x", {})
    fill(made.attributes.add(key="k").value, value)
    (read,) = Decoder().protobuf(as_protobuf([made]))
    assert read.attributes == {"k": value}
    assert list(Decoder().json(as_json([made]))) == [read]


@given(st.data())
def test_damage_is_a_clear_error_or_no_error(data):
    for body, decode in ((as_protobuf(runs([1])), "protobuf"), (as_json(runs([1])), "json")):
        at = data.draw(st.integers(0, len(body) - 1))
        damaged = body[:at] + data.draw(st.binary(max_size=4)) + body[at + 1 :]
        with suppress(OtlpError):
            assert all(len(each.trace_id) == 32 for each in getattr(Decoder(), decode)(damaged))
        with pytest.raises(OtlpError):
            list(getattr(Decoder(), decode)(body[: max(1, at)]))


def test_json_takes_upper_case_ids_plain_numbers_and_unknown_fields():
    written = {
        "traceId": "AB" * 16,
        "spanId": "CD" * 8,
        "parentSpanId": "",
        "startTimeUnixNano": 5,
        "endTimeUnixNano": "18446744073709551615",
        "status": {"code": 2},
        "attributes": None,
        "novel": [1],
    }
    body = json.dumps({"resourceSpans": [{"scopeSpans": [{"spans": [written]}]}], "x": 1})
    (read,) = Decoder().json(body.encode())
    assert (read.trace_id, read.span_id, read.parent_id) == ("ab" * 16, "cd" * 8, None)
    assert (read.start_ns, read.end_ns, read.failed) == (5, 2**64 - 1, True)


def test_a_span_that_cannot_be_kept_leaves_a_mark_in_its_trace(monkeypatch):
    monkeypatch.setattr(otlp, "LARGEST_SPAN_BYTES", 200)
    short_id, no_trace = span(2, 1, "x", {}), span(3, 1, "x", {})
    short_id.span_id, no_trace.trace_id = b"1", bytes(16)
    decoder = Decoder()
    read = decoder.protobuf(as_protobuf([span(1, 1, "x" * 200, {}), short_id, no_trace]))
    assert [each.attributes[UNREADABLE] for each in read] == ["too_large", "damaged"]
    assert (decoder.seen, decoder.rejected) == (3, 3)


def test_a_request_of_too_many_parts_is_refused_even_if_they_are_empty():
    with pytest.raises(OtlpTooLargeError):
        list(Decoder(most_spans=3).protobuf(as_protobuf(runs([1]))))
    with pytest.raises(OtlpTooLargeError):
        list(Decoder(most_spans=3).protobuf(b"\x0a\x00" * 4))
    with pytest.raises(OtlpTooLargeError):
        list(Decoder(most_spans=3).json(b'{"resourceSpans":[' + b"{}," * 100 + b"{}]}"))


def test_sampling_keeps_its_rate_after_a_sampler_upstream():
    # The SDK's ratio sampler keeps the ids whose low bytes are small.
    upstream = [trace_id(n)[:8] + b"\0" + trace_id(n)[9:] for n in range(5000)]
    assert 430 < sum(rank(each) < 0.1 for each in upstream) < 570


def _field(number, body):
    size, varint = len(body), b""
    while size > 127:
        size, varint = size >> 7, varint + bytes([size & 127 | 128])
    return bytes([number << 3 | 2]) + varint + bytes([size]) + body


def _in_span(fields):
    return _field(1, _field(2, _field(2, _field(1, trace_id(1)) + _field(2, b"12345678") + fields)))


@pytest.mark.parametrize(
    "request_of",
    [
        lambda n: _field(15, b"") * n,
        lambda n: _field(1, _field(15, b"") * n),
        lambda n: _field(1, _field(2, _field(2, _field(15, b"") * n))),
        lambda n: _in_span(_field(9, b"") * n),
        lambda n: _in_span(_field(11, b"") * n),
        lambda n: _in_span(_field(9, _field(2, _field(5, _field(1, b"") * n)))),
    ],
    ids=["request", "resource", "span", "attributes", "events", "array"],
)
def test_empty_protobuf_fields_are_counted_at_every_level(request_of):
    list(Decoder(most_spans=10).protobuf(request_of(3)))
    with pytest.raises(OtlpTooLargeError):
        list(Decoder(most_spans=10).protobuf(request_of(201)))
