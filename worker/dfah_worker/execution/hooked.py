"""Runs hooks around a runner. They stay in the worker's process, which outlives a child's crash."""

import asyncio
import pickle
from collections.abc import AsyncIterator, Iterable
from contextlib import AsyncExitStack, asynccontextmanager
from typing import Any

import anyio
from msgspec.structs import replace

from dfah_protocol.errors import ConfigurationError, SetupError
from dfah_protocol.formats.pack import Extras, Outcome
from dfah_protocol.log import log
from dfah_protocol.waiting import SYSTEM
from dfah_worker.agents.served import ServedAgent
from dfah_worker.execution import classify
from dfah_worker.execution.failures import FailureLog
from dfah_worker.execution.jobs import Finish, Job, Runner
from dfah_worker.state.calling import HookCaller, HookError
from dfah_worker.state.current import CurrentEpisode, playing
from dfah_worker.state.folders import delete_folder, new_folder
from dfah_worker.state.hooks import Hooks
from dfah_worker.threads import in_thread


class HookedRunner:
    """An episode keeps its slot until its tear-down has ended. Hooks are outside its timeout."""

    def __init__(self, inner: Runner, *, is_isolated: bool) -> None:
        self._inner = inner
        self._is_isolated = is_isolated
        self._failures = FailureLog()
        self._worker_states: list[tuple[Hooks, dict[str, Any]]] = []
        # Each episode under way, and its outcome. That is None if it was abandoned.
        self._under_way: dict[asyncio.Task[None], asyncio.Future[Outcome | None]] = {}

    @asynccontextmanager
    async def set_up(self, agents: Iterable[ServedAgent]) -> AsyncIterator[None]:
        """The worker's own hooks. They end after those of every episode."""
        async with AsyncExitStack() as stack:
            for hooks in filter(None, (served.hooks for served in agents)):
                if self._worker_state(hooks) is None:
                    state = await self._set_up_worker(hooks, stack)
                    self._worker_states.append((hooks, state))
            stack.push_async_callback(self._wait_for_tear_downs)
            yield

    def _worker_state(self, hooks: Hooks) -> dict[str, Any] | None:
        # The variants of a study often share theirs, which may start a server on a fixed port.
        own = (hooks.worker_setup, hooks.worker_teardown)
        found = (s for h, s in self._worker_states if (h.worker_setup, h.worker_teardown) == own)
        return next(found, None)

    async def _set_up_worker(self, hooks: Hooks, stack: AsyncExitStack) -> dict[str, Any]:
        stack.callback((caller := HookCaller(hooks)).close)
        try:
            state = await caller.state_from("worker_setup")
            stack.push_async_callback(_tear_down_worker, caller, state)
            self._check_it_travels("worker_setup", state)
        except HookError as error:
            log.error("worker_setup_failed", exception=error.traceback)
            raise ConfigurationError(f"no episode was played, because {error}") from None
        return state

    def _check_it_travels(self, hook: str, state: dict[str, Any]) -> None:
        for name, value in state.items() if self._is_isolated else ():
            try:
                pickle.dumps(value)
            except Exception:
                raise HookError(
                    f"{hook} returned {name!r}, which cannot be sent to a child process; "
                    "return a path or an address, or leave out --isolation process"
                ) from None

    async def _wait_for_tear_downs(self) -> None:
        if self._under_way:
            with anyio.CancelScope(shield=True):  # Each hook has its own limit.
                await asyncio.wait(self._under_way)

    def start(self, job: Job, finish: Finish) -> None:
        if (hooks := job.setup.served.hooks) is None:
            self._inner.start(job, finish)
            return
        played: asyncio.Future[Outcome | None] = asyncio.get_running_loop().create_future()
        task = asyncio.create_task(self._play(hooks, job, played, finish))
        self._under_way[task] = played
        task.add_done_callback(self._under_way.pop)

    def abort(self) -> None:
        self._inner.abort()
        for played in self._under_way.values():
            _settle(played, None)

    async def _play(
        self, hooks: Hooks, job: Job, played: asyncio.Future[Outcome | None], finish: Finish
    ) -> None:
        state = dict(self._worker_state(hooks) or {})
        episode = job.episode = CurrentEpisode(job.case, job.replay_index, state)
        playing.set(episode)
        caller, started_us, is_set_up = HookCaller(hooks), SYSTEM.now_us(), False
        try:
            if hooks.episode_setup or hooks.episode_teardown:
                episode._folder = new_folder()
            episode.state |= await caller.state_from("episode_setup", episode)
            self._check_it_travels("episode_setup", episode.state)
        except (HookError, OSError) as error:
            failed = classify.raised(classify.EndedAttempt(job, started_us, 0, None), SetupError())
            self._failures.note(job, failed, error)
            _settle(played, failed)
        else:
            is_set_up = True
            if not played.done():
                self._inner.start(job, lambda _job, outcome: _settle(played, outcome))
        outcome = await played
        # Also after a failed set-up, which may have done half of its work.
        for failure in await _tear_down_episode(caller, episode):
            self._failures.note_tear_down(job, failure)
            if outcome is not None and is_set_up:
                extras = replace(outcome.extras or Extras(), teardown_failed=True)
                outcome = replace(outcome, extras=extras)
        if outcome is not None:
            finish(job, outcome)


def _settle(played: asyncio.Future[Outcome | None], outcome: Outcome | None) -> None:
    if not played.done():
        played.set_result(outcome)


async def _tear_down_episode(caller: HookCaller, episode: CurrentEpisode) -> list[Exception]:
    failures: list[Exception] = []
    try:
        await caller.call("episode_teardown", episode)
    except HookError as error:
        failures.append(error)
    caller.close()
    if episode._folder is not None:
        try:
            await in_thread(delete_folder, episode._folder)
        except OSError as error:
            failures.append(error)
    return failures


async def _tear_down_worker(caller: HookCaller, state: dict[str, Any]) -> None:
    with anyio.CancelScope(shield=True):
        try:
            await caller.call("worker_teardown", state)
        except HookError as error:
            log.error("worker_teardown_failed", exception=error.traceback)
