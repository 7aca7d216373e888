"""Operates runs in their store."""

from collections.abc import Mapping
from contextlib import suppress
from typing import TYPE_CHECKING, Any

from dfah._operating.interface import (
    Cancelled,
    Listing,
    OnStatus,
    Operator,
    Resumed,
    RunFilter,
    Submitted,
)
from dfah_coordinator.evidence.named_runs import fresh_name, newest_name
from dfah_coordinator.planning.names import new_run_name
from dfah_coordinator.runs.lifecycle import refuse_imported
from dfah_coordinator.runs.reuse import reuse_warning
from dfah_coordinator.runs.service import Admit, RunService, admit_all
from dfah_coordinator.runs.status import Detail, RunState, Status
from dfah_coordinator.runs.view import RunView
from dfah_protocol.errors import ConfigurationError
from dfah_protocol.messages import RUN_NAME
from dfah_protocol.plan import PreparedRun
from dfah_storage.locations import open_store
from dfah_storage.run_folder import RunGoneError
from dfah_storage.store import Store

if TYPE_CHECKING:
    from dfah._operating.result import RunResult

# Each holds its plan in memory.
_VIEWS_KEPT = 16


class LocalRunError(ConfigurationError):
    """Only a command on its own machine can continue the run, since that imports its agent."""


class StoreOperator(Operator):
    def __init__(
        self,
        store: Store,
        service: RunService,
        *,
        admit: Admit = admit_all,
        detail: Detail = Detail.PACKS,
    ) -> None:
        """`detail` is how much of a sealed run `status` reads."""
        self.url = store.url
        self._store = store
        self._service = service
        self._admit = admit
        self._detail = detail
        # Of open runs that were asked about lately, so that a poll reads only what is new.
        self._views: dict[str, RunView] = {}

    def _folder(self, run: str) -> Store:
        # A child shares the store's connections.
        name = run.rpartition("/")[2]
        is_child = RUN_NAME.match(name) and (child := self._store.child(name)).url == run
        return child if is_child else open_store(run)

    async def locate(self, run: str) -> str:
        if not RUN_NAME.match(run):
            return run
        return self._store.child(await newest_name(self._store, run)).url

    async def runs(self, wanted: RunFilter, detail: Detail = Detail.FAILURES) -> Listing:
        warnings: list[str] = []
        found = await self._service.statuses(self._store, warnings.append, detail)
        return Listing(tuple(filter(wanted.admits, found)), len(found), tuple(warnings))

    async def status(self, run: str, *, ask_fleet: bool = True) -> Status:
        # Taken out while it is in use, so that two requests never share one.
        if (view := self._views.pop(run, None)) is not None:
            with suppress(RunGoneError):  # Another run may have taken its name.
                return await self._status(run, view, ask_fleet)
        return await self._status(run, await RunView.open(self._folder(run)), ask_fleet)

    async def _status(self, run: str, view: RunView, ask_fleet: bool) -> Status:
        status = await self._service.status(view, ask_fleet=ask_fleet, detail=self._detail)
        if status.state is not RunState.SEALED:
            self._views[run] = view
            for stale in list(self._views)[:-_VIEWS_KEPT]:
                self._views.pop(stale, None)
        return status

    async def follow(
        self, run: str, on_status: OnStatus, submitted: PreparedRun | None = None
    ) -> Status:
        view = await RunView.open(self._folder(run))
        return await self._service.follow(view, on_status, submitted.suite if submitted else None)

    async def result(self, run: str) -> "RunResult":
        from dfah._operating.result import read_result  # Slow to import, and a listing needs none.

        return await read_result(self._folder(run))

    async def submit(self, prepared: PreparedRun, name: str | None, *, fresh: bool) -> Submitted:
        self._admit(prepared.plan, prepared.controls)
        if name:
            name = await (fresh_name if fresh else newest_name)(self._store, name)
        name = name or new_run_name(prepared.suite.suite_id)
        view = await self._service.submit(self._store, name, prepared)
        return Submitted(view.run.url, view.stored.sha256, await reuse_warning(view))

    async def cancel(self, run: str) -> Cancelled:
        view = await RunView.open(self._folder(run))
        had_ended = not await self._service.cancel(view)
        return Cancelled(view.run.url, view.history.is_cancelled, had_ended)

    async def resume(self, run: str, limits: Mapping[str, Any]) -> Resumed:
        view = await RunView.open(self._folder(run))
        refuse_imported(view.run, view.plan)
        if view.journal.opening.local:
            raise LocalRunError(
                f"{view.run.url} is a local run; continue it on its own machine, with "
                "`dfah resume` and no --server, or with the Replay that made it"
            )
        await self._service.resume(view, limits, self._admit)
        is_open = view.history.seal is None
        reuse = await reuse_warning(view, remedy="`dfah submit --fresh` plays it again")
        return Resumed(view.run.url, is_open, reuse)
