"""The spans of a replay on their way over the queue, in parts that any broker takes."""

from collections.abc import Sequence
from hashlib import sha256
from typing import Literal

import msgspec
import zstandard
from msgspec import Struct

from dfah_tracing.otlp import unreadable_span
from dfah_tracing.spans import Span

# NATS takes 1 MiB by default, and some servers are set lower.
_PART_BYTES = 60_000


class Part(Struct, frozen=True):
    """A piece of a parcel: the spans of one trace that came in one request."""

    format: Literal[1]
    trace_id: str
    parcel: str
    number: int
    count: int
    data: bytes


_encode = msgspec.msgpack.Encoder().encode


def packed(trace_id: str, spans: Sequence[Span]) -> list[bytes]:
    try:
        whole = _encode(spans)
    except (OverflowError, ValueError, RecursionError):
        whole = _encode([unreadable_span(trace_id, "damaged")])
    # Named by its content, so that a request which is sent again completes it.
    data, parcel = zstandard.compress(whole, level=1), sha256(whole).hexdigest()[:16]
    pieces = [data[at : at + _PART_BYTES] for at in range(0, len(data), _PART_BYTES)]
    return [
        _encode(Part(1, trace_id, parcel, number, len(pieces), piece))
        for number, piece in enumerate(pieces)
    ]


def part_in(body: bytes) -> Part | None:
    try:
        return msgspec.msgpack.decode(body, type=Part)
    except (ValueError, RecursionError):
        return None


def unpacked(parts: Sequence[Part], most_bytes: int) -> tuple[list[Span], int]:
    """The spans in all the parts of one parcel, and their size."""
    data = b"".join(part.data for part in sorted(parts, key=lambda part: part.number))
    try:
        if 0 <= (size := zstandard.frame_content_size(data)) <= most_bytes:
            return msgspec.msgpack.decode(zstandard.decompress(data), type=list[Span]), size
        reason = "too_large"
    except (ValueError, RecursionError, zstandard.ZstdError):
        reason = "damaged"
    return [unreadable_span(parts[0].trace_id, reason)], 0
