"""The queue on NATS JetStream: one work-queue stream, and one durable consumer for each build.

Only whoever publishes creates them. So a worker needs no right to, and a worker that is the first
to meet a wiped server cannot bring the stream back with the wrong settings.
"""

import asyncio
import time
from collections import deque
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator, Sequence
from contextlib import asynccontextmanager, contextmanager

import anyio.lowlevel
from nats.aio.msg import Msg
from nats.js import JetStreamContext, api
from nats.js.errors import APIError, NotFoundError

from dfah_protocol.errors import QueueError
from dfah_protocol.messages import Topic
from dfah_protocol.queue import Delivery
from dfah_protocol.queue.connection import BROKER_ERRORS, Connection, connected
from dfah_protocol.queue.settings import NatsSettings
from dfah_protocol.waiting import Wakeup

STREAM = "DFAH"
_PULL_WAIT_S = 1.0
# Tickets of a run that was cancelled before any worker came. The sweep replaces wanted ones.
_TICKET_LIFE_S = 24 * 3600
_ELECTION_S = 20.0
# The server's codes for a cluster with no leader yet, and with too few peers so far.
_CLUSTER_NOT_READY = (10008, 10005)


def ticket_subject(route: str) -> str:
    return f"dfah.tickets.{route}"


def consumer_name(route: str) -> str:
    return f"build-{route}"


def _opened_subject(route: str) -> str:
    return f"dfah.opened.{route}"


class JetStreamQueue:
    def __init__(self, connection: Connection) -> None:
        self.connection = connection
        self._settings = connection.settings
        self._opened_routes: set[str] = set()

    @contextmanager
    def _jetstream(self, failure: str) -> Iterator[JetStreamContext]:
        connection = self.connection
        if not connection.client.is_connected:
            raise QueueError("NATS is not connected")
        connection.denied = None
        try:
            yield connection.client.jetstream()
        except BROKER_ERRORS as error:
            if connection.denied:
                raise QueueError(f"NATS: {connection.denied}; grant it to this user") from error
            cause = error.description if isinstance(error, APIError) else str(error)
            raise QueueError(failure.format(cause or "no answer")) from error

    async def require_jetstream(self) -> None:
        failure = "NATS answers, but JetStream does not ({}); start nats-server with -js"
        with self._jetstream(failure) as jetstream:
            await self._after_election(jetstream.account_info)

    async def prepare_stream(self) -> None:
        """For a coordinator's start, so that a wrong setting shows before any run needs it."""
        failure = f"NATS cannot keep the stream {STREAM} ({{}}); check --nats-replicas"
        with self._jetstream(failure) as jetstream:
            await self._after_election(lambda: self._ensure_stream(jetstream))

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
                if not is_passing or self.connection.denied or now() > deadline:
                    raise
            await asyncio.sleep(0.25)

    async def _ensure_stream(self, jetstream: JetStreamContext) -> None:
        settings = self._settings
        try:
            stream = await jetstream.stream_info(STREAM)
        except NotFoundError:
            await jetstream.add_stream(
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
        consumer = await jetstream.add_consumer(
            STREAM,
            durable_name=consumer_name(route),
            filter_subject=ticket_subject(route),
            ack_wait=self._settings.ack_wait_s,
            # Both limits count across the whole fleet, and the defaults are too low.
            max_ack_pending=1_000_000,
            max_waiting=100_000,
        )
        self._opened_routes.add(route)
        await self.connection.send(_opened_subject(route))
        return consumer

    async def backlog(self, route: str) -> int:
        """Also recreates the stream and the consumer, which is how a wiped server heals."""
        with self._jetstream("NATS did not answer ({})") as jetstream:
            try:
                consumer = await jetstream.consumer_info(STREAM, consumer_name(route))
            except NotFoundError:
                consumer = await self._open_route(jetstream, route)
        return (consumer.num_pending or 0) + (consumer.num_ack_pending or 0)

    async def publish(self, route: str, bodies: Sequence[bytes]) -> None:
        if not bodies:
            return
        subject = ticket_subject(route)
        with self._jetstream("NATS did not take tickets ({})") as jetstream:
            if route not in self._opened_routes:
                await self._open_route(jetstream, route)
            for body in bodies[:-1]:
                await self.connection.client.publish(subject, body)
            # The client swallows cancellation while its buffer is full.
            await anyio.lowlevel.checkpoint()
            # One acknowledgement shows that the stream is there. The sweep replaces any loss.
            await jetstream.publish(subject, bodies[-1])

    async def subscribe(self, route: str) -> "_PullSubscription":
        subscription = _PullSubscription(self.connection, route)
        await subscription.open()
        return subscription

    async def broadcast(self, topic: Topic, body: bytes = b"") -> None:
        await self.connection.send(f"dfah.{topic}", body)

    async def listen(self, topic: Topic, hear: Callable[[bytes], None]) -> None:
        async def receive(message: Msg) -> None:
            hear(message.data)

        await self.connection.subscribe(f"dfah.{topic}", receive)


class _PullSubscription:
    """Raw pull requests. The client's own `fetch` hides a buffer and holds back part batches."""

    def __init__(self, connection: Connection, route: str) -> None:
        self._connection = connection
        self._route = route
        self._inbox = connection.client.new_inbox()
        self._arrived: deque[Delivery] = deque()
        self._asked = 0
        self._asks_lapse_at = 0.0
        self._wakeup = Wakeup()

    async def open(self) -> None:
        await self._connection.subscribe(self._inbox, self._receive)
        await self._connection.subscribe(_opened_subject(self._route), self._ask_again)

    async def _ask_again(self, _notice: Msg) -> None:
        # What was asked before the consumer existed will never be answered.
        self._asked = 0
        self._wakeup.set()

    async def _receive(self, message: Msg) -> None:
        if message.reply:
            self._asked = max(0, self._asked - 1)
            self._arrived.append(Delivery(message.data, message.reply))
            self._wakeup.set()
        elif unused := (message.headers or {}).get("Nats-Pending-Messages"):
            self._asked = max(0, self._asked - int(unused))
            self._wakeup.set()

    async def pull(self, limit: int) -> list[Delivery]:
        await self._ask_for(limit)
        if not self._arrived:
            await self._wakeup.wait(_PULL_WAIT_S)
        return [self._arrived.popleft() for _ in range(min(limit, len(self._arrived)))]

    async def _ask_for(self, limit: int) -> None:
        now = asyncio.get_running_loop().time()
        if now > self._asks_lapse_at:
            # A server that was wiped or lost its leader never answers, like an empty queue.
            self._asked = 0
        wanted = limit - self._asked - len(self._arrived)
        if wanted > 0 and self._connection.client.is_connected:
            self._asked += wanted
            self._asks_lapse_at = now + 2 * _PULL_WAIT_S
            await self._connection.send(
                f"$JS.API.CONSUMER.MSG.NEXT.{STREAM}.{consumer_name(self._route)}",
                b'{"batch":%d,"expires":%d}' % (wanted, _PULL_WAIT_S * 1e9),
                reply=self._inbox,
            )

    async def ack(self, deliveries: Sequence[Delivery]) -> None:
        for delivery in deliveries:
            await self._connection.send(delivery.receipt)

    async def give_back(self, deliveries: Sequence[Delivery]) -> None:
        for delivery in deliveries:
            await self._connection.send(delivery.receipt, b"-NAK")

    def interrupt(self) -> None:
        self._wakeup.set()

    async def close(self) -> None:
        await self._connection.unsubscribe(self._inbox)
        await self.give_back(list(self._arrived))


@asynccontextmanager
async def open_jetstream(settings: NatsSettings) -> AsyncIterator[JetStreamQueue]:
    """Connect, and check that JetStream is on. QueueError says what to fix."""
    async with connected(settings) as connection:
        queue = JetStreamQueue(connection)
        await queue.require_jetstream()
        yield queue
