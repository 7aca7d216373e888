"""Lets a crowd of runs use one build's workers in turn.

An equal share for each would be a slot or less. Every request to the store would then serve one
episode, where in a turn it serves many, and a run that waits for its turn needs almost none.
"""

import asyncio
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass
from math import inf

# Up to this many runs share the slots at the same time.
_MOST_AT_ONCE = 8
# Open attempts for each slot: one runs, and one waits in the queue or for its result to be read.
_OPEN_PER_SLOT = 2
# Turns hold this much of the recent throughput too, so that fast agents never wait for a pass.
LOOKAHEAD_S = 0.5
# A run that has not spoken for this long hangs in its store, and must not hold up the others.
_SILENT_S = 6.0


@dataclass
class Place:
    """One run's place in the line. The run keeps the first three fields up to date."""

    # How many episodes it has yet to release, if it takes turns.
    left: int = 0
    # Its open attempts, if they take up slots.
    held: int = 0
    is_ready: bool = False
    on_turn: Callable[[], None] = lambda: None
    # The size of the turn that it has been given and has not used.
    turn: int = 0
    # Time in slots. The run that has had the least goes next.
    used_s: float = 0.0
    spoke_at: float = -inf


class Turns:
    def __init__(self) -> None:
        self.places: dict[str, Place] = {}
        # How many runs of other coordinators take turns on these workers.
        self.elsewhere = 0
        self.is_crowded = False
        self.size = 1
        self._level_s = 0.0
        self._quick_results: deque[tuple[float, int]] = deque()

    def charge(self, place: Place, used_s: float, quick_results: int) -> None:
        if self.is_crowded:
            place.used_s += used_s
            if quick_results:
                self._quick_results.append((_now(), quick_results))

    def hanging(self) -> list[str]:
        """The runs that have made no pass for a while. In a crowd, passes are rare anyway."""
        oldest = -inf if self.is_crowded else _now() - _SILENT_S / 2
        return [name for name, place in self.places.items() if place.spoke_at < oldest]

    def update(self, name: str, place: Place, slots: int) -> None:
        """Take note of a run's place, and give out the turns that the slots have room for."""
        self.places[name] = place
        now = place.spoke_at = _now()
        # A run saves up no time while it is away, or it would then keep the others waiting.
        place.used_s = max(place.used_s, self._level_s)
        takers = sum(each.left > 0 for each in self.places.values())
        self.is_crowded = takers + self.elsewhere > _MOST_AT_ONCE
        if not (self.is_crowded and place.is_ready):
            place.turn = 0
        while self._quick_results and self._quick_results[0][0] < now - LOOKAHEAD_S:
            self._quick_results.popleft()
        if self.is_crowded:
            quick = sum(count for _, count in self._quick_results)
            self.size = max(1, slots // 2 + quick // 4)
            ours = _OPEN_PER_SLOT * slots * takers / (takers + self.elsewhere)
            self._give_turns(max(1.0, ours + quick), now)

    def _give_turns(self, room: float, now: float) -> None:
        places = self.places.values()
        room -= sum(each.held + each.turn for each in places if now - each.spoke_at < _SILENT_S)
        if room <= 0:
            return
        ready = (each for each in places if each.is_ready and not each.turn)
        for place in sorted(ready, key=lambda each: (each.used_s, each.left)):
            place.turn, place.spoke_at = self.size, now
            self._level_s = max(self._level_s, place.used_s)
            place.on_turn()
            if (room := room - min(self.size, place.left)) <= 0:
                return


def _now() -> float:
    return asyncio.get_running_loop().time()
