"""Where a study's runs are played: on this machine, or by a fleet. The runs are the same."""

import asyncio
import secrets
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import AbstractAsyncContextManager, asynccontextmanager, nullcontext
from dataclasses import dataclass, replace
from typing import Protocol

from dfah._runtime.crew import Crew
from dfah._runtime.spec import RunSpec
from dfah._runtime.workers import (
    DEFAULT_CONCURRENCY,
    LOCAL_STORE_PATIENCE_S,
    WorkerSetup,
    build_worker,
    new_worker_id,
    work_until,
)
from dfah_coordinator.runs.driver import DriverSettings
from dfah_coordinator.runs.service import Coordinator
from dfah_protocol.queue import Queue
from dfah_protocol.queue.memory import MemoryQueue
from dfah_protocol.queue.settings import NatsSettings
from dfah_protocol.records.suite import Suite
from dfah_protocol.waiting import task_group
from dfah_storage.directory import DirectoryStore
from dfah_storage.lock import hold_run
from dfah_storage.store import Store, probe
from dfah_worker.agents import Agent
from dfah_worker.jobs import ServedAgent
from dfah_worker.worker import WorkerSettings

_PAUSE_S = 0.005


class Venue(Protocol):
    @property
    def store(self) -> Store: ...

    def playing(
        self, agents: Mapping[str, Agent], suites: Sequence[Suite]
    ) -> AbstractAsyncContextManager[Queue]:
        """The queue of a coordinator and workers that serve the store."""


@dataclass(frozen=True)
class Fleet:
    store: Store
    nats: NatsSettings

    @asynccontextmanager
    async def playing(
        self, agents: Mapping[str, Agent], suites: Sequence[Suite]
    ) -> AsyncIterator[Queue]:
        from dfah_protocol.queue.jetstream import open_jetstream

        await probe(self.store, secrets.token_hex(8))
        async with open_jetstream(self.nats) as queue:
            yield queue


@dataclass(frozen=True)
class ThisMachine:
    store: DirectoryStore
    # For its workers, concurrency, isolation and scorers.
    spec: RunSpec

    @asynccontextmanager
    async def playing(
        self, agents: Mapping[str, Agent], suites: Sequence[Suite]
    ) -> AsyncIterator[Queue]:
        """On leaving, episodes that are under way finish and are stored."""
        served = {reference: ServedAgent.of(agent) for reference, agent in agents.items()}
        drain = asyncio.Event()
        async with self._crew(served, suites) as crew:
            driving = DriverSettings(pause_s=_PAUSE_S, is_gone=crew.is_gone)
            with hold_run(self.store):
                async with task_group() as coordinating:
                    coordinating.start_soon(Coordinator(self.store, crew.queue, driving).run)
                    async with task_group() as working:
                        working.start_soon(crew.work, drain)
                        yield crew.queue
                        drain.set()
                    coordinating.cancel_scope.cancel()

    def _crew(
        self, agents: Mapping[str, ServedAgent], suites: Sequence[Suite]
    ) -> AbstractAsyncContextManager[Crew]:
        if self.spec.workers:
            from dfah._runtime.private_fleet import private_fleet

            return private_fleet(self.spec, agents, suites, self.store, is_one_run=False)
        queue, worker_id = MemoryQueue(), new_worker_id()
        served = [replace(each, suites=tuple(suites)) for each in agents.values()]
        concurrency = self.spec.concurrency or DEFAULT_CONCURRENCY
        settings = WorkerSettings(worker_id, concurrency, LOCAL_STORE_PATIENCE_S)
        setup = WorkerSetup(served, list(agents), settings, self.spec.isolation)
        worker = build_worker(setup, queue, self.store.child)
        # Under the lock, a claim by any other worker is that of a process which has ended.
        return nullcontext(
            Crew(queue, lambda drain: work_until(drain, worker), lambda who: who != worker_id)
        )
