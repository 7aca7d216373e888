"""The address to which the spans of deployed services are sent."""

import asyncio
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager

import anyio

from dfah._serving.secret_files import read_secret
from dfah._serving.server import Server, listen
from dfah_coordinator.relay import SpanRelay
from dfah_coordinator.shadow.receiver import Receiver
from dfah_protocol.forks import kept_from_forks
from dfah_protocol.log import log
from dfah_protocol.queue import Queue

_STOP_S = 2.0


@asynccontextmanager
async def relaying_spans(
    address: tuple[str, int],
    setting: str,
    queue: Queue,
    is_connected: Callable[[], bool] = lambda: True,
) -> AsyncIterator[None]:
    """`setting` is what chose the address."""
    receiver = Receiver(SpanRelay(queue, is_connected), read_secret(None, "DFAH_SPANS_TOKEN"))
    server = Server(receiver.app())
    with listen(*address, setting) as listener, kept_from_forks(listener.fileno()):
        host, port = listener.getsockname()[:2]
        log.info("receiving_spans", host=host, port=port)
        serving = asyncio.create_task(server.serve([listener]))
        try:
            yield
        finally:
            server.should_exit = True
            with anyio.CancelScope(shield=True):
                await asyncio.wait([serving], timeout=_STOP_S)
            serving.cancel()
