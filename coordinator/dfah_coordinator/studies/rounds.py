"""Decides how far a study's runs may go next. All of them take the same cases in the same order."""

from bisect import bisect_right
from collections.abc import Sequence
from typing import NamedTuple

_ROUNDS = 20
# A round ends with idle workers, so it must not be tiny. Within one, variants may drift apart.
_FEWEST_CASES, _MOST_CASES = 4, 200


class RoundState(NamedTuple):
    """A run between two rounds."""

    groups: int
    released_groups: int
    replays: int
    # Spent, or reserved for attempts that are still open.
    committed_micros: int
    reservation_micros: int
    refill: int
    # Episodes that were lost, or withdrawn at a halt, and are to be runs_so_far again.
    wanted_refills: int

    def attempts_to_reach(self, groups: int) -> int:
        """The most that it can take, refills included."""
        new_episodes = max(0, groups - self.released_groups) * self.replays
        return (new_episodes + self.wanted_refills) * (1 + self.refill)

    def cap_to_reach(self, groups: int) -> int:
        return self.committed_micros + self.attempts_to_reach(groups) * self.reservation_micros


def next_round(states: Sequence[RoundState], budget_micros: int | None) -> int | None:
    """The number of cases that every run is to reach. None if nothing more is needed or fits."""
    groups, reached = states[0].groups, min(each.released_groups for each in states)
    step = min(_MOST_CASES, max(_FEWEST_CASES, -(-groups // _ROUNDS)))
    targets = range(reached, min(groups, reached + step) + 1)
    if budget_micros is not None:
        affordable = bisect_right(
            targets,
            budget_micros,
            key=lambda target: sum(s.cap_to_reach(target) for s in states),
        )
        targets = targets[:affordable]
    if targets and any(each.attempts_to_reach(targets[-1]) for each in states):
        return targets[-1]
    return None
