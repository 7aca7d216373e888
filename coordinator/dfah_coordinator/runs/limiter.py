"""Holds tickets back, so that a run stays under its `max_rate` and `max_in_flight`.

Every coordinator walks the released attempts in the same order, and only as fast as the limits
allow. Two of them therefore offer the same attempts twice, never twice as many.
"""

from collections import deque
from collections.abc import Callable
from math import ceil, inf
from random import Random

from dfah_coordinator.runs.ledger import AttemptState
from dfah_coordinator.runs.view import RunView
from dfah_protocol.formats.journal import Release
from dfah_protocol.formats.plan import Attempt, Design
from dfah_storage.claims import claimed_among

# This much of the rate may wait in the queue, which is the most that late workers find there.
_QUEUED_S = 0.25
# A pass that comes late by up to this much catches up, as far as the last second leaves room.
_CATCH_UP_S = 0.1
_STALLED_S = 1.0


def ticket_order(design: Design, number: int, release: Release) -> list[Attempt]:
    """Shuffled, so that a case's replays do not share a worker, and with it a provider's cache."""
    attempts = release.attempts(design.replays)
    Random(f"{design.seed}/{number}").shuffle(attempts)
    return attempts


class TicketLimiter:
    def __init__(self, view: RunView, now: Callable[[], float]) -> None:
        self._view = view
        self._now = now
        self._records_read = 0
        self.held: deque[Attempt] = deque()
        self.offered: set[Attempt] = set()
        self._unclaimed_since: dict[Attempt, float] = {}
        self._next_at = now()
        self._sent_at: deque[float] = deque()

    @property
    def is_active(self) -> bool:
        controls = self._view.history.controls
        return controls.max_rate is not None or controls.max_in_flight is not None

    def wait_s(self) -> float:
        """How long until a ticket may be due, unless a result makes it so."""
        limit = self._view.history.controls.max_in_flight or inf
        if not self.held or len(self.offered) >= limit:
            return inf
        now = self._now()
        # Nothing announces a claim, so it is looked for, ever less often.
        waited_s = now - min(self._unclaimed_since.values(), default=now)
        return self._next_at - now if self._next_at > now else waited_s / 4

    async def take_due(self) -> list[Attempt]:
        """The attempts whose tickets may be sent now."""
        if not self.is_active:
            self._records_read = 0
            self.held.clear()
            self.offered.clear()
            return []
        self._follow_ledger()
        controls = self._view.history.controls
        room = len(self.held)
        if controls.max_in_flight is not None:
            room = min(room, controls.max_in_flight - len(self.offered))
        if controls.max_rate is not None and room > 0:
            room = min(room, await self._room_at(controls.max_rate))
        taken = [self.held.popleft() for _ in range(room)]
        due = [each for each in taken if self._view.ledger.state(each) == AttemptState.OPEN]
        self.offered.update(due)
        if controls.max_rate is not None:
            self._next_at += len(taken) / controls.max_rate
            self._unclaimed_since |= dict.fromkeys(due, self._now())
            self._sent_at += [self._now()] * len(due)
        return due

    def _follow_ledger(self) -> None:
        view, rate = self._view, self._view.history.controls.max_rate
        for record in view.journal.records[self._records_read :]:
            if isinstance(record.entry, Release):
                self.held += ticket_order(view.plan.design, record.number, record.entry)
                self._skip_ended(rate)
        self._records_read = len(view.journal.records)
        self._skip_ended(rate)
        self.offered = {
            each for each in self.offered if view.ledger.state(each) == AttemptState.OPEN
        }

    def _skip_ended(self, rate: float | None) -> None:
        while self.held and self._view.ledger.state(self.held[0]) != AttemptState.OPEN:
            self.held.popleft()
            if rate is not None:
                # Another coordinator offered it. Going on at once would add our rate to theirs.
                self._next_at = self._now() + 1 / rate

    async def _room_at(self, rate: float) -> int:
        if self._now() < self._next_at:
            return 0
        view, waiting = self._view, self._unclaimed_since
        unanswered = [each for each in waiting if each in self.offered]
        claimed = set(await claimed_among(view.run, view.plan.block_episodes, unanswered))
        self._unclaimed_since = {each: waiting[each] for each in unanswered if each not in claimed}
        now = self._now()
        self._next_at = max(self._next_at, now - _CATCH_UP_S)
        taken = waiting.keys() - self._unclaimed_since.keys()
        # Tickets that lay in the queue were started together just now, so they count from now.
        if stalled := sum(now - waiting[each] > _STALLED_S + 1 / rate for each in taken):
            self._next_at = now + stalled / rate
            return 0
        earned = int((now - self._next_at) * rate) + 1
        while self._sent_at and self._sent_at[0] <= now - 1:
            self._sent_at.popleft()
        unused = max(0, ceil(rate) - len(self._sent_at))
        return min(earned, unused, ceil(rate * _QUEUED_S) - len(self._unclaimed_since))
