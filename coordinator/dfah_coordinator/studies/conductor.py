"""Takes a study's runs through their rounds. It keeps no state: each journal holds its own pace."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from random import Random

from msgspec.structs import replace

from dfah_coordinator.measures.reading import NoRunError
from dfah_coordinator.runs.decide import decide
from dfah_coordinator.runs.operate import submit
from dfah_coordinator.runs.sealing import unwritten_reports
from dfah_coordinator.runs.view import RunView
from dfah_coordinator.studies.rounds import Standing, next_round
from dfah_protocol.errors import StoreError
from dfah_protocol.log import log
from dfah_protocol.messages import Topic
from dfah_protocol.plan import Controls, Plan
from dfah_protocol.queue import Queue
from dfah_protocol.records.suite import Suite
from dfah_protocol.waiting import SYSTEM, Wakeup
from dfah_storage.entries import Pace, Stop
from dfah_storage.store import Store

_PAUSE_S = 0.02
_POLL_S = 0.25


@dataclass(frozen=True)
class Arm:
    """A variant's run. The budget in `controls` is not used: the study sets it round by round."""

    run_name: str
    plan: Plan
    controls: Controls
    # What workers need to be sent, if they do not hold it.
    inputs: Suite | None


def _standing(view: RunView) -> Standing:
    ledger, controls = view.ledger, view.history.controls
    return Standing(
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


class Conductor:
    def __init__(
        self,
        store: Store,
        queue: Queue,
        arms: Sequence[Arm],
        budget_micros: int | None,
        views: list[RunView],
        while_waiting: Callable[[RunView], Awaitable[None]],
    ) -> None:
        """Each run is added to `views` as it is opened, where the caller can follow it."""
        self._store = store
        self._queue = queue
        self._arms = arms
        self._budget_micros = budget_micros
        self._while_waiting = while_waiting
        self._wakeup = Wakeup()
        self.views = views

    async def conduct(self) -> None:
        """Open or resume every run, and return when all are sealed. Cancelling it loses nothing."""
        await self._queue.listen(Topic.WAKE, lambda _name: self._wakeup.set())
        for arm in self._arms:
            self.views.append(await self._open(arm))
        # What an earlier command left open ends first, so that its cost is known.
        await self._pace(None)
        while not any(map(_was_stopped, self.views)):
            target = next_round([_standing(view) for view in self.views], self._budget_micros)
            if target is None:
                break
            await self._pace(target)
        await self._pace(None, is_last=True)
        for view in self.views:  # A coordinator writes a run's report just after its seal.
            while await unwritten_reports(view):
                await asyncio.sleep(_PAUSE_S)

    async def _open(self, arm: Arm) -> RunView:
        # It may release nothing until its first Pace. Its cap only has to pass for a valid one.
        cap = arm.plan.design.replays * arm.controls.reservation_micros
        controls = replace(
            arm.controls,
            budget_micros=None if self._budget_micros is None else cap,
            refill=0,
            max_groups=0,
            is_paced=True,
        )
        with suppress(NoRunError):
            before = (await RunView.open(self._store.child(arm.run_name))).history
            is_finished = before.seal is not None and before.seal.stop is Stop.FINISHED
            if is_finished and arm.controls.refill <= before.controls.refill:
                controls = before.controls
        view = await submit(self._store, arm.run_name, arm.plan, controls, inputs=arm.inputs)
        await view.refresh()
        return view

    async def _pace(self, target: int | None, *, is_last: bool = False) -> None:
        """Play one round, up to this many cases. With None, nothing new is paid for."""
        runs = list(zip(self._arms, self.views, strict=True))
        # So that no variant is always the first to reach the workers.
        Random(target or 0).shuffle(runs)
        for arm, view in runs:
            while view.history.seal is None:
                entry = Pace(replace(self._controls(arm, view, target), is_paced=not is_last))
                with suppress(StoreError):
                    if await view.append(entry, int(SYSTEM.wall_clock() * 1e6)):
                        break
                await self._refresh(view)
            await self._queue.broadcast(Topic.WAKE, arm.run_name.encode())
        while busy := [view for view in self.views if _is_busy(view)]:
            await asyncio.sleep(_PAUSE_S)
            await self._wakeup.wait(_POLL_S)
            for view in busy:
                await self._refresh(view)

    def _controls(self, arm: Arm, view: RunView, target: int | None) -> Controls:
        standing = _standing(view)
        # The caps of the runs never add up to more than the study's budget.
        cap = standing.committed_micros if target is None else standing.cap_to_reach(target)
        return replace(
            arm.controls,
            budget_micros=None if self._budget_micros is None else cap,
            max_groups=max(target or 0, standing.released_groups),
        )

    async def _refresh(self, view: RunView) -> None:
        while True:
            try:
                await view.refresh()
                return await self._while_waiting(view)
            except StoreError as error:
                log.warning("store_unavailable", cause=str(error), action="retrying")
                await asyncio.sleep(4 * _POLL_S)
