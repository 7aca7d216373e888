"""Cancel and resume, for local and submitted runs alike."""

import asyncio
import secrets
from contextlib import suppress

from dfah._runtime.crew import Crew
from dfah._runtime.local import drive_with
from dfah_coordinator.runs import operate
from dfah_coordinator.runs.view import RunView
from dfah_protocol.errors import QueueError
from dfah_protocol.log import log
from dfah_protocol.messages import Topic
from dfah_protocol.plan import Controls
from dfah_protocol.queue.connection import NatsSettings
from dfah_protocol.queue.jetstream import open_jetstream
from dfah_protocol.queue.memory import MemoryQueue
from dfah_storage.directory import DirectoryStore
from dfah_storage.locations import split_run
from dfah_storage.lock import RunBusyError, hold_run
from dfah_storage.open_runs import mark_open


async def _call_coordinator(view: RunView, nats: NatsSettings | None) -> None:
    store, name = split_run(view.run.url)
    await mark_open(store, name, secrets.token_hex(8))
    if nats is not None:
        # The entry is stored already, and a coordinator finds it within seconds by itself.
        try:
            async with open_jetstream(nats) as queue:
                await queue.broadcast(Topic.WAKE, name.encode())
        except QueueError as error:
            log.warning("coordinator_not_woken", cause=str(error))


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
