"""The queue on NATS JetStream: one work-queue stream, and one durable consumer for each build.

Only whoever publishes creates them. So a worker needs no right to, and a worker that is the first
to meet a wiped server cannot bring the stream back with the wrong settings.
"""

import asyncio
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator, Sequence
from contextlib import asynccontextmanager, contextmanager
from math import inf

import anyio.lowlevel

import dfah_protocol.queue.nats_import  # noqa: F401

# isort: split
from nats.aio.msg import Msg
from nats.js import JetStreamContext, api
from nats.js.errors import APIError, NotFoundError, ServiceUnavailableError

from dfah_protocol.errors import QueueError
from dfah_protocol.log import log
from dfah_protocol.queue import limits
from dfah_protocol.queue.connection import BROKER_ERRORS, Connection, connected
from dfah_protocol.queue.names import STREAM, consumer_name, opened_subject, ticket_subject
from dfah_protocol.queue.pulling import PullSubscription
from dfah_protocol.queue.settings import NatsSettings

# Tickets of a run that was cancelled before any worker came. The sweep replaces wanted ones.
_TICKET_LIFE_S = 24 * 3600
# The server removes a consumer from which no worker has pulled for this long. Its tickets stay,
# and `backlog` brings it back for a run that still waits.
_CONSUMER_LIFE_S = 300.0
_ELECTION_S = 20.0
# The server's codes for a cluster with no leader yet, and with too few peers so far.
_CLUSTER_NOT_READY = (10008, 10005)


class JetStreamQueue:
    def __init__(self, connection: Connection) -> None:
        self.connection = connection
        self._settings = connection.settings
        self._opened_at: dict[str, float] = {}

    @contextmanager
    def _jetstream(self, failure: str, usual_remedy: str = "") -> Iterator[JetStreamContext]:
        connection = self.connection
        if not connection.client.is_connected:
            raise QueueError("NATS is not connected")
        connection.denied = None
        try:
            yield connection.client.jetstream(prefix=self._settings.api_prefix)
        except BROKER_ERRORS as error:
            if connection.denied:
                raise QueueError(f"NATS: {connection.denied}; grant it to this user") from error
            cause = error.description if isinstance(error, APIError) else str(error)
            said, remedy = f"{failure} ({cause or 'no answer'})", limits.remedy_for(error)
            raise QueueError("; ".join(filter(None, [said, remedy or usual_remedy]))) from error

    async def require_jetstream(self) -> None:
        remedy = "start nats-server with -js, or check --nats-domain"
        with self._jetstream("NATS answers, but JetStream does not", remedy) as jetstream:
            await self._after_election(jetstream.account_info)

    async def prepare_stream(self) -> None:
        """For a coordinator's start, so that a wrong setting shows before any run needs it."""
        failure = f"NATS cannot keep the stream {STREAM}"
        with self._jetstream(failure, "check --nats-replicas") as jetstream:
            await self._after_election(lambda: self._ensure_stream(jetstream))
        try:
            await self._let_old_consumers_expire()
        except QueueError as error:
            log.warning("old_consumers_kept", cause=str(error))

    async def _let_old_consumers_expire(self) -> None:
        """Release 0.2.0 made consumers that stay for ever."""
        with self._jetstream("NATS did not update its consumers") as jetstream:
            for each in await jetstream.consumers_info(STREAM):
                if each.name.startswith(consumer_name("")) and not each.config.inactive_threshold:
                    # With a name, the client would use a subject that needs another permission.
                    await jetstream.add_consumer(
                        STREAM, each.config, name=None, inactive_threshold=_CONSUMER_LIFE_S
                    )

    async def _after_election(self, request: Callable[[], Awaitable[object]]) -> None:
        """A cluster that is choosing a leader refuses requests, or drops them."""
        now = time.monotonic
        deadline = max(now() + _ELECTION_S, self._settings.awaited_until)
        while True:
            try:
                await request()
                return
            except (APIError, TimeoutError) as error:
                is_passing = not isinstance(error, APIError) or error.err_code in _CLUSTER_NOT_READY
                # Nothing answers while a leaf node has not yet reached the server with JetStream.
                if isinstance(error, ServiceUnavailableError) and not error.err_code:
                    is_passing = now() < self._settings.awaited_until
                if not is_passing or self.connection.denied or now() > deadline:
                    raise
            await asyncio.sleep(0.25)

    async def _ensure_stream(self, jetstream: JetStreamContext) -> None:
        settings = self._settings
        try:
            stream = await jetstream.stream_info(STREAM)
        except NotFoundError:
            await limits.add_stream(
                jetstream,
                name=STREAM,
                subjects=[ticket_subject("*")],
                retention=api.RetentionPolicy.WORK_QUEUE,
                storage=api.StorageType.MEMORY if settings.in_memory else api.StorageType.FILE,
                num_replicas=settings.replicas,
                max_age=_TICKET_LIFE_S,
            )
        else:
            if (stream.config.num_replicas or 1) < settings.replicas:
                # A lone 2.9 server would accept the update, and still keep one copy.
                if not (stream.cluster and stream.cluster.name):
                    raise QueueError("NATS is not a cluster; check --nats-replicas")
                await jetstream.update_stream(stream.config, num_replicas=settings.replicas)

    async def _open_route(self, jetstream: JetStreamContext, route: str) -> api.ConsumerInfo:
        await self._ensure_stream(jetstream)
        consumer = await limits.add_consumer(
            jetstream,
            STREAM,
            durable_name=consumer_name(route),
            filter_subject=ticket_subject(route),
            ack_wait=self._settings.ack_wait_s,
            inactive_threshold=_CONSUMER_LIFE_S,
            # It counts across the whole fleet, and the default is too low.
            max_waiting=100_000,
        )
        self._opened_at[route] = time.monotonic()
        await self.connection.send(opened_subject(route))
        return consumer

    async def backlog(self, route: str) -> int:
        """Also recreates the stream and the consumer, which is how a wiped server heals."""
        with self._jetstream("NATS did not give the backlog") as jetstream:
            try:
                consumer = await jetstream.consumer_info(STREAM, consumer_name(route))
            except NotFoundError:
                consumer = await self._open_route(jetstream, route)
        return (consumer.num_pending or 0) + (consumer.num_ack_pending or 0)

    async def publish(self, route: str, bodies: Sequence[bytes]) -> None:
        if not bodies:
            return
        subject = ticket_subject(route)
        with self._jetstream("NATS did not take tickets") as jetstream:
            # Its consumer may have expired since.
            if time.monotonic() - self._opened_at.get(route, -inf) > _CONSUMER_LIFE_S / 2:
                await self._open_route(jetstream, route)
            for body in bodies[:-1]:
                await self.connection.client.publish(subject, body)
            # The client swallows cancellation while its buffer is full.
            await anyio.lowlevel.checkpoint()
            # One acknowledgement shows that the stream is there. The sweep replaces any loss.
            await jetstream.publish(subject, bodies[-1])

    async def subscribe(self, route: str) -> PullSubscription:
        subscription = PullSubscription(self.connection, route)
        await subscription.open()
        return subscription

    async def broadcast(self, topic: str, body: bytes = b"") -> None:
        await self.connection.send(f"dfah.{topic}", body)

    async def listen(self, topic: str, hear: Callable[[bytes], None]) -> None:
        async def receive(message: Msg) -> None:
            hear(message.data)

        await self.connection.subscribe(f"dfah.{topic}", receive)


@asynccontextmanager
async def open_jetstream(settings: NatsSettings) -> AsyncIterator[JetStreamQueue]:
    """Connect, and check that JetStream is on. QueueError says what to fix."""
    async with connected(settings) as connection:
        queue = JetStreamQueue(connection)
        await queue.require_jetstream()
        yield queue
