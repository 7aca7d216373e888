"""Drives one run to its seal. Any number of drivers may do so at once."""

import asyncio
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from math import inf

from dfah_coordinator.runs.breaker import Breaker
from dfah_coordinator.runs.decide import decide, forced_stop
from dfah_coordinator.runs.ledger import AttemptState
from dfah_coordinator.runs.limiter import TicketLimiter, ticket_order
from dfah_coordinator.runs.live_workers import LiveWorkers
from dfah_coordinator.runs.sealing import seal, write_missing_reports
from dfah_coordinator.runs.sweep import Sweeper
from dfah_coordinator.runs.telemetry import observing
from dfah_coordinator.runs.troubles import ITS_TURN, NoteKeeper, diagnose, store_obstacle
from dfah_coordinator.runs.view import RunView
from dfah_coordinator.runs.window import Window
from dfah_protocol import messages
from dfah_protocol.builds import route_of
from dfah_protocol.errors import ArtifactError, QueueError, StoreError
from dfah_protocol.formats.journal import Halt, Release, Stop, WriteOff
from dfah_protocol.formats.pack import Outcome
from dfah_protocol.formats.plan import Attempt
from dfah_protocol.log import log
from dfah_protocol.messages import HEARTBEAT_S, Ticket, Topic
from dfah_protocol.obstacles import Obstacle, WaitReason
from dfah_protocol.queue import Queue
from dfah_protocol.waiting import SYSTEM, Sources, Wakeup
from dfah_storage.notes import Troubles
from dfah_storage.packs import StrayPackError
from dfah_storage.run_folder import TRUST_S

_POLL_S = 1.0
_SWEEP_S = 1.0
# In a crowd, a run that is late leaves no slot idle. So it polls and sweeps only this often.
_CROWDED_S = 3.0
# A resting run makes this many passes for each look at the store, to keep its note true.
_PASSES_PER_REST = 20
_FIRST_RESEND_S = 30.0
_LAST_RESEND_S = 600.0
# With no result for this long, a run's claims are read to see who holds them.
_QUIET_S = 5.0
# A store that has failed for this long is worth a note.
_OUTAGE_S = 1.0


@dataclass(frozen=True)
class DriverSettings:
    # How long after its timeout a claim with no result is written off as interrupted.
    grace_s: float = 15.0
    # The least time between two passes, which bounds the requests made to the store.
    pause_s: float = 0.03
    # Only a local run knows this about a worker's id.
    is_gone: Callable[[str], bool] | None = None


class RunDriver:
    def __init__(
        self,
        name: str,
        view: RunView,
        queue: Queue,
        workers: LiveWorkers,
        settings: DriverSettings,
        sources: Sources = SYSTEM,
        notes: NoteKeeper | None = None,
    ) -> None:
        """Without `notes`, as for a local run, what it waits for is not written down."""
        self.name = name
        self.view = view
        self.route = route_of(view.plan.manifest)
        self.wakeup = Wakeup()
        self._queue = queue
        self._workers = workers
        self._settings = settings
        self._sources = sources
        self._now = asyncio.get_running_loop().time
        self._sweeper = Sweeper(view, settings.grace_s, settings.is_gone)
        self._limiter = TicketLimiter(view, self._now)
        self._breaker = Breaker(view.ledger, self._now)
        view.on_result = self._observe
        self._failed_since: float | None = None
        self.window = Window(name, view.ledger, self._limiter, workers, self._now, self.wakeup.set)
        self._looked_at: float | None = None
        # Whether its last pass went through.
        self.is_driving = False
        # Set it to have `drive` return after the pass that is under way.
        self.is_relieved = False
        self._swept_at = -inf
        self._open_at_last_sweep: set[Attempt] | None = None
        self._resend_pause_s = _FIRST_RESEND_S
        self._next_resend = self._now() + _FIRST_RESEND_S
        self._resent_at = self._moved_at = self._now()
        self._run_id = view.journal.opening.run_id
        self._notes = notes
        # What the last sweep found. It takes two of them to know.
        self._troubles: Troubles | None = None
        self._broker_failure: Obstacle | None = None
        self._outage_since: float | None = None
        self._traceparent: str | None = None

    @property
    def is_waiting(self) -> bool:
        """Whether it could not use a free slot."""
        obstacle = self._notes.obstacle if self._notes else None
        return obstacle is not None and obstacle.reason is not WaitReason.NO_FREE_WORKER

    def note_news(self) -> None:
        """Something in the run's folder has changed."""
        self._looked_at = None
        self.wakeup.set()

    async def drive(self) -> bool:
        """True once the run is sealed, or False if relieved. After a StoreError, call it again.

        Raises RunGoneError if the run is deleted.
        """
        with observing(self.name, self.view) as self._traceparent:
            while not await self.step():
                await asyncio.sleep(max(self._settings.pause_s, self.window.gathering_s))
                await self.wakeup.wait(min(self._poll_s(), self._limiter.wait_s()))
                if self.is_relieved:
                    return False
        return True

    def _poll_s(self) -> float:
        if self.window.is_resting:
            return max(_POLL_S, self.window.rest_s / _PASSES_PER_REST)
        return _CROWDED_S if self._is_in_turn else _POLL_S

    @property
    def _is_in_turn(self) -> bool:
        """Whether it is one of a crowd, with attempts under way that a worker will play."""
        is_open = self.window.is_in_crowd and self.view.ledger.open_count > 0
        return is_open and not self._workers.is_refused_by_all(self.name, self._run_id, self.route)

    async def step(self) -> bool:
        """One pass. True if the run is sealed."""
        started = self._now()
        if self._failed_since is not None:
            self._sweeper.pause_timers(started - self._failed_since)
            self._failed_since = None
        try:
            is_sealed = await self._step()
        except StoreError as error:
            self._failed_since = started
            self._looked_at, self.is_driving = None, False
            self.window.leave()
            if self._outage_since is None:
                self._outage_since = started
            elif started - self._outage_since >= _OUTAGE_S:
                await self._note(Troubles(store_obstacle(error)))
            raise
        except ArtifactError:
            await self.view.folder.confirm()  # A run that is being deleted looks damaged.
            raise
        self._outage_since = None
        self.is_driving = not (self._notes and self._notes.waits_for(WaitReason.BROKER))
        troubles = Troubles() if is_sealed else self._troubles
        if not is_sealed and self.window.is_in_crowd and self.window.takes_turns:
            obstacle, unable = troubles or Troubles()
            troubles = Troubles(obstacle or ITS_TURN, unable)
        if troubles is not None:
            await self._note(troubles)
        return is_sealed

    async def _step(self) -> bool:
        view, window, looked_at = self.view, self.window, self._looked_at
        if looked_at is None or not window.is_resting or self._now() > looked_at + window.rest_s:
            await self._look()
        if view.history.seal is None:
            await self._advance()
        if view.history.seal is None:
            return False
        await write_missing_reports(view)
        return True

    async def _look(self) -> None:
        view, window = self.view, self.window
        self._looked_at = self._now()
        await view.folder.confirm(_CROWDED_S if self._is_in_turn else TRUST_S)
        await view.refresh_journal()
        if view.history.seal is None:
            if await view.refresh_results():
                self._moved_at = self._now()
            await self._remove_stray_packs()
            window.end_look()

    async def _remove_stray_packs(self) -> None:
        for key in sorted(self.view.stray_packs):
            await self.view.folder.delete(key)
            self.view.stray_packs.discard(key)
            log.warning("stray_pack_removed", run=self.name, key=key)

    def _observe(self, outcome: Outcome) -> None:
        self._breaker.observe(outcome)
        self.window.observe(outcome)

    async def _advance(self) -> None:
        view = self.view
        if not await self._halt_if_all_fail():
            return
        if self._is_stopping():
            attempts = list(view.ledger.open_attempts())
            await self._write_off(await self._sweeper.withdraw(attempts, self._sources.nonce()), {})
        if self._workers.is_correction_due(self.name, self._run_id):
            await view.folder.confirm()
            await self._queue.broadcast(Topic.ROLLCALL, self._run_id.encode())
        if self._now() >= self._swept_at + (_CROWDED_S if self._is_in_turn else _SWEEP_S):
            await self._sweep()
        if view.history.seal is not None:
            return
        trial = self._breaker.trial_window(self._survived_s)
        # In a crowd the next run must not wait for the two sweeps that find this one refused.
        is_refused = self.window.is_in_crowd and view.ledger.open_count and not self._is_in_turn
        window = self.window.size(trial, is_waiting=self.is_waiting or bool(is_refused))
        decision = None if window is None else decide(view.ledger, window)
        if isinstance(decision, Release):
            await self._release(decision)
        elif decision is not None:
            await self._seal(decision)
        if not self._is_stopping():
            await self._publish(await self._limiter.take_due())

    async def _release(self, release: Release) -> None:
        view = self.view
        number = view.journal.head.number
        if not await view.append(release, self._sources.now_us()):
            self.note_news()
            return
        self.window.note_release()
        if not self._limiter.is_active:
            await self._publish(ticket_order(view.plan.design, number, release))
        if not self.window.is_in_crowd:
            self.wakeup.set()

    def _is_stopping(self) -> bool:
        return forced_stop(self.view.ledger) in (Stop.CANCELLED, Stop.HALTED)

    async def _halt_if_all_fail(self) -> bool:
        """False if another entry came first, so that the pass must start again."""
        view = self.view
        unstarted = view.ledger.episodes_by_state[AttemptState.UNRELEASED] + len(self._limiter.held)
        # A wrong key would otherwise use up every refill of the last few episodes.
        refills = view.history.controls.refill * view.ledger.open_count
        reason = self._breaker.halt_reason(unstarted + refills)
        if reason is None or forced_stop(view.ledger) is not None:
            return True
        if not await view.append(Halt(reason), self._sources.now_us()):
            self.wakeup.set()
            return False
        log.error("run_halted", run=self.name, cause=reason)
        return True

    async def _seal(self, stop: Stop) -> None:
        view = self.view
        # A late result frees its reservation, or spends more, and either may change the decision.
        head = view.journal.head
        view.recheck_interrupted()
        try:
            if (
                await view.refresh()
                or view.journal.head != head
                or not await seal(view, stop, self._sources.now_us())
            ):
                self.wakeup.set()
        except StrayPackError as stray:
            view.stray_packs.add(stray.key)
            self.wakeup.set()

    def _survived_s(self) -> float:
        """For how long episodes have been running. A dead worker's claim only seems to run."""
        if self._workers.is_any_overdue(self.route):
            return 0.0
        return self._sweeper.longest_claim_s(self._now())

    async def _publish(self, attempts: list[Attempt]) -> None:
        if not attempts:
            return
        view = self.view
        run_id, release_of = view.journal.opening.run_id, view.history.release_of
        tickets = [
            messages.encode(
                Ticket(1, self.name, run_id, release_of(attempt)[0], *attempt, self._traceparent)
            )
            for attempt in attempts
        ]
        try:
            await self._queue.publish(self.route, tickets)
        except QueueError as error:
            self._broker_failure = Obstacle(WaitReason.BROKER, f"the broker: {error}")

    async def _sweep(self) -> None:
        # Most attempts finish between two sweeps, and are never looked up.
        open_now = list(self.view.ledger.open_attempts())
        earlier = self._open_at_last_sweep
        stale = [each for each in open_now if earlier is None or each in earlier]
        quiet_s = self._now() - self._moved_at
        findings = await self._sweeper.sweep(
            stale,
            self._now,
            reads_all=quiet_s > _QUIET_S,
            holding_results=self._workers.holding_results(self.name, self._run_id),
        )
        await self._write_off(findings.write_off, findings.owners)
        unclaimed = findings.unclaimed
        if self._limiter.is_active:
            unclaimed = [each for each in unclaimed if each in self._limiter.offered]
        if not open_now:
            self._moved_at = self._now()
        if not unclaimed:
            self._broker_failure = None
        try:
            await self._resend(unclaimed)
        except QueueError as error:
            self._broker_failure = Obstacle(WaitReason.BROKER, f"the broker: {error}")
        if earlier is not None:
            found = replace(findings, unclaimed=unclaimed)
            troubles = diagnose(self.name, self.view, self._workers, found, quiet_s)
            self._troubles = troubles._replace(obstacle=self._broker_failure or troubles.obstacle)
        self._open_at_last_sweep = set(open_now)
        self._swept_at = self._now()

    async def _resend(self, unclaimed: list[Attempt]) -> None:
        is_empty = not self.window.is_resting and await self._queue.backlog(self.route) == 0
        if not unclaimed:
            self._resend_pause_s = _FIRST_RESEND_S
            self._next_resend = self._now() + _FIRST_RESEND_S
            return
        # Other runs may keep the queue from ever being empty.
        is_due = self._now() >= self._next_resend and self._workers.slots(self.route) > 0
        if is_due:
            self._resend_pause_s = min(2 * self._resend_pause_s, _LAST_RESEND_S)
            self._next_resend = self._now() + self._resend_pause_s
        # A worker drops the tickets of a run while it refuses it.
        workers = self._workers
        were_dropped = workers.has_relented(self.name, self._resent_at) or (
            self._now() - self._resent_at > HEARTBEAT_S
            and workers.is_refused_by_some(self.name, self._run_id, self.route)
        )
        if is_empty or is_due or were_dropped or self._broker_failure:
            self._resent_at, self._broker_failure = self._now(), None
            await self._publish(unclaimed)

    async def _write_off(self, found: WriteOff | None, owners: Mapping[Attempt, str]) -> None:
        if found is None:
            return
        # A result may have been stored while the claims were being read.
        await self.view.refresh()
        state = self.view.ledger.state
        entry = WriteOff(
            tuple(each for each in found.interrupted if state(each) == AttemptState.OPEN),
            tuple(each for each in found.withdrawn if state(each) == AttemptState.OPEN),
        )
        is_written = entry != WriteOff() and await self.view.append(entry, self._sources.now_us())
        if is_written and entry.interrupted:
            self._breaker.observe_interrupted(len(entry.interrupted))
            workers = sorted({owners[each] or "unknown" for each in entry.interrupted})
            count = len(entry.interrupted)
            log.warning("episodes_interrupted", run=self.name, count=count, workers=workers)

    async def _note(self, troubles: Troubles) -> None:
        if self._notes is not None:
            await self._notes.note(troubles, self.view.folder)
