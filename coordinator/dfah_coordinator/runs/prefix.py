"""Hands a run's finished groups to its early verdict, in the plan's order.

Quick episodes may differ from slow ones, so a group waits until all before it have finished.
"""

from collections import defaultdict
from collections.abc import Callable

from dfah_coordinator.evidence.history import History
from dfah_coordinator.evidence.walk import groups_of, interrupted_outcome
from dfah_coordinator.gates.early import EarlyVerdict
from dfah_protocol.formats.pack import Outcome
from dfah_protocol.formats.plan import Attempt
from dfah_protocol.plan import Plan

# Groups past the prefix are paid for before they can count, so only this many are released,
# or this share of the prefix if that is more.
_GROUPS_AHEAD, _SHARE_AHEAD = 32, 0.2


class FinishedPrefix:
    def __init__(self, plan: Plan, history: History, verdict: EarlyVerdict) -> None:
        self._plan, self._history = plan, history
        self.verdict = verdict
        self.groups = 0
        # Whether the next group has finished, but its results came before this object was made.
        self.lacks_results = False
        self._waiting: defaultdict[int, dict[tuple[int, int], Outcome]] = defaultdict(dict)

    @property
    def episodes(self) -> int:
        return self.groups * self._plan.design.replays

    @property
    def most_released_groups(self) -> int:
        # A verdict with no figure beside it would say little, so at least one case is played.
        if self.verdict.passed is not None and self._history.released_groups:
            return 0
        return self.groups + max(_GROUPS_AHEAD, int(_SHARE_AHEAD * self.groups))

    def add(self, outcome: Outcome) -> None:
        group = outcome.episode // self._plan.design.replays
        if group >= self.groups:
            self._waiting[group][outcome.attempt] = outcome
            self.verdict.add_episode(self._plan.tasks[group], outcome)

    def advance(self, paid_attempts: Callable[[range], dict[Attempt, bool] | None]) -> None:
        """`paid_attempts` says of each whether it has a result, or None if more are to come."""
        plan, self.lacks_results = self._plan, False
        while self.groups < self._history.released_groups:
            episodes = range(self.episodes, self.episodes + plan.design.replays)
            if (attempts := paid_attempts(episodes)) is None:
                return
            outcomes = self._waiting[self.groups]
            if any(has_result and each not in outcomes for each, has_result in attempts.items()):
                self.lacks_results = True
                return
            for attempt in attempts:
                if attempt not in outcomes:
                    outcomes[attempt] = interrupted_outcome(self._history, attempt)
            self.verdict(*groups_of(plan, episodes, self._waiting.pop(self.groups)))
            self.groups += 1
