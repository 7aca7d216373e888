"""Puts a worker together with its agents, its watchdog and its runner, and runs it."""

import asyncio
import secrets
import socket
from collections.abc import Callable, Sequence

import anyio

from dfah_protocol.queue import Queue
from dfah_protocol.waiting import task_group
from dfah_storage.store import Store
from dfah_storage.unwritten import save_unwritten
from dfah_worker.agents.served import ServedAgent, started
from dfah_worker.execution.episodes import InProcessRunner
from dfah_worker.execution.hooked import HookedRunner
from dfah_worker.execution.watchdog import Watchdog
from dfah_worker.service.descriptors import SpareDescriptors
from dfah_worker.service.worker import Worker, WorkerSettings

DEFAULT_CONCURRENCY = 16


def new_worker_id() -> str:
    # A pod's name has up to 63 characters, and only its end tells it from the others.
    return f"{''.join(socket.gethostname().split())[:63]}-{secrets.token_hex(3)}"


class WorkerHost:
    def __init__(
        self,
        agents: Sequence[ServedAgent],
        queue: Queue,
        run_folder: Callable[[str], Store],
        settings: WorkerSettings,
        child_command: Sequence[str] | None = None,
    ) -> None:
        """With `child_command`, episodes are played in child processes that it starts."""
        # An agent that was named on a command line runs in a process of ours, not a user's.
        is_ours = all(served.reference for served in agents)
        self._watchdog = Watchdog(may_exit=is_ours and child_command is None)
        self._played_here = agents if child_command is None else ()
        self._queue = queue
        self._inboxes = [inbox for served in agents if (inbox := served.agent.span_inbox)]
        children = None
        if child_command is not None:
            from dfah_worker.execution.isolation import ProcessRunner

            children = ProcessRunner(child_command, agents, settings.concurrency, self._watchdog)
        runner = children or InProcessRunner(stalls=self._watchdog)
        self._agents = agents
        self._hooked = HookedRunner(runner, is_isolated=children is not None)
        self._descriptors = SpareDescriptors()
        self.worker = Worker(
            agents,
            queue,
            run_folder,
            settings,
            self._hooked,
            capacity=children,
            has_descriptors=self._descriptors.check,
        )

    async def work_until(self, stop: asyncio.Event) -> None:
        async def drain_when_asked() -> None:
            await stop.wait()
            self.worker.drain()

        for inbox in self._inboxes:
            await self._queue.listen(inbox.topic, inbox.hear)
        try:
            for served in self._played_here:
                served.agent.before_set_up()
            async with (
                self._hooked.set_up(self._agents),
                started(self._played_here),
                task_group() as tasks,
            ):
                tasks.start_soon(drain_when_asked)
                with self._watchdog.watching():
                    await self.worker.run()
                tasks.cancel_scope.cancel()
        finally:
            self._descriptors.release()
            with anyio.CancelScope(shield=True):
                await save_unwritten(self.worker.runs.unwritten())
