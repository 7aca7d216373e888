"""The one service that operates runs, behind the commands, `Replay`, studies and shadow."""

import asyncio
import time
from collections.abc import Callable, Mapping
from contextlib import AbstractAsyncContextManager, nullcontext, suppress
from functools import partial
from typing import Any

from dfah_coordinator.planning.settings import with_limits
from dfah_coordinator.runs import deletion, lifecycle
from dfah_coordinator.runs.listing import RunListing
from dfah_coordinator.runs.local import local_driver
from dfah_coordinator.runs.roll_call import fleet_obstacle, workers_hold_inputs
from dfah_coordinator.runs.status import Detail, RunState, Status, held_up, status_of
from dfah_coordinator.runs.view import RunView
from dfah_protocol.errors import ConfigurationError, QueueError, StoreError
from dfah_protocol.formats.plan import Controls
from dfah_protocol.log import log
from dfah_protocol.messages import RUN_NAME, Topic
from dfah_protocol.obstacles import Obstacle, WaitReason
from dfah_protocol.plan import Plan, PreparedRun
from dfah_protocol.queue import Queue
from dfah_protocol.queue.memory import MemoryQueue
from dfah_protocol.records.suite import Suite
from dfah_protocol.waiting import SYSTEM, Sources
from dfah_storage.directory import DirectoryStore, remove_abandoned_writes
from dfah_storage.locations import split_run
from dfah_storage.lock import RunBusyError, hold_run, is_held
from dfah_storage.notes import spare_notes
from dfah_storage.open_runs import mark_open
from dfah_storage.plans import write_inputs
from dfah_storage.remains import refuse_foreign_files
from dfah_storage.store import Store, probe
from dfah_storage.unwritten import restore_unwritten

Connect = Callable[[], AbstractAsyncContextManager[Queue]]
# Raises if a run may not go ahead with this plan and these controls.
Admit = Callable[[Plan, Controls], None]

_FOLLOW_S = 0.25
# A run that has stood still for this long is worth a question to the fleet.
_STALL_S = 5.0
_NO_PROCESS = Obstacle(
    WaitReason.NO_PROCESS,
    "a process to run it: repeat its `dfah run` command, or use `dfah resume`",
)
_DISK_FULL = Obstacle(WaitReason.DISK_FULL, "free space: the disk of its store is full")


def admit_all(_plan: Plan, _controls: Controls) -> None:
    pass


class RunService:
    """`connect` reaches the fleet's broker. Without it all still works, through the store alone."""

    def __init__(self, connect: Connect | None = None, sources: Sources = SYSTEM) -> None:
        self._connect = connect
        self._sources = sources
        self._listings: dict[tuple[str, Detail], RunListing] = {}

    async def submit(
        self, store: Store, name: str, prepared: PreparedRun, *, send_inputs: bool | None = None
    ) -> RunView:
        """Hand a run to whichever coordinator serves the store. The same name again resumes it.

        Unless `send_inputs` decides, the suite is stored only if the workers do not hold it.
        """
        if not RUN_NAME.match(name):
            raise ConfigurationError(
                f"the run name {name!r} must start with a letter or digit, and hold at most 128 "
                "letters, digits, dots, dashes and underscores"
            )
        async with self._connect() if self._connect else nullcontext() as queue:
            await probe(store, self._sources.nonce())
            await refuse_foreign_files(store.child(name))
            if send_inputs is None:
                send_inputs = queue is None or not await workers_hold_inputs(prepared, queue)
            inputs = prepared.suite if send_inputs else None
            view = await lifecycle.submit(
                store, name, prepared.plan, prepared.controls, inputs=inputs, sources=self._sources
            )
            if queue is not None:
                await queue.broadcast(Topic.WAKE, name.encode())
        return view

    async def open_local(self, run: DirectoryStore, prepared: PreparedRun) -> RunView:
        """Create or resume a run that the caller drives itself. The caller holds its lock."""
        view = await lifecycle.open_or_resume(
            run, prepared.plan, prepared.controls, local=True, sources=self._sources
        )
        await remove_abandoned_writes(run)
        await restore_unwritten(run, view.journal.opening.run_id)
        return view

    async def resume(
        self, view: RunView, limits: Mapping[str, Any], admit: Admit = admit_all
    ) -> None:
        """Continue a submitted run. A limit that is None stays as it was."""
        controls = with_limits(view.history.controls, lifecycle.resumed_limits(view, limits))
        admit(view.plan, controls)
        await lifecycle.resume(view, controls, self._sources)
        await self._call_coordinator(view)

    async def cancel(self, view: RunView) -> bool:
        """Stop a run for good. False if there was nothing left to cancel."""
        cancelled = await lifecycle.cancel(view, self._sources)
        if view.history.seal is not None:
            return cancelled
        if not view.journal.opening.local:
            await self._call_coordinator(view)
        elif isinstance(view.run, DirectoryStore):
            # If its own command is still running, that will see the entry and seal.
            with suppress(RunBusyError), hold_run(view.run):
                await (await local_driver(view, MemoryQueue(), lambda _worker: True)).drive()
        return cancelled

    async def delete(
        self, run: Store, wait_s: float | None, on_wait: Callable[[int, float], None]
    ) -> list[str]:
        """Cancel a run, wait for its episodes, and remove it. Returns the keys that are not its."""
        if isinstance(run, DirectoryStore):
            # A link has another name than the run's marker, and `..` may lead through its folders.
            run = DirectoryStore(run.path.resolve())
        return await deletion.delete_run(run, *split_run(run.url), wait_s, on_wait, self._sources)

    async def status(
        self, view: RunView, *, ask_fleet: bool = True, detail: Detail = Detail.PACKS
    ) -> Status:
        spare = None if view.journal.opening.local else spare_notes(*split_run(view.run.url))
        status = await status_of(view, self._sources, spare, detail)
        if isinstance(view.run, DirectoryStore) and await view.run.is_full():
            return held_up(status, _DISK_FULL)  # Nobody could leave a note that says so.
        if view.journal.opening.local:
            is_running = isinstance(view.run, DirectoryStore) and is_held(view.run)
            return held_up(status, None if is_running else _NO_PROCESS)
        if not ask_fleet or self._connect is None or status.state is RunState.SEALED:
            return status
        obstacle = await self._ask_the_fleet(view)
        # It may have been sealed meanwhile, which also ends a coordinator's service of it.
        return held_up(await status_of(view, self._sources, spare), obstacle)

    async def statuses(
        self, store: Store, warn: Callable[[str], None], detail: Detail = Detail.FAILURES
    ) -> list[Status]:
        """Of every run in a store, the oldest first. `warn` is told of any unreadable one."""
        return await self.listing(store, detail).statuses(warn)

    def listing(self, store: Store, detail: Detail = Detail.FAILURES) -> RunListing:
        if (key := (store.url, detail)) not in self._listings:
            status = partial(self.status, ask_fleet=False, detail=detail)
            self._listings[key] = RunListing(store, detail, status, self._sources)
        return self._listings[key]

    async def follow(
        self, view: RunView, on_status: Callable[[Status], None], inputs: Suite | None = None
    ) -> Status:
        """Poll until the run is sealed. It outlasts a store that fails for a while.

        `inputs` are stored if workers that came up after the submission turn out to lack them.
        """
        is_failing, progress, obstacle, ask_at = False, None, None, 0.0
        while True:
            try:
                status = await self.status(view, ask_fleet=False)
                if status.progress != progress:
                    progress, obstacle, ask_at = status.progress, None, time.monotonic() + _STALL_S
                on_status(status := held_up(status, obstacle))
                if inputs is not None and status.reason is WaitReason.LACKS_INPUTS:
                    await write_inputs(view.run, inputs)
            except StoreError as error:
                if not is_failing:
                    log.warning("store_unavailable", cause=str(error), action="retrying")
                is_failing = True
            else:
                is_failing = False
                if status.state is RunState.SEALED:
                    return status
                if not view.journal.opening.local and time.monotonic() > ask_at:
                    obstacle = await self._ask_the_fleet(view)
                    ask_at = time.monotonic() + 2 * _STALL_S
            await asyncio.sleep(_FOLLOW_S)

    async def _ask_the_fleet(self, view: RunView) -> Obstacle | None:
        if self._connect is None:
            return None
        try:
            async with self._connect() as queue:
                return await fleet_obstacle(split_run(view.run.url)[1], view, queue)
        except QueueError as error:
            # That this machine cannot reach the broker says nothing about the run.
            log.warning("fleet_not_asked", cause=str(error))
            return None

    async def _call_coordinator(self, view: RunView) -> None:
        store, name = split_run(view.run.url)
        await mark_open(store, name, self._sources.nonce())
        if self._connect is None:
            return
        # The entry is stored already, and a coordinator finds it within seconds by itself.
        try:
            async with self._connect() as queue:
                await queue.broadcast(Topic.WAKE, name.encode())
        except QueueError as error:
            log.warning("coordinator_not_woken", cause=str(error))
