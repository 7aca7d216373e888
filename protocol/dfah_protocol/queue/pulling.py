"""A worker's end of a JetStream consumer."""

import asyncio
import re
from collections import deque
from collections.abc import Sequence

from nats.aio.msg import Msg
from nats.js.api import Header

from dfah_protocol.log import log
from dfah_protocol.queue import Delivery
from dfah_protocol.queue.connection import Connection
from dfah_protocol.queue.names import STREAM, consumer_name, opened_subject
from dfah_protocol.waiting import Wakeup

_PULL_WAIT_S = 1.0
_MOST_REQUESTS_AT_ONCE = 64
_BATCH_REFUSAL = re.compile(r"Exceeded MaxRequestBatch of ([1-9]\d*)")


class PullSubscription:
    """Raw pull requests. The client's own `fetch` hides a buffer and holds back part batches."""

    def __init__(self, connection: Connection, route: str) -> None:
        self._connection = connection
        self._route = route
        self._inbox = connection.client.new_inbox()
        self._arrived: deque[Delivery] = deque()
        self._asked = 0
        self._asks_lapse_at = 0.0
        self._wakeup = Wakeup()
        # The server's max_request_batch, once a refusal has named it.
        self._largest_batch: int | None = None
        self._refusal: str | None = None

    async def open(self) -> None:
        await self._connection.subscribe(self._inbox, self._receive)
        await self._connection.subscribe(opened_subject(self._route), self._ask_again)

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
        elif (said := (message.headers or {}).get(Header.DESCRIPTION, "")).startswith("Exceeded"):
            self._heed(said)

    def _heed(self, refusal: str) -> None:
        if limit := _BATCH_REFUSAL.match(refusal):
            self._largest_batch, self._asked = int(limit[1]), 0
            self._wakeup.set()
        elif refusal != self._refusal:
            self._refusal = refusal
            hint = f"raise that limit of the consumer {consumer_name(self._route)}"
            log.error("nats_refused_pull", cause=refusal, hint=hint)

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
        if wanted <= 0 or not self._connection.client.is_connected:
            return
        largest, prefix = self._largest_batch or wanted, self._connection.settings.api_prefix
        wanted = min(wanted, largest * _MOST_REQUESTS_AT_ONCE)
        self._asked += wanted
        self._asks_lapse_at = now + 2 * _PULL_WAIT_S
        for left in range(wanted, 0, -largest):
            await self._connection.send(
                f"{prefix}.CONSUMER.MSG.NEXT.{STREAM}.{consumer_name(self._route)}",
                b'{"batch":%d,"expires":%d}' % (min(left, largest), _PULL_WAIT_S * 1e9),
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
