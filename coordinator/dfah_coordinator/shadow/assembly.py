"""Puts traces together from spans that arrived split, late or twice."""

from collections.abc import AsyncIterator, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from math import inf

from dfah_coordinator.shadow.batches import EncodedSpan, arrival_of, decode_span, read_batches
from dfah_coordinator.shadow.cases import LARGEST_TRACE_BYTES, TOO_LARGE
from dfah_coordinator.shadow.sampling import rank
from dfah_storage.store import Store
from dfah_tracing.otlp import unreadable_span
from dfah_tracing.spans import Span

# A root span ends last, so a trace without one is taken to be running for this long.
ROOT_WAIT_S = 1800.0
# Between the clocks of receivers that share a store.
_MOST_SKEW_S = 300.0
_MOST_TRACES = 50_000
_MOST_LOADED_BYTES = 2 * LARGEST_TRACE_BYTES


@dataclass(slots=True)
class PendingTrace:
    """Where the spans of one trace are."""

    batches: list[str] = field(default_factory=list)
    has_root: bool = False
    size: int = 0
    sample_rate: float = 1.0

    def due(self, listening_since: float, now: float) -> float:
        """The moment that puts the trace in a window. It has been quiet ever since."""
        # A batch from the future was stamped by a wrong clock, and must not wait for that time.
        arrivals = map(arrival_of, reversed(self.batches))
        last = next((each for each in arrivals if each <= now + _MOST_SKEW_S), listening_since)
        # Time in which nobody listened does not show that a root will never come.
        return last if self.has_root else max(last, listening_since) + ROOT_WAIT_S


@dataclass
class BatchIndex:
    """An index of batches. With too many traces, it keeps only those that rank below `rate`."""

    batches: Sequence[str]
    traces: dict[bytes, PendingTrace] = field(default_factory=dict)
    rate: float = 1.0

    def add(self, key: str, piece: EncodedSpan, sample_rate: float) -> None:
        if (trace := self.traces.get(piece.trace_id)) is None:
            if self.rate < 1 and rank(piece.trace_id) >= self.rate:
                return
            trace = self.traces[piece.trace_id] = PendingTrace()
        if not trace.batches or trace.batches[-1] is not key:
            trace.batches.append(key)
        trace.has_root |= piece.is_root
        trace.size += len(piece.span)
        trace.sample_rate = min(trace.sample_rate, sample_rate)
        while len(self.traces) > _MOST_TRACES:
            self.rate = min(self.rate, sample_rate) / 2
            self.traces = {each: t for each, t in self.traces.items() if rank(each) < self.rate}

    def forget(self, trace_ids: Iterable[bytes]) -> None:
        for trace_id in trace_ids:
            self.traces.pop(trace_id, None)

    def spent_batches(self, closed_until: float) -> list[str]:
        needed = {key for trace in self.traces.values() for key in trace.batches}
        # A trace that was thinned out may still be running, and be in the next window's sample.
        before = inf if self.rate == 1 else closed_until - ROOT_WAIT_S
        return [key for key in self.batches if key not in needed and arrival_of(key) < before]


async def index_batches(stream: Store, keys: Sequence[str]) -> BatchIndex:
    found = BatchIndex(keys)
    async for key, batch in read_batches(stream, keys):
        for piece in batch.pieces:
            found.add(key, piece, batch.sample_rate)
    for trace in found.traces.values():
        trace.sample_rate = min(trace.sample_rate, found.rate)
    return found


def ranked(traces: Mapping[bytes, PendingTrace]) -> tuple[list[bytes], float]:
    """The ids in an order of which every start is a random sample, and the rate of the whole.

    If the rate was changed on the way, the lowest counts: above it, spans may be missing.
    """
    rate = min((trace.sample_rate for trace in traces.values()), default=1.0)
    return sorted((each for each in traces if rank(each) < rate), key=rank), rate


async def load_traces(
    stream: Store, traces: Mapping[bytes, PendingTrace], order: Sequence[bytes]
) -> AsyncIterator[list[Span]]:
    """The spans of each trace, in this order. Only so many are in memory at once."""
    some, size = [], 0
    for position, trace_id in enumerate(order, 1):
        some.append(trace_id)
        size += min(traces[trace_id].size, LARGEST_TRACE_BYTES)
        if size >= _MOST_LOADED_BYTES or position == len(order):
            loaded = await _load(stream, {each: traces[each] for each in some})
            for each in some:
                yield _spans(each, traces[each], loaded.pop(each, []))
            some, size = [], 0


async def _load(stream: Store, traces: Mapping[bytes, PendingTrace]) -> dict[bytes, list[bytes]]:
    loaded: dict[bytes, list[bytes]] = {
        trace_id: [] for trace_id, trace in traces.items() if trace.size <= LARGEST_TRACE_BYTES
    }
    keys = sorted({key for trace_id in loaded for key in traces[trace_id].batches})
    async for _, batch in read_batches(stream, keys):
        for piece in batch.pieces:
            if piece.trace_id in loaded:
                loaded[piece.trace_id].append(piece.span)
    return loaded


def _spans(trace_id: bytes, trace: PendingTrace, encoded: list[bytes]) -> list[Span]:
    if trace.size > LARGEST_TRACE_BYTES:
        return [unreadable_span(trace_id.hex(), TOO_LARGE)]
    if sum(map(len, encoded)) != trace.size:
        # A batch went away after it was indexed.
        return [unreadable_span(trace_id.hex(), "damaged")]
    try:
        return list(map(decode_span, dict.fromkeys(encoded)))
    except (ValueError, RecursionError):
        return [unreadable_span(trace_id.hex(), "damaged")]
