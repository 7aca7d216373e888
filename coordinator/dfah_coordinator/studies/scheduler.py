"""Takes a study's runs through their rounds. It keeps no state: each journal says how far it is."""

import asyncio
import dataclasses
from collections.abc import Awaitable, Callable, Mapping
from contextlib import suppress
from random import Random

from msgspec.structs import replace

from dfah_coordinator.evidence.reading import NoRunError
from dfah_coordinator.runs.decide import decide
from dfah_coordinator.runs.sealing import unwritten_reports
from dfah_coordinator.runs.service import RunService
from dfah_coordinator.runs.view import RunView
from dfah_coordinator.studies.rounds import RoundState, next_round
from dfah_protocol.errors import StoreError
from dfah_protocol.formats.journal import NextRound, Stop
from dfah_protocol.formats.plan import Controls
from dfah_protocol.log import log
from dfah_protocol.messages import Topic
from dfah_protocol.plan import PreparedRun
from dfah_protocol.queue import Queue
from dfah_protocol.waiting import SYSTEM, Wakeup
from dfah_storage.run_folder import TRUST_S
from dfah_storage.store import Store

_PAUSE_S = 0.02
_POLL_S = 0.25


def _round_state(view: RunView) -> RoundState:
    ledger, controls = view.ledger, view.history.controls
    return RoundState(
        groups=view.plan.groups,
        released_groups=view.history.released_groups,
        replays=view.plan.design.replays,
        committed_micros=ledger.spent_micros + ledger.reserved_micros,
        reservation_micros=controls.reservation_micros,
        refill=controls.refill,
        wanted_refills=len(ledger.wanted_refills(view.plan.episodes)),
    )


def _is_busy(view: RunView) -> bool:
    ledger = view.ledger
    return view.history.seal is None and bool(ledger.open_count or decide(ledger, 1) is not None)


def _was_stopped(view: RunView) -> bool:
    return view.history.seal is not None and view.history.seal.stop is not Stop.FINISHED


class RoundScheduler:
    def __init__(
        self,
        store: Store,
        queue: Queue,
        runs: Mapping[str, PreparedRun],
        budget_micros: int | None,
        views: list[RunView],
        while_waiting: Callable[[RunView], Awaitable[None]],
        *,
        send_inputs: bool,
    ) -> None:
        """`runs` are by name. Their own budgets are not used: the study sets them round by round.

        Each run is added to `views` as it is opened, where the caller can follow it.
        """
        self._send_inputs = send_inputs
        self._store = store
        self._queue = queue
        self._runs = runs
        self._budget_micros = budget_micros
        self._while_waiting = while_waiting
        self._wakeup = Wakeup()
        self.views = views

    async def run(self) -> None:
        """Open or resume every run, and return when all are sealed. Cancelling it loses nothing."""
        await self._queue.listen(Topic.WAKE, lambda _name: self._wakeup.set())
        for name, prepared in self._runs.items():
            self.views.append(await self._open(name, prepared))
        # What an earlier command left open ends first, so that its cost is known.
        await self._run_round(None)
        while not any(map(_was_stopped, self.views)):
            target = next_round([_round_state(view) for view in self.views], self._budget_micros)
            if target is None:
                break
            await self._run_round(target)
        await self._run_round(None, is_last=True)
        for view in self.views:  # A coordinator writes a run's report just after its seal.
            while await unwritten_reports(view):
                await asyncio.sleep(_PAUSE_S)
                await view.folder.confirm(TRUST_S)

    async def _open(self, name: str, prepared: PreparedRun) -> RunView:
        # It releases nothing before its first round, but a budget below one group is refused.
        cap = prepared.plan.design.replays * prepared.controls.reservation_micros
        controls = replace(
            prepared.controls,
            budget_micros=None if self._budget_micros is None else cap,
            refill=0,
            max_groups=0,
            waits_for_round=True,
        )
        with suppress(NoRunError):
            before = (await RunView.open(self._store.child(name))).history
            is_finished = before.seal is not None and before.seal.stop is Stop.FINISHED
            if is_finished and prepared.controls.refill <= before.controls.refill:
                controls = before.controls
        held = dataclasses.replace(prepared, controls=controls)
        view = await RunService().submit(self._store, name, held, send_inputs=self._send_inputs)
        await view.refresh()
        return view

    async def _run_round(self, target: int | None, *, is_last: bool = False) -> None:
        """Play one round, up to this many cases. With None, nothing new is paid for."""
        runs = list(zip(self._runs.items(), self.views, strict=True))
        # So that no variant is always the first to reach the workers.
        Random(target or 0).shuffle(runs)
        for (name, prepared), view in runs:
            while view.history.seal is None:
                entry = NextRound(
                    replace(self._controls(prepared, view, target), waits_for_round=not is_last)
                )
                with suppress(StoreError):
                    if await view.append(entry, SYSTEM.now_us()):
                        break
                await self._refresh(view)
            await self._queue.broadcast(Topic.WAKE, name.encode())
        while busy := [view for view in self.views if _is_busy(view)]:
            await asyncio.sleep(_PAUSE_S)
            await self._wakeup.wait(_POLL_S)
            for view in busy:
                await self._refresh(view)

    def _controls(self, prepared: PreparedRun, view: RunView, target: int | None) -> Controls:
        state = _round_state(view)
        # The caps of the runs never add up to more than the study's budget.
        cap = state.committed_micros if target is None else state.cap_to_reach(target)
        return replace(
            prepared.controls,
            budget_micros=None if self._budget_micros is None else cap,
            max_groups=max(target or 0, state.released_groups),
        )

    async def _refresh(self, view: RunView) -> None:
        while True:
            try:
                await view.folder.confirm(TRUST_S)  # A deleted run would look busy for ever.
                await view.refresh()
                return await self._while_waiting(view)
            except StoreError as error:
                log.warning("store_unavailable", cause=str(error), action="retrying")
                await asyncio.sleep(4 * _POLL_S)
