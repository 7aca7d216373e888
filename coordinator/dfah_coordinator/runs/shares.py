"""Divides the workers of one build among the runs that want them."""

from collections import defaultdict
from collections.abc import Iterable
from math import ceil

from dfah_coordinator.runs.peers import Elsewhere
from dfah_coordinator.runs.turns import Turns

# A ticket for each slot waits in the queue, so that no worker ever waits for the coordinator.
_ALONE = 2.0
# Less when runs compete: otherwise one with slow episodes would come to hold every slot.
_TOGETHER = 1.25


class Shares:
    def __init__(self) -> None:
        self._demands: defaultdict[str, dict[str, int | None]] = defaultdict(dict)
        self._demands_elsewhere: dict[str, list[int | None]] = {}
        self._turns: defaultdict[str, Turns] = defaultdict(Turns)

    def turns(self, route: str) -> Turns:
        return self._turns[route]

    def note_elsewhere(self, runs: Iterable[Elsewhere]) -> None:
        """The runs of other coordinators want the same workers."""
        self._demands_elsewhere = {}
        for turns in self._turns.values():
            turns.elsewhere = 0
        for agent, run in runs:
            self._demands_elsewhere.setdefault(agent.build, []).append(run.demand)
            self._turns[agent.build].elsewhere += run.takes_turns

    def window(self, route: str, run: str, slots: int, demand: int | None) -> int:
        """How many attempts a run may have open.

        `demand` is how many slots the run can use, or None if it would take all that it gets. What
        one run cannot use goes to the others.
        """
        demands = self._demands[route]
        demands[run] = demand
        absent = {run, *self._turns[route].hanging()}
        others = [each for name, each in demands.items() if name not in absent]
        others += self._demands_elsewhere.get(route, ())
        sharers = len(others) + 1
        left = slots * (_TOGETHER if None in others else _ALONE)
        for modest in sorted(each for each in others if each is not None):
            if modest * sharers > left:
                break
            left, sharers = left - modest, sharers - 1
        return ceil(left / sharers)

    def leave(self, route: str, run: str) -> None:
        self._turns[route].places.pop(run, None)
        self._demands[route].pop(run, None)
        if not self._demands[route]:
            del self._demands[route]
