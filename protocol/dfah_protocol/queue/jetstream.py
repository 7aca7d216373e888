"""The queue on NATS JetStream: one work-queue stream, and one durable consumer for each build."""

import asyncio
from collections import deque
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import asynccontextmanager, suppress

import anyio.lowlevel
from nats.aio.client import Client
from nats.aio.msg import Msg
from nats.errors import Error as NatsError
from nats.js import api
from nats.js.errors import NotFoundError

from dfah_protocol.errors import QueueError
from dfah_protocol.messages import Topic
from dfah_protocol.queue import Delivery
from dfah_protocol.queue.connection import NatsSettings, connected
from dfah_protocol.waiting import Wakeup

STREAM = "DFAH"
_BROKER_ERRORS = (NatsError, TimeoutError, OSError)
_PULL_WAIT_S = 1.0
# Tickets of a run that was cancelled before any worker came. The sweep replaces wanted ones.
_TICKET_LIFE_S = 24 * 3600


def ticket_subject(route: str) -> str:
    return f"dfah.tickets.{route}"


def consumer_name(route: str) -> str:
    return f"build-{route}"


class JetStreamQueue:
    def __init__(self, client: Client, settings: NatsSettings) -> None:
        self.client = client
        self._settings = settings
        self._jetstream = client.jetstream()

    async def ensure_stream(self) -> None:
        try:
            await self._jetstream.stream_info(STREAM)
        except NotFoundError:
            in_memory = self._settings.in_memory
            await self._jetstream.add_stream(
                name=STREAM,
                subjects=[ticket_subject("*")],
                retention=api.RetentionPolicy.WORK_QUEUE,
                storage=api.StorageType.MEMORY if in_memory else api.StorageType.FILE,
                num_replicas=self._settings.replicas,
                max_age=_TICKET_LIFE_S,
            )

    async def backlog(self, route: str) -> int:
        """Also recreates the stream and the consumer, which is how a wiped server heals."""
        try:
            try:
                consumer = await self._jetstream.consumer_info(STREAM, consumer_name(route))
            except NotFoundError:
                await self.ensure_stream()
                consumer = await self._jetstream.add_consumer(
                    STREAM,
                    durable_name=consumer_name(route),
                    filter_subject=ticket_subject(route),
                    ack_wait=self._settings.ack_wait_s,
                    # Both limits count across the whole fleet, and the defaults are too low.
                    max_ack_pending=1_000_000,
                    max_waiting=100_000,
                )
        except _BROKER_ERRORS as error:
            raise QueueError(f"NATS did not answer ({error or 'timeout'})") from error
        return (consumer.num_pending or 0) + (consumer.num_ack_pending or 0)

    async def publish(self, route: str, bodies: Sequence[bytes]) -> None:
        if not bodies:
            return
        subject = ticket_subject(route)
        try:
            for body in bodies[:-1]:
                await self.client.publish(subject, body)
            # The client swallows cancellation while its buffer is full.
            await anyio.lowlevel.checkpoint()
            # One acknowledgement shows that the stream is there. The sweep replaces any loss.
            await self._jetstream.publish(subject, bodies[-1])
        except _BROKER_ERRORS as error:
            raise QueueError(f"NATS did not take tickets ({error or 'timeout'})") from error

    async def subscribe(self, route: str) -> "_PullSubscription":
        await self.backlog(route)
        subscription = _PullSubscription(self, route)
        await subscription.open()
        return subscription

    async def broadcast(self, topic: Topic, body: bytes = b"") -> None:
        if self.client.is_connected:
            with suppress(*_BROKER_ERRORS):
                await self.client.publish(f"dfah.{topic}", body)

    async def listen(self, topic: Topic, hear: Callable[[bytes], None]) -> None:
        async def receive(message: Msg) -> None:
            hear(message.data)

        await self.client.subscribe(f"dfah.{topic}", cb=receive)


class _PullSubscription:
    """Raw pull requests. The client's own `fetch` hides a buffer and holds back part batches."""

    def __init__(self, queue: JetStreamQueue, route: str) -> None:
        self._queue = queue
        self._client = queue.client
        self._route = route
        self._inbox = self._client.new_inbox()
        self._arrived: deque[Delivery] = deque()
        self._asked = 0
        self._asks_lapse_at = 0.0
        self._wakeup = Wakeup()

    async def open(self) -> None:
        self._inbox_subscription = await self._client.subscribe(self._inbox, cb=self._receive)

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
        if self._asked and now > self._asks_lapse_at:
            # A wiped server never answers, which looks like an empty queue.
            self._asked = 0
            with suppress(QueueError):
                await self._queue.backlog(self._route)
        wanted = limit - self._asked - len(self._arrived)
        if wanted > 0 and self._client.is_connected:
            self._asked += wanted
            self._asks_lapse_at = now + 2 * _PULL_WAIT_S
            with suppress(*_BROKER_ERRORS):
                await self._client.publish(
                    f"$JS.API.CONSUMER.MSG.NEXT.{STREAM}.{consumer_name(self._route)}",
                    b'{"batch":%d,"expires":%d}' % (wanted, _PULL_WAIT_S * 1e9),
                    reply=self._inbox,
                )

    async def _answer(self, deliveries: Sequence[Delivery], answer: bytes) -> None:
        with suppress(*_BROKER_ERRORS):
            for delivery in deliveries:
                await self._client.publish(delivery.receipt, answer)

    async def ack(self, deliveries: Sequence[Delivery]) -> None:
        await self._answer(deliveries, b"")

    async def give_back(self, deliveries: Sequence[Delivery]) -> None:
        await self._answer(deliveries, b"-NAK")

    def interrupt(self) -> None:
        self._wakeup.set()

    async def close(self) -> None:
        if self._client.is_connected:
            with suppress(*_BROKER_ERRORS):
                async with asyncio.timeout(_PULL_WAIT_S):
                    await self._inbox_subscription.drain()  # type: ignore[no-untyped-call]
        await self.give_back(list(self._arrived))


@asynccontextmanager
async def open_jetstream(settings: NatsSettings) -> AsyncIterator[JetStreamQueue]:
    """Connect, and create the stream if it is missing. QueueError says what to fix."""
    async with connected(settings) as client:
        queue = JetStreamQueue(client, settings)
        try:
            await queue.ensure_stream()
        except _BROKER_ERRORS as error:
            raise QueueError(
                f"NATS answers, but JetStream does not ({error or 'timeout'}); "
                "start nats-server with -js"
            ) from None
        yield queue
