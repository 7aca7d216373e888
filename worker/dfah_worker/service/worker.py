"""The worker: pulls tickets for its free slots, hands each to its run, and says how it is doing."""

import asyncio
from collections import defaultdict
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass

import anyio
from anyio.abc import TaskGroup

from dfah_protocol import messages
from dfah_protocol.builds import build_of
from dfah_protocol.errors import ConfigurationError, DFAHError, StoreError
from dfah_protocol.log import log
from dfah_protocol.messages import HEARTBEAT_S, Heartbeat, Offer, Ticket, Topic
from dfah_protocol.obstacles import Obstacle, WaitReason
from dfah_protocol.queue import Delivery, Queue, Subscription
from dfah_protocol.waiting import SYSTEM, Sources, Wakeup, task_group
from dfah_storage.store import Store
from dfah_worker.agents.served import ServedAgent
from dfah_worker.execution.episodes import InProcessRunner
from dfah_worker.execution.jobs import Runner
from dfah_worker.service.retries import RetryPolicy
from dfah_worker.service.served_run import MISSING, ServedRun, Shared
from dfah_worker.service.served_runs import ANSWER_S, ServedRuns
from dfah_worker.service.slots import Capacity, Slots
from dfah_worker.service.throttle import Throttle

_DRAIN_RETRY_S = 30.0
_LAST_FLUSH_S = 3.0
_CHECK_S = 0.5
# Together these keep a heartbeat well below the 1 MB that NATS allows by default.
_REFUSAL_BYTES = 400_000
_LONGEST_CAUSE = 600
_HEARTBEAT_GAP_S = 0.05
_NO_DESCRIPTORS = Obstacle(
    WaitReason.NO_DESCRIPTORS,
    "it has run out of file descriptors; see whether the agent leaks files or connections, "
    "or raise `ulimit -n`",
)


@dataclass(frozen=True)
class WorkerSettings:
    worker_id: str
    concurrency: int = 16
    # How long a failing store is tried before the worker gives up. A service never does.
    store_retry_s: float | None = None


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
        has_descriptors: Callable[[], bool] = lambda: True,
    ) -> None:
        self._agents = agents
        self._queue = queue
        self._run_folder = run_folder
        self._runner = runner or InProcessRunner(sources)
        self._capacity = capacity
        self._has_descriptors = has_descriptors
        self._subscriptions: list[Subscription] = []
        self._heartbeat = Wakeup()
        self._failure: DFAHError | None = None
        is_service = settings.store_retry_s is None
        self.slots = Slots(settings.concurrency, self._runner, capacity)
        self.runs = ServedRuns(is_store_proven=not is_service)
        self._shared = Shared(
            settings.worker_id,
            is_service,
            self.slots,
            queue,
            RetryPolicy(settings.store_retry_s),
            sources,
            on_obstacle=self._heartbeat.set,
            on_found=self.runs.note_found,
            # The episodes that have just ended may have used up the file descriptors.
            before_commit=self._check,
            on_failure=self._fail,
        )
        # What hinders this worker, whatever the run.
        self.obstacle: Obstacle | None = None
        self.is_ready = False
        self.is_draining = False

    async def run(self) -> None:
        """Serve until `drain`. If cancelled instead, running episodes are lost.

        Raises, after draining, if the store fails for longer than `store_retry_s`.
        """
        await self._queue.listen(Topic.ROLLCALL, self._answer_rollcall)
        for served in self._agents:
            self._subscriptions.append(await self._queue.subscribe(served.route))
        self._check()
        self.is_ready = True
        try:
            async with task_group() as background:
                if self._capacity is not None:
                    background.start_soon(self._prepare, self._capacity)
                background.start_soon(self._announce)
                background.start_soon(self._keep_checking)
                async with task_group() as pullers:
                    for route in zip(self._agents, self._subscriptions, strict=True):
                        pullers.start_soon(self._pull, *route, background)
                await self.slots.wait_until(lambda: self.is_idle)
                background.cancel_scope.cancel()
        finally:
            self._runner.abort()
            with anyio.move_on_after(_LAST_FLUSH_S, shield=True):
                await self._leave()
        if self._failure is not None:
            raise self._failure

    @property
    def is_idle(self) -> bool:
        return all(run.is_idle for run in self.runs)

    @property
    def episodes_played(self) -> int:
        return self.slots.episodes_played

    def drain(self) -> None:
        """Stop pulling, finish and commit what is claimed, and then return from `run`."""
        shared = self._shared
        if shared.is_service and not self.is_draining:
            shared.retries.limit_s = _DRAIN_RETRY_S
            log.info("worker_draining", worker=shared.worker_id, running_episodes=self.slots.busy)
        self.is_draining = True
        self.slots.note_change()
        self._heartbeat.set()
        for subscription in self._subscriptions:
            subscription.interrupt()

    def _fail(self, error: DFAHError) -> None:
        # Episodes under way are paid for, so they are allowed to finish.
        self._failure = error
        self.drain()

    async def _prepare(self, capacity: Capacity) -> None:
        try:
            await capacity.prepare(self.slots.note_change)
        except DFAHError as error:
            self._fail(error)

    async def _leave(self) -> None:
        async def flush(run: ServedRun) -> None:
            with suppress(StoreError):  # The caller finds them in `runs.unwritten`.
                await run.flush()

        self.is_draining = True
        await self._queue.broadcast(Topic.WORKERS, self._encoded_heartbeat())
        async with task_group() as flushes:
            for run in self.runs:
                if run.committer.uncommitted:
                    flushes.start_soon(flush, run)

    def _room(self, throttle: Throttle) -> int:
        is_stopped = self.is_draining or self.obstacle is _NO_DESCRIPTORS
        return 0 if is_stopped else self.slots.room(throttle)

    async def _pull(self, served: ServedAgent, tickets: Subscription, tasks: TaskGroup) -> None:
        throttle = Throttle(self.slots.count, asyncio.get_running_loop().time)
        try:
            while True:
                await self.slots.wait_until(
                    lambda: self.is_draining or self._room(throttle) > 0, throttle.pause_s
                )
                if self.is_draining:
                    break
                if not self.runs.is_store_proven:
                    deliveries = await self._try_store(served, throttle, tickets, tasks)
                else:
                    share = max(1, self._room(throttle) // len(self._agents))
                    deliveries = await tickets.pull(min(share, self.slots.spacing.batch))
                # Another agent's tickets, or a pause, may have taken the slots during the pull.
                room = self._room(throttle)
                taken, surplus = deliveries[:room], deliveries[room:]
                for offered in _by_run(taken):
                    self._run_of(offered[0], served, throttle, tasks).offer(offered)
                await tickets.give_back(surplus)
                await tickets.ack(taken)
                await self.slots.spacing.wait_after(len(taken))
            await tickets.close()
        except DFAHError as error:
            self._fail(error)

    async def _try_store(
        self, served: ServedAgent, throttle: Throttle, tickets: Subscription, tasks: TaskGroup
    ) -> list[Delivery]:
        """Borrow one ticket, to see if its run is in the store. Returns it if it is to be kept."""
        deliveries = await tickets.pull(1)
        if not deliveries or not (ticket := messages.decode(deliveries[0].body, Ticket)):
            return deliveries
        run = self._run_of(ticket, served, throttle, tasks)
        await run.look_up()
        is_for_others = self.runs.may_exist_elsewhere(run)
        if not is_for_others and not self.runs.is_store_proven:
            return deliveries
        await tickets.give_back(deliveries)
        if is_for_others:
            await asyncio.sleep(ANSWER_S)
        return []

    def _run_of(
        self, ticket: Ticket, served: ServedAgent, throttle: Throttle, tasks: TaskGroup
    ) -> ServedRun:
        key = (served.route, ticket.run, ticket.run_id)
        if (run := self.runs.get(key)) is None:
            run = ServedRun(ticket, served, throttle, self._run_folder(ticket.run), self._shared)
            self.runs.start(key, run, tasks)
        return run

    def _answer_rollcall(self, body: bytes) -> None:
        self.runs.note_exists(body.decode(errors="replace"))
        self._heartbeat.set()

    def _check(self) -> None:
        obstacle = None
        if not self._has_descriptors():
            obstacle = _NO_DESCRIPTORS
            if self.obstacle is obstacle and self.is_idle and not self._shared.is_service:
                self._fail(ConfigurationError(f"this process cannot go on: {obstacle.text}"))
        elif self.runs.is_store_wrong:
            obstacle = MISSING
        elif self._capacity is not None and (cause := self._capacity.obstacle()):
            obstacle = Obstacle(WaitReason.NO_CHILDREN, cause)
        if obstacle != self.obstacle:
            self.obstacle = obstacle
            self._heartbeat.set()
            self.slots.note_change()
            if obstacle is not None:
                worker = self._shared.worker_id
                log.error("worker_unable", worker=worker, reason=obstacle[0], cause=obstacle.text)

    async def _keep_checking(self) -> None:
        while True:
            await asyncio.sleep(_CHECK_S)
            self._check()
            self.runs.trim()

    def _encoded_heartbeat(self) -> bytes:
        offers = tuple(
            Offer(
                served.route,
                build_of(served.manifest),
                tuple(suite.fixture_hash for suite in served.suites),
            )
            for served in self._agents
        )
        texts, reasons, ids, room = {}, {}, {}, _REFUSAL_BYTES
        for run in self.runs.refused():
            reason, text = run.obstacle or MISSING
            room -= 3 * len(run.name) + len(run.run_id) + len(text[:_LONGEST_CAUSE]) + 40
            if room < 0:
                break
            texts[run.name], reasons[run.name] = text[:_LONGEST_CAUSE], str(reason)
            ids[run.name] = run.run_id
        heartbeat = Heartbeat(
            worker=self._shared.worker_id,
            slots=0 if self.obstacle in (MISSING, _NO_DESCRIPTORS) else self.slots.count,
            offers=offers,
            refusals=texts,
            refusal_reasons=reasons,
            refused_ids=ids,
            leaving=self.is_draining,
            obstacle=self.obstacle.text if self.obstacle else None,
            obstacle_reason=self.obstacle.reason if self.obstacle else None,
        )
        return messages.encode(heartbeat)

    async def _announce(self) -> None:
        while True:
            await self._queue.broadcast(Topic.WORKERS, self._encoded_heartbeat())
            await asyncio.sleep(_HEARTBEAT_GAP_S)
            await self._heartbeat.wait(HEARTBEAT_S - _HEARTBEAT_GAP_S)


def _by_run(deliveries: list[Delivery]) -> list[list[Ticket]]:
    by_run: defaultdict[tuple[str, str], list[Ticket]] = defaultdict(list)
    for delivery in deliveries:
        if ticket := messages.decode(delivery.body, Ticket):
            by_run[ticket.run, ticket.run_id].append(ticket)
        else:
            log.warning("ticket_dropped", cause="malformed", size=len(delivery.body))
    return list(by_run.values())
