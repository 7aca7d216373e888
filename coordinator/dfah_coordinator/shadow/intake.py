"""Takes in export requests: samples, redacts, and stores before it answers."""

import asyncio
import zlib
from collections import Counter, deque
from collections.abc import Callable, Iterator
from typing import NamedTuple

import anyio
import anyio.to_thread

from dfah_coordinator.shadow.batches import EncodedSpan, batch_key, encode_batch
from dfah_coordinator.shadow.sampling import rank
from dfah_coordinator.shadow.scrubbing import Hook, Scrubber
from dfah_protocol.errors import StoreError
from dfah_protocol.waiting import SYSTEM, Sources, Wakeup
from dfah_storage.store import Store
from dfah_tracing.otlp import MOST_SPANS, Decoder, OtlpError, OtlpTooLargeError, unreadable_span
from dfah_tracing.spans import Span

LARGEST_BODY_BYTES = 64 * 2**20
# Of spans that wait for the store. Beyond it, a request is told to come back.
_MOST_WAITING_BYTES = 32 * 2**20
_BATCH_BYTES = 4 * 2**20
_MOST_GZIP_MEMBERS = 64
# Room for the attributes of one long conversation, however small its request is.
_SPANS_IN_ANY_REQUEST = 2_000


class OverloadError(Exception):
    """The store is not keeping up. Nothing of the request was kept."""


class Receipt(NamedTuple):
    rejected: int
    problem: str


class _Waiting(NamedTuple):
    pieces: list[EncodedSpan]
    size: int
    stored: asyncio.Future[StoreError | None]


def gunzip(body: bytes, most_bytes: int) -> bytes:
    """Stops at the limit, so that a bomb costs no more than an honest request."""
    parts = []
    for _ in range(_MOST_GZIP_MEMBERS):
        stream = zlib.decompressobj(wbits=31)
        try:
            parts.append(stream.decompress(body, most_bytes + 1))
        except zlib.error:
            raise OtlpError("it is not gzip, as its Content-Encoding says") from None
        if (most_bytes := most_bytes - len(parts[-1])) < 0:
            raise OtlpTooLargeError(f"it unpacks to more than {LARGEST_BODY_BYTES >> 20} MiB")
        if not stream.eof:
            raise OtlpError("its gzip stream was cut short")
        if not (body := stream.unused_data):
            return b"".join(parts)
    raise OtlpTooLargeError(f"it has more than {_MOST_GZIP_MEMBERS} gzip members")


def decoder_for(body: bytes, wants: Callable[[bytes], bool]) -> Decoder:
    """Work is in proportion to what was sent. A real span's random id alone takes eight bytes."""
    return Decoder(wants, most_spans=min(MOST_SPANS, max(_SPANS_IN_ANY_REQUEST, len(body) // 2)))


def spans_in(body: bytes, decoder: Decoder, *, is_json: bool, is_gzip: bool) -> Iterator[Span]:
    request = gunzip(body, LARGEST_BODY_BYTES) if is_gzip and body else body
    return decoder.json(request or b"{}") if is_json else decoder.protobuf(request)


def _encoded(span: Span, decoder: Decoder) -> EncodedSpan:
    try:
        return EncodedSpan.of(span)
    except (OverflowError, ValueError, RecursionError):
        decoder.reject("a span holds a time or a number that does not fit in 64 bits")
        return EncodedSpan.of(unreadable_span(span.trace_id, "damaged"))


class Intake:
    """`run` writes for all requests that wait, the next batch as soon as the last is stored."""

    def __init__(
        self, stream: Store, sample_rate: float, hook: Hook | None, sources: Sources = SYSTEM
    ) -> None:
        self.stream = stream
        self._sample_rate = sample_rate
        self._hook = hook
        self._sources = sources
        self._waiting: deque[_Waiting] = deque()
        self._waiting_bytes = 0
        self._wakeup = Wakeup()
        # One request is unpacked at a time. That bounds memory, and hooks need no locks.
        self._turn = anyio.Lock()
        self.spans: Counter[str] = Counter(stored=0, unsampled=0, rejected=0)
        # Why the latest batch was not stored.
        self.store_failure: StoreError | None = None

    async def take(self, body: bytes, *, is_json: bool, is_gzip: bool) -> Receipt:
        """Returns once the sampled spans are durable. OtlpError, OverloadError or StoreError."""
        decoder = decoder_for(body, lambda trace_id: rank(trace_id) < self._sample_rate)
        scrubber = Scrubber(self._hook)

        def sample() -> list[EncodedSpan]:
            spans = spans_in(body, decoder, is_json=is_json, is_gzip=is_gzip)
            return [_encoded(scrubber.span(span), decoder) for span in spans]

        async with self._turn:
            if self._waiting_bytes >= _MOST_WAITING_BYTES:
                raise OverloadError
            pieces = await anyio.to_thread.run_sync(sample)
            stored = self._queue(pieces) if pieces else None
        # Shielded, because the writer settles it even if the client has gone.
        if stored is not None and (error := await asyncio.shield(stored)):
            raise StoreError(str(error))
        rejected = decoder.rejected + scrubber.failures
        kept = min(len(pieces), decoder.seen - rejected)
        self.spans.update(stored=kept, rejected=rejected, unsampled=decoder.seen - rejected - kept)
        return Receipt(rejected, decoder.problem or "the redaction hook failed")

    def _queue(self, pieces: list[EncodedSpan]) -> asyncio.Future[StoreError | None]:
        size = sum(len(piece.span) for piece in pieces)
        waiting = _Waiting(pieces, size, asyncio.get_running_loop().create_future())
        self._waiting.append(waiting)
        self._waiting_bytes += size
        self._wakeup.set()
        return waiting.stored

    async def run(self) -> None:
        while True:
            await self._wakeup.wait()
            while self._waiting:
                await self._write_batch()

    async def _write_batch(self) -> None:
        group, size, error = list[_Waiting](), 0, None
        while self._waiting and size < _BATCH_BYTES:
            group.append(self._waiting.popleft())
            size += group[-1].size
        batch = encode_batch(self._sample_rate, (p for each in group for p in each.pieces))
        try:
            key = batch_key(self._sources.wall_clock(), self._sources.nonce())
            await self.stream.create_checked(key, batch)
        except StoreError as failure:
            error = failure
        self.store_failure = error
        self._waiting_bytes -= size
        for each in group:
            each.stored.set_result(error)
