"""The state of a run, as a pure function of its journal and its results in any order."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from enum import IntEnum
from heapq import nsmallest

from dfah_coordinator.evidence.history import History
from dfah_coordinator.gates.early import EarlyVerdict
from dfah_coordinator.runs.prefix import FinishedPrefix
from dfah_protocol.formats.journal import Entry, Release, Resume, WriteOff
from dfah_protocol.formats.pack import Outcome
from dfah_protocol.formats.plan import Attempt
from dfah_protocol.money import cost_micros
from dfah_protocol.plan import Plan
from dfah_protocol.records.gate import GatePolicy


class AttemptState(IntEnum):
    """What became of an attempt. An episode has the highest state among its attempts."""

    UNRELEASED = 0
    WITHDRAWN = 1
    INTERRUPTED = 2
    LOST = 3
    OPEN = 4
    FAILED = 5
    VALID = 6


_PAID_LOSSES = (AttemptState.INTERRUPTED, AttemptState.LOST)


class Ledger:
    def __init__(self, plan: Plan) -> None:
        self.plan = plan
        self.history = History(plan)
        self.spent_micros = 0
        # The attempts that were charged without a known cost, and what the others cost.
        self.unknown_costs = 0
        self.known_cost_micros = 0
        self.reserved_micros = 0
        self.highest_cost_micros = 0
        self.open_count = 0
        self.result_count = 0
        # The number of the latest Resume in the journal, or 0.
        self.resumed_at = 0
        self.episodes_by_state = Counter[int]({AttemptState.UNRELEASED: plan.episodes})
        # One byte an episode. Only the few that were refilled need more.
        self._first_states = bytearray(plan.episodes)
        self._refill_states: dict[int, list[int]] = {}
        self._open_refills: set[Attempt] = set()
        # Episodes with only lost or withdrawn attempts, by how many of those were paid for.
        self._unfilled: defaultdict[int, set[int]] = defaultdict(set)
        self._prefix: FinishedPrefix | None = None

    def apply(self, entry: Entry) -> None:
        self.history.apply(entry)
        if isinstance(entry, Release):
            self._release(entry)
        elif isinstance(entry, Resume):
            self.resumed_at = self.history.entries - 1
            self._prefix = None
        elif isinstance(entry, WriteOff):
            for attempt in entry.interrupted:
                if self.state(attempt) == AttemptState.OPEN:
                    self.spent_micros += self._close(attempt, AttemptState.INTERRUPTED)
                    self.unknown_costs += 1
            for attempt in entry.withdrawn:
                if self.state(attempt) == AttemptState.OPEN:
                    self._close(attempt, AttemptState.WITHDRAWN)

    def record(self, outcome: Outcome) -> bool:
        """Count the result of a released attempt. False if it was counted before."""
        is_new = self._count(outcome)
        if self.history.controls.stop_early:
            self._current_prefix().add(outcome)
        return is_new

    def _count(self, outcome: Outcome) -> bool:
        attempt = outcome.attempt
        before = self.state(attempt)
        after = AttemptState.VALID
        if outcome.error_kind is not None:
            after = AttemptState.LOST if outcome.lost else AttemptState.FAILED
        if before == AttemptState.OPEN:
            self._close(attempt, after)
        elif before == AttemptState.INTERRUPTED:
            self.spent_micros -= self.history.release_of(attempt)[1]
            self.unknown_costs -= 1
            self._set_state(attempt, after)
        else:
            return False
        cost = cost_micros(outcome.cost_usd)
        self.spent_micros += cost
        if outcome.cost_known:  # Otherwise it is a reservation, perhaps one since lowered.
            self.highest_cost_micros = max(self.highest_cost_micros, cost)
            self.known_cost_micros += cost
        else:
            self.unknown_costs += 1
        self.result_count += 1
        return True

    def state(self, attempt: Attempt) -> int:
        if attempt.number == 0:
            return self._first_states[attempt.episode]
        return self._refill_states[attempt.episode][attempt.number - 1]

    def open_attempts(self) -> Iterator[Attempt]:
        episode = self._first_states.find(AttemptState.OPEN)
        while episode >= 0:
            yield Attempt(episode)
            episode = self._first_states.find(AttemptState.OPEN, episode + 1)
        yield from sorted(self._open_refills)

    def open_blocks(self) -> set[int]:
        size = self.plan.block_episodes
        blocks = {attempt.episode // size for attempt in self._open_refills}
        episode = self._first_states.find(AttemptState.OPEN)
        while episode >= 0:
            blocks.add(episode // size)
            episode = self._first_states.find(AttemptState.OPEN, (episode // size + 1) * size)
        return blocks

    def wanted_refills(self, most: int) -> list[Attempt]:
        """The next attempt of episodes with only lost or withdrawn ones, up to the limit."""
        limit = self.history.controls.refill
        wanted = [
            episode
            for losses, episodes in self._unfilled.items()
            if losses <= limit
            for episode in episodes
        ]
        return [Attempt(each, len(self._states_of(each))) for each in nsmallest(most, wanted)]

    def finished_prefix(self) -> FinishedPrefix | None:
        """None unless the run may stop early."""
        if not self.history.controls.stop_early:
            return None
        (prefix := self._current_prefix()).advance(self._paid_attempts)
        return prefix

    def _current_prefix(self) -> FinishedPrefix:
        if self._prefix is None:
            policy = GatePolicy.model_validate(self.history.controls.policy)
            verdict = EarlyVerdict(policy, self.plan)
            self._prefix = FinishedPrefix(self.plan, self.history, verdict)
        return self._prefix

    def _paid_attempts(self, episodes: range) -> dict[Attempt, bool] | None:
        paid = {}
        for episode in episodes:
            states = self._states_of(episode)
            losses = sum(each in _PAID_LOSSES for each in states)
            wants_refill = (
                max(states) < AttemptState.OPEN and losses <= self.history.controls.refill
            )
            if wants_refill or AttemptState.OPEN in states:
                return None
            for number, state in enumerate(states):
                if state != AttemptState.WITHDRAWN:
                    paid[Attempt(episode, number)] = state != AttemptState.INTERRUPTED
        return paid

    def _states_of(self, episode: int) -> list[int]:
        return [self._first_states[episode], *self._refill_states.get(episode, ())]

    def _release(self, release: Release) -> None:
        first = release.first_episodes(self.plan.design.replays)
        self._first_states[first.start : first.stop] = bytes([AttemptState.OPEN]) * len(first)
        self.episodes_by_state[AttemptState.UNRELEASED] -= len(first)
        self.episodes_by_state[AttemptState.OPEN] += len(first)
        for attempt in release.refills:
            self._refill_states.setdefault(attempt.episode, []).append(AttemptState.UNRELEASED)
            self._set_state(attempt, AttemptState.OPEN)
        released = len(first) + len(release.refills)
        self.open_count += released
        self.reserved_micros += released * release.reservation_micros

    def _close(self, attempt: Attempt, state: AttemptState) -> int:
        reservation = self.history.release_of(attempt)[1]
        self.open_count -= 1
        self.reserved_micros -= reservation
        self._set_state(attempt, state)
        return reservation

    def _set_state(self, attempt: Attempt, state: AttemptState) -> None:
        episode = attempt.episode
        if self._prefix is not None and episode < self._prefix.episodes:
            self._prefix = None  # A late result or a refill has changed a group that it counted.
        before = max(self._states_of(episode))
        if attempt.number == 0:
            self._first_states[episode] = state
        else:
            self._refill_states[episode][attempt.number - 1] = state
            (self._open_refills.add if state == AttemptState.OPEN else self._open_refills.discard)(
                attempt
            )
        states = self._states_of(episode)
        after = max(states)
        self.episodes_by_state[before] -= 1
        self.episodes_by_state[after] += 1
        if before < AttemptState.OPEN:
            for episodes in self._unfilled.values():
                episodes.discard(episode)
        if after < AttemptState.OPEN:
            self._unfilled[sum(each in _PAID_LOSSES for each in states)].add(episode)
