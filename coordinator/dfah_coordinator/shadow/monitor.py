"""Keeps a stream's scheduler going, and knows the latest of its windows."""

import asyncio
from contextlib import suppress

from dfah_coordinator.shadow.intake import Intake
from dfah_coordinator.shadow.latest import STALL, set_latest
from dfah_coordinator.shadow.scheduler import Scheduler
from dfah_coordinator.shadow.set_aside import SetAside
from dfah_coordinator.shadow.stalls import Stall, frames_of, stall_of
from dfah_coordinator.shadow.trend import OPEN, WindowResult, result_of
from dfah_protocol.errors import DFAHError, StoreError
from dfah_protocol.log import log
from dfah_protocol.waiting import SYSTEM
from dfah_storage.store import Store

WINDOWS_WATCHED = 24
_LONGEST_PAUSE_S = 15.0


class StreamMonitor:
    def __init__(self, store: Store, scheduler: Scheduler, intake: Intake, window_s: float) -> None:
        self._store = store
        self._scheduler = scheduler
        self._intake = intake
        self._pause_s = min(_LONGEST_PAUSE_S, window_s / 4)
        self.stall: Stall | None = None
        self.results: dict[int, WindowResult] = {}
        self.committed_micros: int | None = None
        self.failed_steps = 0

    async def step(self) -> None:
        """Intake goes on whatever happens here, and what waits is picked up by a later step."""
        failure: Exception | None = self._intake.store_failure
        try:
            await self._advance()
        except Exception as error:
            self.failed_steps += 1
            failure = error
        before, self.stall = self.stall, None if failure is None else stall_of(failure)
        if self.stall != before:
            self._log(failure)
        with suppress(StoreError):  # The metric and the log still tell.
            await set_latest(self._intake.stream, STALL, self.stall, SYSTEM.wall_clock())

    async def _advance(self) -> None:
        with SetAside() as aside:
            with aside.failure_of():
                await self._scheduler.step()
            results = {}
            for window in self._scheduler.windows[-WINDOWS_WATCHED:]:
                known = self.results.get(window.number)
                with aside.failure_of(f"the run {window.run} is not measured"):
                    if known is None or known.state in (OPEN, "missing"):
                        known = await result_of(self._store, window)
                if known is not None:
                    results[window.number] = known
            self.results = results
            self.committed_micros = await self._scheduler.committed_today()

    def _log(self, failure: Exception | None) -> None:
        if failure is None:
            log.info("stream_recovered")
            return
        reason, cause = stall_of(failure)
        bug = {} if isinstance(failure, DFAHError) else {"exception": frames_of(failure)}
        log.error("windows_delayed", reason=reason, cause=cause, action="retrying", **bug)

    async def run(self) -> None:
        while True:
            await self.step()
            await asyncio.sleep(self._pause_s)
