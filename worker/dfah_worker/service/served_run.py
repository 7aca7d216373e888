"""One run on one worker. It is admitted, claimed and committed apart from every other run."""

import asyncio
import traceback
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from math import inf

import anyio

from dfah_protocol.errors import ArtifactError, DFAHError, StoreError
from dfah_protocol.formats.pack import Outcome
from dfah_protocol.log import log
from dfah_protocol.messages import Ticket, Topic
from dfah_protocol.obstacles import Obstacle, WaitReason
from dfah_protocol.queue import Queue
from dfah_protocol.waiting import Sources, Wakeup, task_group
from dfah_storage.claims import ClaimBatch, FalseConflictError
from dfah_storage.run_folder import TRUST_S, RunFolder, RunGoneError
from dfah_storage.store import Store
from dfah_worker.agents.served import ServedAgent
from dfah_worker.execution.jobs import Job
from dfah_worker.service.admission import AdmittedRun, RefusalError, admit
from dfah_worker.service.commit import Committer
from dfah_worker.service.patience import SILENCE_S, Patience
from dfah_worker.service.retries import RetryPolicy
from dfah_worker.service.slots import Slots
from dfah_worker.service.throttle import Throttle
from dfah_worker.service.watch import Watch

# For this long a refusal answers further tickets, without another look at the store.
_REFUSAL_S = 0.9
_WATCH_S = 1.0
_PAUSE_WORTH_TELLING_S = 5.0
# A result waits for others to share its write: for a part of the time that it took to get, and
# for some seconds at most.
_GATHERING = (0.1, 1.0)
# A local write costs only some CPU, which matters for quick episodes alone.
_LOCAL_GATHERING = (0.25, 0.05)
MISSING = Obstacle(
    WaitReason.WRONG_STORE, "the run is not in its store; give it the coordinator's --store"
)


@dataclass(frozen=True)
class Shared:
    """What the runs of one worker have in common."""

    worker_id: str
    # Unlike a service, a command ends when one of its runs cannot go on.
    is_service: bool
    slots: Slots
    queue: Queue
    retries: RetryPolicy
    sources: Sources
    on_obstacle: Callable[[], None]
    on_found: Callable[[], None]
    before_commit: Callable[[], None]
    on_failure: Callable[[DFAHError], None]


class ServedRun:
    def __init__(
        self, first: Ticket, served: ServedAgent, throttle: Throttle, folder: Store, shared: Shared
    ) -> None:
        self.name, self.run_id = first.run, first.run_id
        self._served = served
        self._throttle = throttle
        self._shared = shared
        self._folder = RunFolder(folder, self.run_id, TRUST_S)
        self._now = asyncio.get_running_loop().time
        self.committer = Committer(self._folder, self.run_id)
        self._admitted: AdmittedRun | None = None
        self._tickets: list[Ticket] = []
        self._has_tickets, self._has_results = Wakeup(), Wakeup()
        self._reserved = self._unfinished = 0
        self._is_claiming = self._has_given_up = self.is_over = False
        self._patience = Patience(folder.url, shared.retries, self._hold_up, shared.on_obstacle)
        self._patiently, self._held_up = self._patience.keep_trying, self._patience.held_up
        self._watch = Watch(self._folder, self._note_missing)
        self._write_by = inf
        self._refusal: Obstacle | None = None
        self._refuses_until = 0.0
        self.wanted_at = self._now()
        self.missing_since: float | None = None

    @property
    def obstacle(self) -> Obstacle | None:
        return next(iter(self._held_up.values()), self._refusal)

    @property
    def is_idle(self) -> bool:
        is_committing = self.committer.uncommitted and not self._has_given_up
        return not (self._tickets or self._is_claiming or self._unfinished or is_committing)

    @property
    def size_bytes(self) -> int:
        return self._admitted.size_bytes if self._admitted else 0

    def drop_inputs(self) -> None:
        """The next ticket reads them again."""
        self._admitted = None

    def offer(self, tickets: list[Ticket]) -> None:
        """If the run cannot take them they are dropped, and its coordinator sends them again."""
        self.wanted_at = self._now()
        if not (self._held_up or self._has_given_up or self._now() < self._refuses_until):
            self._tickets += tickets
            self._reserved += len(tickets)
            self._shared.slots.reserve(len(tickets), self._throttle)
            self._has_tickets.set()

    async def look_up(self) -> None:
        """Find out whether the run is in the store, unless it is known to be out of reach."""
        self.wanted_at = self._now()
        if not self._held_up and self._now() >= self._refuses_until:
            with anyio.move_on_after(SILENCE_S):
                await self._is_there()

    async def _is_there(self) -> bool:
        """True also if the store does not say."""
        try:
            with suppress(StoreError, ArtifactError):
                await self._folder.confirm()
                self._shared.on_found()
        except RunGoneError:
            self._note_missing()
            return False
        return True

    async def serve(self, runs_held: Callable[[], int]) -> None:
        """Return once the run is idle, and is sealed or long forgotten."""
        async with task_group() as tasks:
            tasks.start_soon(self._claim)
            tasks.start_soon(self._commit)
            while True:
                is_refused = self._refusal not in (None, MISSING)
                await asyncio.sleep(10 * _WATCH_S if is_refused else _WATCH_S)
                # A ticket that arrives during the look at the store shows that it is not over.
                wanted_at = self.wanted_at
                idle_s = self._now() - wanted_at
                is_over = await self._watch.is_over(idle_s, runs_held(), lambda: self.is_idle)
                if is_over and self.is_idle and self.wanted_at == wanted_at:
                    break
            self.is_over = True
            tasks.cancel_scope.cancel()
        # Cancelled tasks leave this object in a cycle, which an idle worker may never collect.
        self.drop_inputs()

    async def _claim(self) -> None:
        while True:
            await self._has_tickets.wait()
            self._is_claiming = True
            try:
                await self._claim_offered()
            except RunGoneError:
                self._note_missing()
            except FalseConflictError as error:
                if self._shared.is_service:
                    self._refuse(Obstacle(WaitReason.REFUSED, str(error)))
                else:
                    self._shared.on_failure(error)
            except StoreError as error:
                self._shared.on_failure(error)
                self._drop_tickets()
            except (RefusalError, ArtifactError) as error:
                reason = error.reason if isinstance(error, RefusalError) else WaitReason.REFUSED
                if await self._is_there():
                    self._turn_away(Obstacle(reason, str(error)))
            except Exception as error:  # One run that cannot be read must not stop the others.
                if not self._shared.is_service:
                    raise
                log.error("run_broken", run=self.name, exception=traceback.format_exc())
                self._turn_away(Obstacle(WaitReason.REPAIR, f"it met {type(error).__name__}"))
            finally:
                self._is_claiming = False
                self._release(keep=len(self._tickets))

    async def _claim_offered(self) -> None:
        shared, throttle = self._shared, self._throttle
        if not self._tickets:
            return
        if (run := self._admitted) is None:
            load = partial(admit, self._served, self.name, self.run_id, self._folder)
            run = self._admitted = await self._patiently("read the run", load)
        if not self._may_spend():
            await shared.slots.wait_until(lambda: not self._tickets or self._may_spend())
        tickets, self._tickets = self._tickets, []
        jobs = await self._patiently("read the run", partial(self._jobs_for, run, tickets))
        if not jobs or self._reserved <= len(self._tickets):  # It has given their slots up.
            return
        by_attempt = {job.attempt: job for job in jobs}
        owner, nonce = shared.worker_id, shared.sources.nonce()
        claims = ClaimBatch(self._folder, self.run_id, run.block_episodes, by_attempt, owner, nonce)
        finish = partial(self._finish, run.block_episodes, throttle.slowdowns)

        async def settle() -> None:
            await claims.settle()
            # A deletion frees every claim, so one that is won proves nothing by itself.
            # `dfah delete` waits for a local run's lock, so that is spared the second look.
            await self._folder.confirm(0.0 if shared.is_service else TRUST_S)

        try:
            await self._patiently("claim episodes", settle)
            self.missing_since = None
            shared.on_found()
            self._refuse(None)
        except RunGoneError:
            claims.won.clear()
            raise
        finally:
            # Even if the rest cannot be settled: a claim that is won but never played is a loss.
            self._release(keep=len(self._tickets))
            self._unfinished += len(claims.won)
            shared.slots.play([by_attempt[each] for each in claims.won], throttle, finish)

    def _may_spend(self) -> bool:
        # Results that wait for the store are lost in a crash too, so their number is bounded.
        return not self._patience.failing and self.committer.uncommitted <= self._shared.slots.count

    async def _jobs_for(self, run: AdmittedRun, tickets: list[Ticket]) -> list[Job]:
        jobs = []
        for ticket in tickets:
            if job := await run.job_for(ticket):
                jobs.append(job)
                self._watch.last_entry = max(self._watch.last_entry, ticket.release)
        if unpaid := len(tickets) - len(jobs):
            await self._folder.confirm()
            log.warning("ticket_dropped", cause="never released", run=self.name, count=unpaid)
        return jobs

    def _finish(self, block_episodes: int, slowdowns: int, _job: Job, outcome: Outcome) -> None:
        self.committer.add(outcome.episode // block_episodes, outcome)
        part, longest_s = _GATHERING if self._shared.is_service else _LOCAL_GATHERING
        wait_s = min(part * outcome.latency_us / 1e6, longest_s)
        self._write_by = min(self._write_by, self._now() + wait_s)
        self._has_results.set()
        self._unfinished -= 1
        self._throttle.note_end(outcome, slowdowns)
        if outcome.error_kind is not None and self._throttle.pause_s() > _PAUSE_WORTH_TELLING_S:
            cause = f"it is waiting for its provider ({outcome.error_kind})"
            self._refuse(Obstacle(WaitReason.PROVIDER, cause))

    async def _commit(self) -> None:
        while not self._has_given_up:
            await self._has_results.wait()
            await self._gather()
            try:
                await self._patiently("store results", self.flush)
            except StoreError as error:
                self._has_given_up = True
                self._drop_tickets()
                self._shared.on_failure(error)
            self._shared.slots.note_change()

    async def _gather(self) -> None:
        """Each write costs a bucket three requests, however few results it holds."""
        while self._unfinished and 0 < (left_s := self._write_by - self._now()) < inf:
            if 2 * self.committer.uncommitted > self._shared.slots.count:
                break  # Many more would hold up the next claims.
            await self._has_results.wait(left_s)
        self._write_by = inf

    async def flush(self) -> None:
        self._shared.before_commit()
        try:
            await self.committer.flush()
        except RunGoneError:
            self.committer.discard()
            self._note_missing()
        except ArtifactError as error:  # The results are kept until the run is repaired.
            raise StoreError(str(error)) from None
        else:
            await self._shared.queue.broadcast(Topic.WAKE, self.name.encode())

    def _hold_up(self, activity: str, cause: str) -> None:
        if activity not in self._held_up and self._shared.is_service:
            reason = WaitReason.STORE
            log.warning(
                "store_unavailable", run=self.name, reason=reason, cause=cause, action="retrying"
            )
        before = self.obstacle
        self._held_up[activity] = Obstacle(WaitReason.STORE, f"it failed to {activity}: {cause}")
        self._drop_tickets()
        if self.obstacle != before:
            self._shared.on_obstacle()

    def _drop_tickets(self) -> None:
        self._tickets = []
        self._release(keep=0)

    def _release(self, keep: int) -> None:
        surplus = max(0, self._reserved - keep)
        self._reserved -= surplus
        self._shared.slots.release(surplus, self._throttle)

    def _note_missing(self) -> None:
        if self.missing_since is None:
            self.missing_since = self._now()
        self._admitted = None
        self._turn_away(MISSING)

    def _turn_away(self, obstacle: Obstacle) -> None:
        self._refuses_until = self._now() + _REFUSAL_S
        self._drop_tickets()
        self._refuse(obstacle)

    def _refuse(self, obstacle: Obstacle | None) -> None:
        if obstacle == self._refusal:
            return
        self._refusal = obstacle
        self._shared.on_obstacle()
        if obstacle == MISSING:  # Only a coordinator can tell which of the two it is.
            log.warning(
                "run_missing", run=self.name, cause="it was deleted, or is in another store"
            )
        elif obstacle is not None:
            log.error("run_refused", run=self.name, reason=obstacle.reason, cause=obstacle.text)
