"""Builds a worker, and runs it until it is asked to stop."""

import asyncio
import secrets
import socket
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import anyio

from dfah._runtime import rescue
from dfah_protocol.queue import Queue
from dfah_protocol.waiting import task_group
from dfah_storage.store import Store
from dfah_worker.jobs import ServedAgent
from dfah_worker.worker import Worker, WorkerSettings

DEFAULT_CONCURRENCY = 16
LOCAL_STORE_PATIENCE_S = 3.0


@dataclass(frozen=True)
class WorkerSetup:
    agents: Sequence[ServedAgent]
    # What each agent was loaded from, where it came from a command line.
    references: Sequence[str]
    settings: WorkerSettings
    isolation: str = "none"


def new_worker_id() -> str:
    return f"{''.join(socket.gethostname().split())[:24]}-{secrets.token_hex(3)}"


def build_worker(setup: WorkerSetup, queue: Queue, run_folder: Callable[[str], Store]) -> Worker:
    return Worker(setup.agents, queue, run_folder, setup.settings)


async def work_until(stop: asyncio.Event, worker: Worker) -> None:
    async def drain_when_asked() -> None:
        await stop.wait()
        worker.drain()

    try:
        async with task_group() as tasks:
            tasks.start_soon(drain_when_asked)
            await worker.run()
            tasks.cancel_scope.cancel()
    finally:
        with anyio.CancelScope(shield=True):
            await rescue.set_aside(worker.committer.unwritten())
