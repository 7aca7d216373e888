"""Episode timeouts that count only the time in which an episode was able to run."""

import asyncio
from collections.abc import Callable
from contextvars import ContextVar

_SHORTEST_EXTENSION_S = 0.001


def _nothing() -> None:
    pass


class Stalls:
    """Time in which the event loop could not serve its episodes. This base class sees none."""

    def __init__(self) -> None:
        self.deadlines: set[Deadline] = set()

    def add(self, deadline: "Deadline") -> None:
        self.deadlines.add(deadline)

    def total_s(self) -> float:
        return 0.0


class Deadline:
    """Calls `on_expiry` after the timeout, plus any stall that this episode did not cause."""

    def __init__(self, stalls: Stalls, timeout_s: float, on_expiry: Callable[[], None]) -> None:
        self.timeout_s = timeout_s
        # For how long this episode itself has held the event loop.
        self.held_s = 0.0
        # It expired, so whatever is still running of the episode has been given up.
        self.is_abandoned = False
        self._stalls = stalls
        self._on_expiry = on_expiry
        self._loop = asyncio.get_running_loop()
        self._due = self._loop.time() + timeout_s - stalls.total_s()
        self._timer = self._loop.call_later(timeout_s, self._check)
        stalls.add(self)

    def remaining_s(self) -> float:
        return self._due + self._stalls.total_s() - self.held_s - self._loop.time()

    def is_overdue(self) -> bool:
        """Whether code of this episode that runs now has outstayed its timeout."""
        return self.is_abandoned or (self in self._stalls.deadlines and self.remaining_s() <= 0)

    def cancel(self) -> None:
        self._timer.cancel()
        # Its episode's task refers to it, and a cycle for each episode keeps the collector busy.
        self._on_expiry = _nothing
        self._stalls.deadlines.discard(self)

    def _check(self) -> None:
        if (remaining_s := self.remaining_s()) > _SHORTEST_EXTENSION_S:
            self._timer = self._loop.call_later(remaining_s, self._check)
        else:
            self._on_expiry()
            self.is_abandoned = True


# Set in an episode's task and inherited by the tasks it starts, so that a stall can be blamed.
current_deadline: ContextVar[Deadline | None] = ContextVar("dfah_deadline", default=None)
