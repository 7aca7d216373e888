"""Passes the spans of replays from one address on to the workers that wait for them."""

from collections import defaultdict
from collections.abc import Callable

import anyio
import anyio.to_thread

from dfah_coordinator.shadow.intake import Receipt, decoder_for, spans_in
from dfah_protocol.errors import QueueError
from dfah_protocol.messages import spans_topic
from dfah_protocol.queue import Queue
from dfah_tracing.parcels import packed
from dfah_tracing.replays import REPLAY_PREFIX, inbox_of
from dfah_tracing.spans import Span

_PREFIX = bytes.fromhex(REPLAY_PREFIX)


class SpanRelay:
    """It keeps nothing, so any number may share an address. Other traffic is never decoded."""

    def __init__(self, queue: Queue, is_connected: Callable[[], bool]) -> None:
        self._queue = queue
        self._is_connected = is_connected
        # One request is unpacked at a time, which bounds memory.
        self._turn = anyio.Lock()

    async def take(self, body: bytes, *, is_json: bool, is_gzip: bool) -> Receipt:
        decoder = decoder_for(body, lambda trace_id: trace_id.startswith(_PREFIX))

        def pack() -> dict[str, list[bytes]]:
            traces: defaultdict[str, list[Span]] = defaultdict(list)
            for span in spans_in(body, decoder, is_json=is_json, is_gzip=is_gzip):
                traces[span.trace_id].append(span)
            return {trace_id: packed(trace_id, spans) for trace_id, spans in traces.items()}

        async with self._turn:
            for trace_id, parts in (await anyio.to_thread.run_sync(pack)).items():
                for part in parts:
                    if not self._is_connected():
                        raise QueueError("NATS is not connected; send it again")
                    await self._queue.broadcast(spans_topic(inbox_of(trace_id)), part)
        return Receipt(decoder.rejected, decoder.problem)
