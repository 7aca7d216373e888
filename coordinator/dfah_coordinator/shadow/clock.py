"""A wall clock that does not follow a brief jump.

A stream closes windows, deletes inputs and starts a new day's budget by the time of day, and none
of that can be undone when the clock comes back.
"""

import time
from collections.abc import Callable

from dfah_protocol.log import log

# A smaller difference between two clocks is drift, and a larger one is a jump.
DRIFT_S = 30.0
BELIEVED_AFTER_S = 300.0


class SteadyClock:
    def __init__(
        self, wall: Callable[[], float] = time.time, monotonic: Callable[[], float] = time.monotonic
    ) -> None:
        self._wall = wall
        self._monotonic = monotonic
        self._offset = wall() - monotonic()
        # The offset of a jump that is not believed yet, and when it was first seen.
        self._jump: tuple[float, float] | None = None

    def __call__(self) -> float:
        ticks = self._monotonic()
        offset = self._wall() - ticks
        if abs(offset - self._offset) <= DRIFT_S:
            self._offset, self._jump = offset, None
        elif self._jump is None or abs(offset - self._jump[0]) > DRIFT_S:
            self._jump = offset, ticks
            seconds = round(offset - self._offset)
            log.warning("clock_jumped", seconds=seconds, action="ignored unless it lasts 5 minutes")
        elif ticks - self._jump[1] >= BELIEVED_AFTER_S:
            self._offset, self._jump = offset, None
        return ticks + self._offset
