"""The worker: pull tickets, claim them in the store, play them, commit the results."""

import asyncio
from collections import defaultdict
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Protocol

import anyio

from dfah_protocol import messages
from dfah_protocol.builds import build_of
from dfah_protocol.errors import DFAHError, StoreError
from dfah_protocol.formats.pack import Outcome
from dfah_protocol.log import log
from dfah_protocol.messages import HEARTBEAT_S, Heartbeat, Offer, Ticket, Topic
from dfah_protocol.obstacles import Obstacle, WaitReason
from dfah_protocol.queue import Delivery, Queue, Subscription
from dfah_protocol.waiting import SYSTEM, Sources, Wakeup, task_group
from dfah_storage.claims import ClaimBatch, FalseConflictError
from dfah_storage.store import Store
from dfah_worker.agents.served import ServedAgent
from dfah_worker.execution.episodes import InProcessRunner
from dfah_worker.execution.jobs import Job, Runner
from dfah_worker.service.admission import Admission, AdmittedRun, RefusalError
from dfah_worker.service.commit import Committer
from dfah_worker.service.retries import RetryPolicy
from dfah_worker.service.telemetry import EpisodeTelemetry
from dfah_worker.service.throttle import Throttle

_LARGEST_PULL = 128
_DRAIN_RETRY_S = 30.0
_LAST_FLUSH_S = 3.0
_REFUSALS_KEPT = 100
_PAUSE_WORTH_TELLING_S = 5.0


@dataclass(frozen=True)
class WorkerSettings:
    worker_id: str
    concurrency: int = 16
    # How long a failing store is tried before the worker gives up. A service never does.
    store_retry_s: float | None = None


class Capacity(Protocol):
    """For a runner whose slots take time to prepare. Nothing is claimed before one is ready."""

    def ready_slots(self) -> int: ...

    async def prepare(self, on_ready: Callable[[], None]) -> None:
        """Keep slots ready until cancelled. Raises DFAHError if that cannot be done."""


class Worker:
    def __init__(
        self,
        agents: Sequence[ServedAgent],
        queue: Queue,
        run_folder: Callable[[str], Store],
        settings: WorkerSettings,
        runner: Runner | None = None,
        sources: Sources = SYSTEM,
        capacity: Capacity | None = None,
    ) -> None:
        self._admissions = [Admission(served, run_folder) for served in agents]
        self._queue = queue
        self._settings = settings
        self._runner = runner or InProcessRunner(sources)
        self._telemetry = EpisodeTelemetry()
        self._sources = sources
        self._capacity = capacity
        self._claiming = 0
        self._retries = RetryPolicy(settings.store_retry_s)
        self._subscriptions: list[Subscription] = []
        self._waiting_for_room: list[Wakeup] = []
        self._heartbeat = Wakeup()
        self._refusals: dict[str, Obstacle] = {}
        self._failure: DFAHError | None = None
        self._is_committing = True
        self.committer = Committer(queue, self._retries, self._note_room)
        self.busy_slots = 0
        self.episodes_played = 0
        self.is_ready = False
        self.is_draining = False

    async def run(self) -> None:
        """Serve until `drain`. If cancelled instead, running episodes are lost.

        Raises, after draining, if the store fails for longer than `store_retry_s`.
        """
        await self._queue.listen(Topic.ROLLCALL, lambda _: self._heartbeat.set())
        for admission in self._admissions:
            self._subscriptions.append(await self._queue.subscribe(admission.route))
        self.is_ready = True
        try:
            async with task_group() as background:
                background.start_soon(self._commit)
                if self._capacity is not None:
                    prepare = partial(self._capacity.prepare, self._note_room)
                    background.start_soon(self._drain_on_failure, prepare)
                background.start_soon(self._announce)
                async with task_group() as pullers:
                    for route in zip(self._admissions, self._subscriptions, strict=True):
                        pullers.start_soon(self._drain_on_failure, partial(self._serve, *route))
                await self._wait_until(self._is_drained)
                background.cancel_scope.cancel()
        finally:
            self._runner.abort()
            with anyio.move_on_after(_LAST_FLUSH_S, shield=True):
                await self._leave()
        if self._failure is not None:
            raise self._failure

    @property
    def is_idle(self) -> bool:
        return not (self._claiming or self.busy_slots or self.committer.uncommitted)

    def drain(self) -> None:
        """Stop pulling, finish and commit what is claimed, and then return from `run`."""
        self.is_draining = True
        if self._retries.limit_s is None:
            self._retries.limit_s = _DRAIN_RETRY_S
        self._note_room()
        self._heartbeat.set()
        for subscription in self._subscriptions:
            subscription.interrupt()

    async def _commit(self) -> None:
        await self._drain_on_failure(self.committer.run)
        self._is_committing = False

    async def _drain_on_failure(self, work: Callable[[], Awaitable[None]]) -> None:
        try:
            await work()
        except DFAHError as error:
            # Episodes under way are paid for, so they are allowed to finish.
            self._failure = error
            self.drain()

    def _is_drained(self) -> bool:
        return not self.busy_slots and not (self._is_committing and self.committer.uncommitted)

    async def _leave(self) -> None:
        self.is_draining = True
        await self._queue.broadcast(Topic.WORKERS, self._encoded_heartbeat())
        self._retries.limit_s = 0
        try:
            await self.committer.flush()
        except StoreError:
            return  # The caller finds them in `committer.unwritten`.

    def _room(self, throttle: Throttle) -> int:
        room = min(self._settings.concurrency - self.busy_slots - self._claiming, throttle.room())
        if self._capacity is not None:
            room = min(room, self._capacity.ready_slots() - self._claiming)
        return 0 if self.is_draining else max(0, room)

    def _free_slots(self, throttle: Throttle) -> int:
        # Results that wait for the store are lost in a crash too, so their number is bounded.
        if self.committer.uncommitted > self._settings.concurrency:
            return 0
        return self._room(throttle)

    def _note_room(self) -> None:
        for wakeup in self._waiting_for_room:
            wakeup.set()

    async def _wait_until(
        self, is_met: Callable[[], bool], pause_s: Callable[[], float] = lambda: 0.0
    ) -> None:
        wakeup = Wakeup()
        self._waiting_for_room.append(wakeup)
        try:
            # The pause is read first: were it to end between the two, nothing would wake us.
            left_s = pause_s()
            while not is_met():
                await wakeup.wait(left_s or None)
                left_s = pause_s()
        finally:
            self._waiting_for_room.remove(wakeup)

    async def _serve(self, admission: Admission, subscription: Subscription) -> None:
        throttle = Throttle(self._settings.concurrency, asyncio.get_running_loop().time)
        while True:
            await self._wait_until(
                lambda: self.is_draining or self._free_slots(throttle) > 0, throttle.pause_s
            )
            if self.is_draining:
                break
            share = max(1, self._free_slots(throttle) // len(self._admissions))
            deliveries = await subscription.pull(min(share, _LARGEST_PULL))
            # Another agent's tickets, or a pause, may have taken the slots during the pull.
            room = self._room(throttle)
            taken, surplus = deliveries[:room], deliveries[room:]
            self._claiming += len(taken)
            try:
                await subscription.give_back(surplus)
                await self._start(admission, throttle, taken)
            finally:
                # Each episode that started now holds a slot of its own.
                self._claiming -= len(taken)
                self._note_room()
            await subscription.ack(taken)
        await subscription.close()

    async def _start(
        self, admission: Admission, throttle: Throttle, deliveries: list[Delivery]
    ) -> None:
        by_run: defaultdict[tuple[str, str], list[Ticket]] = defaultdict(list)
        for delivery in deliveries:
            if ticket := messages.decode(delivery.body, Ticket):
                by_run[ticket.run, ticket.run_id].append(ticket)
            else:
                log.warning("ticket_dropped", cause="malformed", size=len(delivery.body))
        for (name, run_id), tickets in by_run.items():
            try:
                run = await self._retries.keep_trying(partial(admission.run_of, name, run_id))
                jobs = await self._retries.keep_trying(partial(_jobs_for, run, tickets))
            except RefusalError as refusal:
                self._refuse(name, Obstacle(refusal.reason, str(refusal)))
                continue
            if self._refusals.pop(name, None):
                self._heartbeat.set()
            await self._claim_and_play(run, throttle, jobs)

    async def _claim_and_play(self, run: AdmittedRun, throttle: Throttle, jobs: list[Job]) -> None:
        by_attempt = {job.attempt: job for job in jobs}
        owner, nonce = self._settings.worker_id, self._sources.nonce()
        claims = ClaimBatch(run.store, run.block_episodes, by_attempt, owner, nonce)
        finish = partial(self._finish, run, throttle, throttle.slowdowns)
        try:
            await self._retries.keep_trying(claims.settle)
        except FalseConflictError as error:
            if self._settings.store_retry_s is not None:
                raise
            self._refuse(run.setup.run_name, Obstacle(WaitReason.REFUSED, str(error)))
        finally:
            # Even if the rest cannot be settled: a claim that is won but never played is a loss.
            self.busy_slots += len(claims.won)
            throttle.running += len(claims.won)
            for attempt in claims.won:
                self._telemetry.start(self._runner, by_attempt[attempt], finish)

    def _finish(
        self, run: AdmittedRun, throttle: Throttle, slowdowns: int, _job: Job, outcome: Outcome
    ) -> None:
        self.committer.add(run, outcome)
        throttle.note_end(outcome, slowdowns)
        if outcome.error_kind is not None and throttle.pause_s() > _PAUSE_WORTH_TELLING_S:
            cause = f"it is waiting for its provider ({outcome.error_kind})"
            self._refuse(run.setup.run_name, Obstacle(WaitReason.PROVIDER, cause))
        self.busy_slots -= 1
        self.episodes_played += 1
        self._note_room()

    def _refuse(self, run_name: str, obstacle: Obstacle) -> None:
        # The tickets are dropped. The coordinator sends them again, and shows the reason.
        if self._refusals.get(run_name) != obstacle:
            log.error("run_refused", run=run_name, cause=obstacle.text)
            self._refusals[run_name] = obstacle
            if len(self._refusals) > _REFUSALS_KEPT:
                del self._refusals[next(iter(self._refusals))]
            self._heartbeat.set()

    def _encoded_heartbeat(self) -> bytes:
        offers = tuple(
            Offer(
                admission.route,
                build_of(admission.served.agent.manifest),
                tuple(suite.fixture_hash for suite in admission.served.suites),
            )
            for admission in self._admissions
        )
        heartbeat = Heartbeat(
            worker=self._settings.worker_id,
            slots=self._settings.concurrency,
            offers=offers,
            refusals={name: each.text for name, each in self._refusals.items()},
            refusal_reasons={name: str(each.reason) for name, each in self._refusals.items()},
            leaving=self.is_draining,
        )
        return messages.encode(heartbeat)

    async def _announce(self) -> None:
        while True:
            await self._queue.broadcast(Topic.WORKERS, self._encoded_heartbeat())
            await self._heartbeat.wait(HEARTBEAT_S)


async def _jobs_for(run: AdmittedRun, tickets: list[Ticket]) -> list[Job]:
    jobs = [job for ticket in tickets if (job := await run.job_for(ticket))]
    if unpaid := len(tickets) - len(jobs):
        log.warning("ticket_dropped", cause="never released", run=run.setup.run_name, count=unpaid)
    return jobs
