"""Closes connections that have no request under way, so that they cannot crowd others out.

uvicorn times only the silence after an answer, and any byte ends that.
"""

from collections.abc import Iterable
from typing import Any

FIRST_REQUEST_S = 10.0
KEEP_ALIVE_S = 120
# Well below the usual limit of 1,024 descriptors. Beyond it, the longest idle are closed.
_MOST_IDLE = 512


class IdleConnections:
    def __init__(self) -> None:
        # For each, its last request and since when it has been idle, the longest idle first.
        self._idle: dict[Any, tuple[object, float]] = {}

    def sweep(self, connections: Iterable[Any], now: float) -> None:
        """The connections are uvicorn's protocols. `cycle` is the latest request of one."""
        idle = {each for each in connections if each.cycle is None or each.cycle.response_complete}
        self._idle = {
            each: seen
            for each, seen in self._idle.items()
            if each in idle and each.cycle is seen[0]
        }
        for each in idle:
            self._idle.setdefault(each, (each.cycle, now))
        surplus = len(self._idle) - _MOST_IDLE
        for position, (each, (request, since)) in enumerate(self._idle.items()):
            allowed_s = FIRST_REQUEST_S if request is None else KEEP_ALIVE_S
            if position < surplus or now - since > allowed_s:
                each.transport.abort()
