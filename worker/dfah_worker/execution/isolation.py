"""Plays each episode in a reusable child process, so that a hang or a crash costs only that one.

It is no security boundary: a child has the worker's user, files, environment and network.
"""

import os
from collections import deque
from collections.abc import Callable, Sequence
from time import monotonic

from anyio.abc import TaskGroup
from msgspec.structs import replace

from dfah_protocol.errors import ConfigurationError
from dfah_protocol.formats.pack import TIMED_OUT, Outcome
from dfah_protocol.log import log
from dfah_protocol.waiting import SYSTEM, Wakeup, task_group
from dfah_worker.agents.served import ServedAgent
from dfah_worker.deadlines import Stalls
from dfah_worker.execution import classify
from dfah_worker.execution.children import Child, ChildGoneError, spawned
from dfah_worker.execution.failures import FailureLog
from dfah_worker.execution.jobs import Finish, Job
from dfah_worker.processes import crash_kind

# Starting a child is mostly importing, so more at once would only make each one slower.
_STARTING_AT_ONCE = min(8, 2 * (os.cpu_count() or 1))
_FAILED_STARTS = 2 * _STARTING_AT_ONCE
_PAUSE_AFTER_FAILED_STARTS_S = 60.0


class ProcessRunner:
    """A Runner and its Capacity. Children are added while none is idle, up to `most`."""

    def __init__(
        self, command: Sequence[str], agents: Sequence[ServedAgent], most: int, stalls: Stalls
    ) -> None:
        self._command = command
        self._agents = agents
        self._most = most
        self._stalls = stalls
        self._failures = FailureLog()
        self._jobs: deque[tuple[Job, Finish]] = deque()
        self._idle: list[Wakeup] = []
        self._changed = Wakeup()
        self._children = self._starting = self._unoccupied = self._failed_starts = 0
        # Why it has given up adding children for now.
        self._cause: str | None = None
        self._retry_at = 0.0
        self._has_given_up = False

    def obstacle(self) -> str | None:
        if self._cause is None:
            return None
        return f"it cannot start child processes ({self._cause}), so it lacks slots; see its log"

    def start(self, job: Job, finish: Finish) -> None:
        if self._has_given_up:
            finish(job, self._ended(job, "process_not_started", monotonic()))
            return
        self._jobs.append((job, finish))
        if self._idle:
            self._idle.pop().set()
        self._changed.set()

    def abort(self) -> None:
        self._jobs.clear()

    def ready_slots(self) -> int:
        return self._unoccupied - len(self._jobs)

    async def prepare(self, on_ready: Callable[[], None]) -> None:
        """The children live as long as this call."""
        async with task_group() as keepers:
            while self._failed_starts < _FAILED_STARTS or self._children:
                self._grow(keepers, on_ready)
                if self._failed_starts < _FAILED_STARTS:
                    await self._changed.wait()
                    continue
                await self._changed.wait(max(0.0, self._retry_at - monotonic()))
                if monotonic() >= self._retry_at:
                    if self._children > self._starting:
                        self._failed_starts = min(self._failed_starts, _FAILED_STARTS - 1)
                    self._retry_at = monotonic() + _PAUSE_AFTER_FAILED_STARTS_S
        # These are claimed, so each needs an outcome.
        self._has_given_up = True
        while self._jobs:
            self.start(*self._jobs.popleft())
        raise ConfigurationError(
            "the child processes of --isolation process cannot start; see their lines above"
        )

    def _grow(self, keepers: TaskGroup, on_ready: Callable[[], None]) -> None:
        if self.ready_slots() > 0 or self._failed_starts >= _FAILED_STARTS:
            return
        # One first, so that an agent that cannot be loaded says so once and not many times.
        at_once = _STARTING_AT_ONCE if self._children > self._starting else 1
        for _ in range(min(at_once - self._starting, self._most - self._children)):
            self._children += 1
            self._starting += 1
            keepers.start_soon(self._keep_child, on_ready)

    async def _keep_child(self, on_ready: Callable[[], None]) -> None:
        is_starting = True
        try:
            async with spawned(self._command, self._agents) as child:
                is_starting = False
                self._starting -= 1
                self._failed_starts, self._cause = 0, None
                while child.is_alive():
                    await self._play_next(child, on_ready)
            # Whatever kept others from starting, this one's place is free again.
            self._failed_starts = 0
        except (ChildGoneError, OSError) as error:
            log.error("child_not_started", cause=str(error))
            # With no child that works, the agent is the likely cause and two tries are enough.
            self._failed_starts += 1 if self._children > self._starting else _FAILED_STARTS // 2
            if self._failed_starts >= _FAILED_STARTS:
                self._cause = str(error)
                self._retry_at = monotonic() + _PAUSE_AFTER_FAILED_STARTS_S
        finally:
            self._starting -= is_starting
            self._children -= 1
            self._changed.set()

    async def _play_next(self, child: Child, on_ready: Callable[[], None]) -> None:
        self._unoccupied += 1
        on_ready()
        while not self._jobs:
            self._idle.append(wakeup := Wakeup())
            await wakeup.wait()
        self._unoccupied -= 1
        if not child.is_alive():  # It died while idle, so the job is still unplayed.
            if self._idle:
                self._idle.pop().set()
            return
        job, finish = self._jobs.popleft()
        started = monotonic()
        try:
            outcome = await child.play(job, self._stalls)
        except ChildGoneError as gone:
            kind = TIMED_OUT if gone.exit_code is None else crash_kind(gone.exit_code)
            outcome = self._ended(job, kind, started)
        finish(job, outcome)

    def _ended(self, job: Job, kind: str, started: float) -> Outcome:
        latency_us = int((monotonic() - started) * 1e6)
        ended = classify.EndedAttempt(job, SYSTEM.now_us() - latency_us, latency_us, None)
        outcome = replace(classify.raised(ended, ChildProcessError()), error_kind=kind)
        self._failures.note(job, outcome, None)
        return outcome
