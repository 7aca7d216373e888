"""The queue interface. A queue may lose, repeat, delay and reorder anything."""

from collections.abc import Callable, Sequence
from typing import NamedTuple, Protocol


class Delivery(NamedTuple):
    body: bytes
    receipt: str


class Subscription(Protocol):
    """One worker's share of a route. A delivery that is never acked comes again."""

    async def pull(self, limit: int) -> list[Delivery]:
        """Up to `limit` tickets, as soon as there is one. Empty after about a second of none."""

    async def ack(self, deliveries: Sequence[Delivery]) -> None:
        """These need not come again. Never raises: a lost ack only repeats a hint."""

    async def give_back(self, deliveries: Sequence[Delivery]) -> None:
        """Offer these to another worker now. Never raises."""

    def interrupt(self) -> None:
        """Make the current or next `pull` return without waiting."""

    async def close(self) -> None:
        """Stop receiving, and give back what arrived but was never pulled."""


class Queue(Protocol):
    async def publish(self, route: str, bodies: Sequence[bytes]) -> None:
        """Add tickets. On QueueError any number of them may have been added."""

    async def backlog(self, route: str) -> int:
        """Tickets that are not acked yet. Raises QueueError."""

    async def subscribe(self, route: str) -> Subscription: ...

    async def broadcast(self, topic: str, body: bytes = b"") -> None:
        """Tell whoever listens now. Never raises."""

    async def listen(self, topic: str, hear: Callable[[bytes], None]) -> None:
        """Call `hear` with each broadcast, for as long as the queue is open."""
