"""What a run waits for: from its store, from its lock, and from whoever answers on the broker."""

import asyncio
import time
from collections.abc import Awaitable, Callable

from msgspec.structs import replace

from dfah_coordinator.runs.roster import ROLLCALL_S, Roster
from dfah_coordinator.runs.status import RunState, Status, status_of
from dfah_coordinator.runs.view import RunView
from dfah_protocol.errors import QueueError, StoreError
from dfah_protocol.log import log
from dfah_protocol.messages import Topic
from dfah_protocol.queue import Queue
from dfah_protocol.queue.jetstream import open_jetstream
from dfah_protocol.queue.settings import NatsSettings
from dfah_storage.directory import DirectoryStore
from dfah_storage.locations import split_run
from dfah_storage.lock import is_held

_FOLLOW_S = 0.25
# A busy process may miss one roll call.
_ROLLCALLS = 4
# A run that has stood still for this long is worth a question to the fleet.
_STALL_S = 5.0

_NO_PROCESS = "a process to run it: repeat its `dfah run` command, or use `dfah resume`"
_NO_COORDINATOR = "a coordinator: none answers; start `dfah coordinator`"
_OTHER_STORE = "a coordinator: none serves this run; start `dfah coordinator` with this --store"


async def _call_the_roll(view: RunView, queue: Queue) -> str | None:
    name, roster = split_run(view.run.url)[1], Roster()
    asked, answers = name.encode(), set[bytes]()
    await queue.listen(Topic.COORDINATORS, answers.add)
    await roster.follow(queue)
    await queue.broadcast(Topic.WAKE, asked)
    for _ in range(_ROLLCALLS):
        await queue.broadcast(Topic.ROLLCALL, asked)
        await asyncio.sleep(ROLLCALL_S)
        obstacles = [] if asked in answers else [_OTHER_STORE if answers else _NO_COORDINATOR]
        # A run that is ending needs no further worker.
        if not view.history.is_cancelled and (worker := roster.obstacle(name, view.plan.manifest)):
            obstacles.append(worker)
        if not obstacles:
            break
    return "; and for ".join(obstacles) or None


async def _ask_the_fleet(view: RunView, nats: NatsSettings) -> str | None:
    try:
        async with open_jetstream(nats) as queue:
            return await _call_the_roll(view, queue)
    except QueueError as error:
        # That this machine cannot reach the broker says nothing about the run.
        log.warning("fleet_not_asked", cause=str(error))
        return None


def _held_up(status: Status, obstacle: str | None) -> Status:
    if obstacle is None or status.state is RunState.SEALED:
        return status
    return replace(status, state=RunState.WAITING, waiting_for=obstacle)


async def current_status(view: RunView, nats: NatsSettings | None = None) -> Status:
    status = await status_of(view)
    if isinstance(view.run, DirectoryStore) and await view.run.is_full():
        # Nobody could leave a note that says so.
        return _held_up(status, "free space: the disk of its store is full")
    if view.journal.opening.local:
        is_running = isinstance(view.run, DirectoryStore) and is_held(view.run)
        return _held_up(status, None if is_running else _NO_PROCESS)
    if nats is None or status.state is RunState.SEALED:
        return status
    obstacle = await _ask_the_fleet(view, nats)
    # It may have been sealed meanwhile, which also ends a coordinator's service of it.
    return _held_up(await status_of(view), obstacle)


async def follow(
    view: RunView, nats: NatsSettings | None, on_status: Callable[[Status], Awaitable[None]]
) -> Status:
    """Poll until the run is sealed. It outlasts a store that fails for a while."""
    is_failing, progress, obstacle, ask_at = False, None, None, 0.0
    while True:
        try:
            status = await current_status(view)
            if status.progress != progress:
                progress, obstacle, ask_at = status.progress, None, time.monotonic() + _STALL_S
            await on_status(_held_up(status, obstacle))
        except StoreError as error:
            if not is_failing:
                log.warning("store_unavailable", cause=str(error), action="retrying")
            is_failing = True
        else:
            is_failing = False
            if status.state is RunState.SEALED:
                return status
            if nats and not view.journal.opening.local and time.monotonic() > ask_at:
                obstacle = await _ask_the_fleet(view, nats)
                ask_at = time.monotonic() + 2 * _STALL_S
        await asyncio.sleep(_FOLLOW_S)
