"""Keeps trying one run's requests, and notices when its store holds the run up."""

import asyncio
from collections.abc import Awaitable, Callable
from typing import TypeVar

from dfah_protocol.errors import StoreError
from dfah_protocol.obstacles import Obstacle
from dfah_storage.claims import FalseConflictError
from dfah_worker.service.retries import RetryPolicy

_Result = TypeVar("_Result")
# A run gives up its slots once a request has failed this often, or has taken this long.
_FAILURES = 3
SILENCE_S = 2.0


class Patience:
    """`on_hold_up` is given the activity and the cause, and puts its obstacle in `held_up`."""

    def __init__(
        self,
        url: str,
        retries: RetryPolicy,
        on_hold_up: Callable[[str, str], None],
        on_relief: Callable[[], None],
    ) -> None:
        self._url = url
        self._retries = retries
        self._on_hold_up = on_hold_up
        self._on_relief = on_relief
        # By activity: whether its last request failed, and why it is held up.
        self.failing: set[str] = set()
        self.held_up: dict[str, Obstacle] = {}

    async def keep_trying(
        self, activity: str, request: Callable[[], Awaitable[_Result]]
    ) -> _Result:
        failures = 0

        def note(error: StoreError) -> None:
            nonlocal failures
            self.failing.add(activity)
            failures += not isinstance(error, FalseConflictError)
            if failures >= _FAILURES:
                self._on_hold_up(activity, str(error))

        def note_silence() -> None:
            if activity not in self.held_up and not timer.cancelled():
                self._on_hold_up(activity, f"{self._url} does not answer")

        timer = asyncio.get_running_loop().call_later(SILENCE_S, note_silence)
        try:
            return await self._retries.keep_trying(request, note)
        finally:
            timer.cancel()
            self.failing.discard(activity)
            if self.held_up.pop(activity, None):
                self._on_relief()
