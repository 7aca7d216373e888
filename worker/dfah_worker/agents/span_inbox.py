"""Holds the spans that come over the queue for the episodes that wait for them."""

import asyncio
from collections import OrderedDict, defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

from dfah_protocol.log import log
from dfah_protocol.messages import spans_topic
from dfah_protocol.waiting import Wakeup
from dfah_tracing.parcels import Part, part_in, unpacked
from dfah_tracing.replays import new_inbox, new_trace_id
from dfah_tracing.spans import Span, SpanKind
from dfah_tracing.tree import kind_of

_LARGEST_TRACE_BYTES = 32 * 2**20
_TRACES_REMEMBERED = 4096


@dataclass
class ArrivingTrace:
    trace_id: str
    # By id, since a Collector may send a span twice. One that was unreadable has the id "".
    spans: dict[str, Span] = field(default_factory=dict)
    heard_at: float = 0.0
    changed: Wakeup = field(default_factory=Wakeup)
    # Its path was counted, so a span that comes after that shows that the wait was too short.
    is_counted: bool = False
    parcels: defaultdict[str, dict[int, Part]] = field(default_factory=lambda: defaultdict(dict))
    size: int = 0


class SpanInbox:
    """`address` is where a run on one machine receives the spans. A fleet has its own."""

    def __init__(self, address: tuple[str, int]) -> None:
        self.address = address
        self._name = new_inbox()
        self.topic = spans_topic(self._name)
        self._open: dict[str, ArrivingTrace] = {}
        # For each counted trace, when it was last heard of and the ids of its spans.
        self._counted: OrderedDict[str, tuple[float, frozenset[str]]] = OrderedDict()
        # The longest silence after which a model's or a tool's span of a counted trace came.
        self.longest_silence_s = 0.0

    @contextmanager
    def expecting(self) -> Iterator[ArrivingTrace]:
        trace = ArrivingTrace(new_trace_id(self._name))
        self._open[trace.trace_id] = trace
        try:
            yield trace
        finally:
            del self._open[trace.trace_id]
            if trace.is_counted:
                self._counted[trace.trace_id] = (trace.heard_at, frozenset(trace.spans))
                if len(self._counted) > _TRACES_REMEMBERED:
                    self._counted.popitem(last=False)

    def hear(self, body: bytes) -> None:
        if (part := part_in(body)) is None:
            return
        now = asyncio.get_running_loop().time()
        if (trace := self._open.get(part.trace_id)) is None:
            self._note_late(part, now)
            return
        trace.heard_at = now
        parts = trace.parcels[part.parcel]
        parts[part.number] = part
        if len(parts) == part.count:
            del trace.parcels[part.parcel]
            spans, size = unpacked(list(parts.values()), _LARGEST_TRACE_BYTES - trace.size)
            trace.size += size
            trace.spans |= {span.span_id: span for span in spans}
        trace.changed.set()

    def _note_late(self, part: Part, now: float) -> None:
        if part.trace_id not in self._counted:
            return
        heard_at, known = self._counted[part.trace_id]
        # A part of a larger parcel is unreadable by itself, and counts as work.
        spans, _ = unpacked([part], _LARGEST_TRACE_BYTES)
        if any(_may_be_work(span) for span in spans if span.span_id not in known):
            del self._counted[part.trace_id]
            if (silence_s := now - heard_at) > self.longest_silence_s:
                self.longest_silence_s = silence_s
                hint = "an episode was counted without them; raise spans.settle_s above after_s"
                log.warning("spans_late", after_s=round(silence_s, 1), hint=hint)


def _may_be_work(span: Span) -> bool:
    return not span.span_id or kind_of(span) in (SpanKind.MODEL, SpanKind.TOOL)
