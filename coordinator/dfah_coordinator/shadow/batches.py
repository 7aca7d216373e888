"""Sampled spans in the store: raw input that waits for its window. A batch is one durable write."""

from collections.abc import AsyncIterator, Iterable, Sequence
from typing import Literal

import msgspec
import zstandard
from msgspec import Struct

from dfah_protocol.log import log
from dfah_storage.store import Store
from dfah_tracing.spans import Span

SPANS = "spans"
_READ_AT_ONCE = 8
_encode = msgspec.msgpack.Encoder().encode
decode_span = msgspec.msgpack.Decoder(Span).decode


class EncodedSpan(Struct, frozen=True, array_like=True, gc=False):
    """One span, with what assembly needs to know before it decodes any."""

    trace_id: bytes
    is_root: bool
    span: bytes

    @classmethod
    def of(cls, span: Span) -> "EncodedSpan":
        is_root = bool(span.span_id) and span.parent_id is None
        return cls(bytes.fromhex(span.trace_id), is_root, _encode(span))


class Batch(Struct, frozen=True):
    format: Literal[1]
    sample_rate: float
    pieces: list[EncodedSpan]


def batch_key(arrived: float, nonce: str) -> str:
    return f"{SPANS}/{int(arrived * 1000):015d}-{nonce}.zst"


def arrival_of(key: str) -> float:
    return int(key.removeprefix(f"{SPANS}/").partition("-")[0]) / 1000


def encode_batch(sample_rate: float, pieces: Iterable[EncodedSpan]) -> bytes:
    return zstandard.compress(_encode(Batch(1, sample_rate, list(pieces))), level=1)


async def list_batches(stream: Store) -> list[str]:
    """In the order of their arrival."""
    return [key for key in await stream.keys(SPANS) if key[len(SPANS) + 1 :][:15].isdecimal()]


async def read_batches(stream: Store, keys: Sequence[str]) -> AsyncIterator[tuple[str, Batch]]:
    """Leaves out those that are gone, since another receiver has used them, or are damaged."""
    for start in range(0, len(keys), _READ_AT_ONCE):
        some = keys[start : start + _READ_AT_ONCE]
        for key, stored in zip(some, await stream.get_each(some), strict=True):
            if stored is None:
                continue
            try:
                batch = msgspec.msgpack.decode(zstandard.decompress(stored), type=Batch)
            except (ValueError, zstandard.ZstdError):
                log.error("spans_unreadable", key=key, action="skipped")
            else:
                yield key, batch
