"""Connecting to NATS."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass, field

from nats.aio.client import Client
from nats.errors import Error as NatsError

from dfah_protocol.errors import QueueError
from dfah_protocol.log import log
from dfah_protocol.redaction import mask

_FIRST_CONNECT_S = 5.0
_CLOSE_S = 2.0


@dataclass(frozen=True)
class NatsSettings:
    """Where the broker is, and how the ticket stream is kept if this process creates it."""

    servers: tuple[str, ...]
    token: str | None = field(default=None, repr=False)
    replicas: int = 1
    in_memory: bool = False
    ack_wait_s: float = 10.0


@asynccontextmanager
async def connected(settings: NatsSettings) -> AsyncIterator[Client]:
    """A client that reconnects for ever once its first connection has worked."""
    client = Client()
    last_error: BaseException | None = None

    async def note_error(error: Exception) -> None:
        nonlocal last_error
        last_error = error

    async def note_disconnect() -> None:
        if client.is_reconnecting:
            log.warning("nats_disconnected")

    async def note_reconnect() -> None:
        log.info("nats_reconnected")

    try:
        async with asyncio.timeout(_FIRST_CONNECT_S):
            await client.connect(
                servers=list(settings.servers),
                token=settings.token,
                max_reconnect_attempts=-1,
                reconnect_time_wait=1,
                ping_interval=5,
                error_cb=note_error,
                disconnected_cb=note_disconnect,
                reconnected_cb=note_reconnect,
            )
    except (TimeoutError, OSError, ValueError, NatsError) as error:
        cause = str(last_error or error) or "no answer"
        raise QueueError(
            mask(f"cannot reach NATS at {', '.join(settings.servers)} ({cause}); ")
            + "start nats-server with -js, or correct --nats"
        ) from None
    try:
        yield client
    finally:
        with suppress(TimeoutError, OSError, NatsError):
            async with asyncio.timeout(_CLOSE_S):
                await client.close()
