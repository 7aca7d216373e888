"""Stops a run whose episodes all fail, before it spends its budget on nothing."""

from collections import Counter
from collections.abc import Callable

from dfah_coordinator.runs.ledger import Ledger
from dfah_protocol.formats.pack import INTERRUPTED, SETUP_FAILED, Outcome

# Each of these counts failures since the last valid episode.
_REFUSALS = 20
_FAILURES_AT_THE_START = 30
_FAILURES_LATER = 200
_LOSSES = 12
# A provider under load usually recovers, and workers slow down meanwhile.
_OUTAGE_S = 60.0
# Up to this size a run costs little to finish, and even one usable group is worth reporting.
_SMALL_RUN = 250
_WORTH_SAVING = 20
_FEWEST_ON_TRIAL = 4
# A wrong key fails sooner than this.
_TRIAL_S = 3.0
_REFUSAL_HINTS = {401: "check the API key", 402: "check the account's credit"}


def _cause(outcome: Outcome) -> str:
    if outcome.error_kind == SETUP_FAILED:
        return f"{SETUP_FAILED}; the worker's log names the hook or the server"
    if (status := outcome.refused_status) is None:
        return str(outcome.error_kind)
    if not status:
        return f"{outcome.error_kind}, whose text blames the API key; check the key"
    hint = _REFUSAL_HINTS.get(status, "check the API key's permissions")
    return f"{outcome.error_kind}, the provider refused the account (HTTP {status}); {hint}"


class Breaker:
    """Judges the results of what was released since the run was opened or last resumed."""

    def __init__(self, ledger: Ledger, now: Callable[[], float]) -> None:
        self._ledger = ledger
        self._now = now
        self._resumed_at = ledger.resumed_at
        self._has_worked = False
        self._causes: Counter[str] = Counter()
        self._clear()

    def _clear(self) -> None:
        self._causes.clear()
        self._refusals = self._failures = 0
        self._failed_groups: set[int] = set()
        self._loss_times: list[float] = []

    def _follow_resumes(self) -> None:
        if self._resumed_at != self._ledger.resumed_at:
            self._resumed_at, self._has_worked = self._ledger.resumed_at, False
            self._clear()

    def observe(self, outcome: Outcome) -> None:
        ledger = self._ledger
        if ledger.resumed_at:
            self._follow_resumes()
            if ledger.history.release_of(outcome.attempt)[0] < ledger.resumed_at:
                return
        if outcome.error_kind is None:
            self._has_worked = True
            if self._causes:
                self._clear()
            return
        self._causes[_cause(outcome)] += 1
        # A set-up that has never worked is a mistake, and no outage that waiting would end.
        never_set_up = outcome.error_kind == SETUP_FAILED and not self._has_worked
        if outcome.refused_status is not None or never_set_up:
            self._refusals += 1
        elif outcome.lost:
            self._loss_times.append(self._now())
        else:
            self._failures += 1
            self._failed_groups.add(outcome.episode // ledger.plan.design.replays)

    def observe_interrupted(self, count: int) -> None:
        """Workers come and go. Only if nothing has ever worked may the agent be killing them."""
        self._follow_resumes()
        if not self._has_worked:
            self._causes[f"{INTERRUPTED}, their workers died; try --isolation process"] += count
            self._loss_times += [self._now()] * count

    def trial_window(self, survived_s: Callable[[], float]) -> int | None:
        """How many attempts may be open while none has worked yet. None once any number may."""
        self._follow_resumes()
        if self._has_worked or self._ledger.plan.episodes <= _SMALL_RUN:
            return None
        if not self._causes and survived_s() > _TRIAL_S:
            return None
        return max(_FEWEST_ON_TRIAL, _FAILURES_AT_THE_START - self._causes.total())

    def halt_reason(self, unstarted: int) -> str | None:
        """Why the run should stop now, given how many episodes that would save."""
        self._follow_resumes()
        if unstarted < _WORTH_SAVING or not self._is_tripped():
            return None
        cause, count = self._causes.most_common(1)[0]
        total = self._causes.total()
        return (
            f"{total} episodes in a row failed, {'all' if count == total else count} with {cause}"
        )

    def _is_tripped(self) -> bool:
        losses = self._loss_times
        if self._refusals >= _REFUSALS or (
            len(losses) >= _LOSSES and losses[-1] - losses[0] >= _OUTAGE_S
        ):
            return True
        needed = _FAILURES_LATER if self._has_worked else _FAILURES_AT_THE_START
        if self._ledger.plan.episodes <= _SMALL_RUN or self._failures < needed:
            return False
        # A case tends to fail in all of its replays, so a few cases prove little.
        return 5 * len(self._failed_groups) >= needed or self._failures >= 2 * needed
