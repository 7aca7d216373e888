"""How many attempts a run may have open, and how often its coordinator must look at it."""

from collections import deque
from collections.abc import Callable

from dfah_coordinator.runs.decide import next_release
from dfah_coordinator.runs.ledger import AttemptState, Ledger
from dfah_coordinator.runs.limiter import TicketLimiter
from dfah_coordinator.runs.live_workers import LiveWorkers
from dfah_coordinator.runs.turns import LOOKAHEAD_S, Place
from dfah_protocol.builds import route_of
from dfah_protocol.formats.pack import Outcome

# The runs that wait for a turn are looked at one in this long. Commands announce their changes, so
# a look only finds what was done to a folder by hand.
_LOOK_GAP_S = 0.5
_LONGEST_GATHERING_S = 1.0


class Window:
    def __init__(
        self,
        name: str,
        ledger: Ledger,
        limiter: TicketLimiter,
        workers: LiveWorkers,
        now: Callable[[], float],
        on_turn: Callable[[], None],
    ) -> None:
        self._name = name
        self._ledger = ledger
        self._limiter = limiter
        self._workers = workers
        self._now = now
        self._route = route_of(ledger.plan.manifest)
        self._turns = workers.shares.turns(self._route)
        self._place = Place(on_turn=on_turn)
        self._has_looked = False
        # Of the results of the current look.
        self._results = self._quick_results = 0
        self._used_s = 0.0
        self._recent_results: deque[tuple[float, int]] = deque()
        self._episode_s = 0.0
        # How many slots it can use, or None if it would take more than it has.
        self.demand: int | None = 0

    @property
    def takes_turns(self) -> bool:
        """Whether it would, in a crowd."""
        return self._place.left > 0

    @property
    def is_in_crowd(self) -> bool:
        return self._turns.is_crowded and not self._limiter.is_active

    @property
    def is_resting(self) -> bool:
        """Whether it waits for its turn, with nothing under way."""
        return self.is_in_crowd and self.takes_turns and not self._ledger.open_count

    @property
    def rest_s(self) -> float:
        """How long a resting run goes without a look at the store."""
        return _LOOK_GAP_S * len(self._turns.places)

    @property
    def gathering_s(self) -> float:
        """How long to let results gather, while other runs or its own queue fill the slots."""
        if self._limiter.is_active or not self._ledger.open_count:
            return 0.0
        if self.is_in_crowd:
            return min(self._episode_s / 3, _LONGEST_GATHERING_S)
        if not self._ledger.episodes_by_state[AttemptState.UNRELEASED]:
            return 0.0  # It would only end later.
        queued = self._ledger.open_count - self._workers.slots(self._route)
        # Half of the lookahead lasts several times as long as the wait.
        return LOOKAHEAD_S / 10 if 2 * queued >= self._lookahead() > 0 else 0.0

    def observe(self, outcome: Outcome) -> None:
        self._results += 1
        self._used_s += outcome.latency_us / 1e6
        # Slow episodes end in waves, which would look like a high throughput.
        self._quick_results += outcome.latency_us < LOOKAHEAD_S * 1e6

    def end_look(self) -> None:
        # The first look finds the results of all time, which say nothing about the pace.
        if self._has_looked and self._results:
            self._recent_results.append((self._now(), self._quick_results))
            self._turns.charge(self._place, self._used_s, self._quick_results)
            self._episode_s = self._used_s / self._results
        self._has_looked, self._results, self._quick_results, self._used_s = True, 0, 0, 0.0

    def size(self, trial: int | None, *, is_waiting: bool) -> int | None:
        """Enough to keep the workers busy, and no more. None if it is not this run's turn.

        `trial` is the breaker's limit. A run that `is_waiting` could not use a free slot.
        """
        ledger, place = self._ledger, self._place
        slots = self._workers.slots(self._route)
        wants_more = next_release(ledger, 1) is not None
        self.demand = 0 if is_waiting else self._demand(wants_more=wants_more)
        share = self._workers.shares.window(self._route, self._name, slots, self.demand)
        # Until the first result, nothing is known about what an episode costs.
        caps = (None if ledger.result_count else slots, trial)
        limits = [n for n in (*caps, ledger.history.controls.max_in_flight) if n is not None]
        is_limited = self._limiter.is_active
        unreleased = ledger.episodes_by_state[AttemptState.UNRELEASED]
        place.left = max(1, unreleased) if wants_more and not is_limited else 0
        # With no slots at all, one run's tickets are enough to show a worker that it is wanted.
        place.held = 0 if is_limited or (is_waiting and slots) else ledger.open_count
        is_low = 2 * ledger.open_count <= min([self._turns.size, *limits])
        place.is_ready = self.takes_turns and is_low
        self._turns.update(self._name, place, slots)
        if not (self.is_in_crowd and self.takes_turns):
            return min([share + self._lookahead(), *limits])
        return min([ledger.open_count + place.turn, *limits]) if place.turn else None

    def note_release(self) -> None:
        place = self._place
        place.turn, place.held, place.is_ready = 0, self._ledger.open_count, False

    def leave(self) -> None:
        """The other runs can use its share."""
        self._place.turn = self.demand = 0
        self._workers.shares.leave(self._route, self._name)

    def _lookahead(self) -> int:
        while self._recent_results and self._recent_results[0][0] < self._now() - LOOKAHEAD_S:
            self._recent_results.popleft()
        return sum(count for _, count in self._recent_results)

    def _demand(self, *, wants_more: bool) -> int | None:
        if self._limiter.held:
            return len(self._limiter.offered)
        return (
            self._ledger.history.controls.max_in_flight if wants_more else self._ledger.open_count
        )
