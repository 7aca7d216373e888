"""Status, cancel and resume, for local and submitted runs alike."""

import asyncio
import secrets
from contextlib import suppress

from msgspec.structs import replace

from dfah._runtime.crew import Crew
from dfah._runtime.local import drive_with
from dfah._runtime.remote import take_roll
from dfah_coordinator.runs import operate
from dfah_coordinator.runs.status import RunState, Status, status_of
from dfah_coordinator.runs.view import RunView
from dfah_protocol.messages import Topic
from dfah_protocol.plan import Controls
from dfah_protocol.queue.connection import NatsSettings
from dfah_protocol.queue.jetstream import open_jetstream
from dfah_protocol.queue.memory import MemoryQueue
from dfah_storage.directory import DirectoryStore
from dfah_storage.locations import split_run
from dfah_storage.lock import RunBusyError, hold_run, is_held
from dfah_storage.open_runs import mark_open


async def current_status(view: RunView, nats: NatsSettings | None = None) -> Status:
    status = await status_of(view)
    if status.state is RunState.SEALED:
        return status
    waiting_for = None
    if view.journal.opening.local:
        if not (isinstance(view.run, DirectoryStore) and is_held(view.run)):
            waiting_for = "a process to run it: repeat its `dfah run` command, or use `dfah resume`"
    elif nats is not None:
        async with open_jetstream(nats) as queue:
            roster = await take_roll(queue)
        waiting_for = roster.obstacle(split_run(view.run.url)[1], view.plan.manifest)
    return (
        replace(status, state=RunState.WAITING, waiting_for=waiting_for) if waiting_for else status
    )


async def _call_coordinator(view: RunView, nats: NatsSettings | None) -> None:
    store, name = split_run(view.run.url)
    await mark_open(store, name, secrets.token_hex(8))
    if nats is not None:
        async with open_jetstream(nats) as queue:
            await queue.broadcast(Topic.WAKE, name.encode())


async def cancel_run(view: RunView, nats: NatsSettings | None) -> bool:
    """False if there was nothing left to cancel."""
    cancelled = await operate.cancel(view)
    if view.history.seal is not None:
        return cancelled
    if not view.journal.opening.local:
        await _call_coordinator(view, nats)
    elif isinstance(view.run, DirectoryStore):

        async def no_work(drain: asyncio.Event) -> None:
            await drain.wait()

        # If its own command is still running, that will see the entry and seal.
        with suppress(RunBusyError), hold_run(view.run):
            await drive_with(Crew(MemoryQueue(), no_work, lambda _: True), view, asyncio.Event())
    return cancelled


async def resume_run(view: RunView, controls: Controls, nats: NatsSettings | None) -> None:
    await operate.resume(view, controls)
    await _call_coordinator(view, nats)
