"""Deletes a stream's raw input once it is older than the retention that its receiver set.

The receiver and the coordinator both do it, so that stopping a receiver keeps nothing for ever.
"""

import asyncio
from bisect import bisect_left
from contextlib import suppress

from dfah_coordinator.evidence.reading import NoRunError
from dfah_coordinator.runs.lifecycle import cancel
from dfah_coordinator.runs.view import RunView
from dfah_coordinator.shadow import windows
from dfah_coordinator.shadow.batches import arrival_of, list_batches
from dfah_coordinator.shadow.clock import SteadyClock
from dfah_coordinator.shadow.latest import RETENTION, read_latest
from dfah_coordinator.shadow.set_aside import SetAside
from dfah_coordinator.shadow.stalls import stall_of
from dfah_protocol.errors import ArtifactError, StoreError
from dfah_protocol.log import log
from dfah_protocol.waiting import SYSTEM, Sources
from dfah_storage import keys
from dfah_storage.directory import remove_abandoned_writes
from dfah_storage.store import Store

_PAUSE_S = 300.0


async def expire_spans(stream: Store, oldest: float) -> list[str]:
    """Returns the batches that are left."""
    batches = await list_batches(stream)
    expired = bisect_left(batches, oldest, key=arrival_of)
    for key in batches[:expired]:
        await stream.delete(key)
    if expired:
        log.warning("spans_expired", batches=expired)
    await remove_abandoned_writes(stream)
    return batches[expired:]


async def expire_windows(store: Store, stream: Store, oldest: float, sources: Sources) -> None:
    with SetAside() as aside:
        for folder in (windows.STAGED, windows.TAKEN):
            for key in await stream.keys(folder):
                if (name := windows.FILE_NAME.search(key)) and int(name["end"]) < oldest:
                    with aside.failure_of(f"window {int(name['number'])} cannot expire"):
                        await _expire_file(store, stream, key, int(name["number"]), sources)


async def _expire_file(
    store: Store, stream: Store, key: str, number: int, sources: Sources
) -> None:
    window = await windows.read_window(stream, number)
    if window and window.run and key == f"{windows.TAKEN}/{window.file_name}":
        await _expire_run(store.child(window.run), sources)
        log.info("inputs_expired", run=window.run)
    await stream.delete(key)


async def _expire_run(run: Store, sources: Sources) -> None:
    with suppress(NoRunError, ArtifactError):
        # Without its inputs, an open run would wait for ever.
        if (view := await RunView.open(run)).history.seal is None:
            await cancel(view, sources)
    for key in await run.keys(keys.INPUTS):
        await run.delete(key)
    await remove_abandoned_writes(run)


async def expire_streams(store: Store, sources: Sources = SYSTEM) -> None:
    for name in await store.folders(windows.STREAMS):
        stream = windows.stream_in(store, name)
        try:
            if (retention_s := await read_latest(stream, RETENTION, float)) is not None:
                oldest = sources.wall_clock() - retention_s
                await expire_spans(stream, oldest)
                await expire_windows(store, stream, oldest, sources)
        except Exception as error:  # One stream must not end the coordinator.
            cause = stall_of(error).text
            log.warning("expiry_delayed", stream=name, cause=cause, action="retrying")


async def keep_expiring(store: Store) -> None:
    sources = Sources(wall_clock=SteadyClock())
    while True:
        with suppress(StoreError):  # The coordinator reports an outage.
            await expire_streams(store, sources)
        await asyncio.sleep(_PAUSE_S)
