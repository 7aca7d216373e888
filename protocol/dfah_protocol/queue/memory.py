"""The queue of a run that lives in one process."""

import asyncio
from collections import defaultdict, deque
from collections.abc import Callable, Sequence
from itertools import count

import anyio.lowlevel

from dfah_protocol.queue import Delivery
from dfah_protocol.waiting import Wakeup

_PULL_WAIT_S = 1.0


class _Route:
    def __init__(self) -> None:
        self.ready: deque[bytes] = deque()
        # Receipt to (deadline, body), oldest first.
        self.unacked: dict[str, tuple[float, bytes]] = {}
        self.receipts = count()
        self.pullers: list[Wakeup] = []

    def add(self, bodies: Sequence[bytes]) -> None:
        self.ready.extend(bodies)
        for puller in self.pullers:
            puller.set()

    def redeliver_overdue(self, now: float) -> None:
        while self.unacked:
            receipt, (deadline, body) = next(iter(self.unacked.items()))
            if deadline > now:
                return
            del self.unacked[receipt]
            self.ready.append(body)


class _MemorySubscription:
    def __init__(self, route: _Route, ack_wait_s: float) -> None:
        self._route = route
        self._ack_wait_s = ack_wait_s
        self._wakeup = Wakeup()
        route.pullers.append(self._wakeup)

    async def pull(self, limit: int) -> list[Delivery]:
        route = self._route
        await anyio.lowlevel.checkpoint()
        if not route.ready:
            await self._wakeup.wait(_PULL_WAIT_S)
        now = asyncio.get_running_loop().time()
        route.redeliver_overdue(now)
        deliveries = [
            Delivery(route.ready.popleft(), str(next(route.receipts)))
            for _ in range(min(limit, len(route.ready)))
        ]
        for body, receipt in deliveries:
            route.unacked[receipt] = (now + self._ack_wait_s, body)
        return deliveries

    async def ack(self, deliveries: Sequence[Delivery]) -> None:
        for delivery in deliveries:
            self._route.unacked.pop(delivery.receipt, None)

    async def give_back(self, deliveries: Sequence[Delivery]) -> None:
        held = [body for body, receipt in deliveries if self._route.unacked.pop(receipt, None)]
        if held:
            self._route.add(held)

    def interrupt(self) -> None:
        self._wakeup.set()

    async def close(self) -> None:
        self._route.pullers.remove(self._wakeup)


class MemoryQueue:
    def __init__(self, *, ack_wait_s: float = 10.0) -> None:
        self._ack_wait_s = ack_wait_s
        self._routes: defaultdict[str, _Route] = defaultdict(_Route)
        self._listeners: defaultdict[str, list[Callable[[bytes], None]]] = defaultdict(list)

    async def publish(self, route: str, bodies: Sequence[bytes]) -> None:
        self._routes[route].add(bodies)

    async def backlog(self, route: str) -> int:
        return len(self._routes[route].ready) + len(self._routes[route].unacked)

    async def subscribe(self, route: str) -> _MemorySubscription:
        return _MemorySubscription(self._routes[route], self._ack_wait_s)

    async def broadcast(self, topic: str, body: bytes = b"") -> None:
        for hear in self._listeners[topic]:
            hear(body)

    async def listen(self, topic: str, hear: Callable[[bytes], None]) -> None:
        self._listeners[topic].append(hear)
