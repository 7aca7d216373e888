"""Builds a worker, and runs it until it is asked to stop."""

import asyncio
import secrets
import socket
import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import anyio
import msgspec

from dfah._runtime import rescue
from dfah_protocol.errors import ConfigurationError
from dfah_protocol.log import log
from dfah_protocol.queue import Queue
from dfah_protocol.records.manifest import route_of
from dfah_protocol.waiting import task_group
from dfah_storage.store import Store
from dfah_worker.episodes import InProcessRunner
from dfah_worker.jobs import Runner, ServedAgent
from dfah_worker.scoring.scorers import own_references
from dfah_worker.watchdog import Watchdog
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


class ChildOrders(msgspec.Struct, frozen=True):
    # The reference of each agent, and the route that it must turn out to have.
    agents: list[tuple[str, str]]
    path: list[str]
    logs_json: bool
    scorers: list[str]


class _WatchedWorker(Worker):
    watchdog: Watchdog

    async def run(self) -> None:
        with self.watchdog.watching():
            await super().run()


def runner_in_process(watchdog: Watchdog) -> Runner:
    """What calls the agent, in a worker or in its child."""
    return InProcessRunner(stalls=watchdog)


def _child_command(setup: WorkerSetup) -> list[str]:
    if len(setup.references) != len(setup.agents):
        raise ConfigurationError("process isolation needs an agent that is named as module:name")
    routes = [route_of(served.agent.manifest) for served in setup.agents]
    agents = list(zip(setup.references, routes, strict=True))
    orders = msgspec.json.encode(
        ChildOrders(agents, list(map(str, sys.path)), log.as_json, own_references())
    )
    return [sys.executable, "-P", "-m", "dfah._runtime.isolated_child", orders.decode()]


def build_worker(setup: WorkerSetup, queue: Queue, run_folder: Callable[[str], Store]) -> Worker:
    is_isolated = setup.isolation == "process"
    # An agent that was named on a command line runs in a process of ours, not in a user's program.
    watchdog = Watchdog(may_exit=bool(setup.references) and not is_isolated)
    children = None
    if is_isolated:
        from dfah_worker.isolation import ProcessRunner

        command, most = _child_command(setup), setup.settings.concurrency
        children = ProcessRunner(command, setup.agents, most, watchdog)
    runner = children or runner_in_process(watchdog)
    worker = _WatchedWorker(
        setup.agents, queue, run_folder, setup.settings, runner, capacity=children
    )
    worker.watchdog = watchdog
    return worker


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
