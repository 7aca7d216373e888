"""Keeps a stream's scheduler going, and knows the latest of its windows."""

import asyncio
import traceback

from dfah_coordinator.shadow.scheduler import Scheduler
from dfah_coordinator.shadow.trend import OPEN, WindowResult, result_of
from dfah_protocol.errors import DFAHError
from dfah_protocol.log import log
from dfah_storage.store import Store

WINDOWS_WATCHED = 24
_LONGEST_PAUSE_S = 15.0


class StreamMonitor:
    def __init__(self, store: Store, scheduler: Scheduler, window_s: float) -> None:
        self._store = store
        self._scheduler = scheduler
        self._pause_s = min(_LONGEST_PAUSE_S, window_s / 4)
        self._trouble: str | None = None
        self.results: dict[int, WindowResult] = {}
        self.committed_micros: int | None = None
        self.failed_steps = 0

    async def step(self) -> None:
        await self._scheduler.step()
        results = {}
        for window in self._scheduler.windows[-WINDOWS_WATCHED:]:
            known = self.results.get(window.number)
            if known is None or known.state in (OPEN, "missing"):
                known = await result_of(self._store, window)
            results[window.number] = known
        self.results = results
        self.committed_micros = await self._scheduler.committed_today()

    async def run(self) -> None:
        """Intake goes on whatever happens here, and what waits is picked up by a later step."""
        while True:
            try:
                await self.step()
                self._trouble = None
            except Exception as error:
                self.failed_steps += 1
                cause = str(error) if isinstance(error, DFAHError) else traceback.format_exc()
                if cause != self._trouble:
                    log.error("windows_delayed", cause=cause, action="retrying")
                self._trouble = cause
            await asyncio.sleep(self._pause_s)
