"""Finds out when a worker may forget a run: it is sealed, deleted or long unwanted."""

import asyncio
from collections.abc import Callable
from contextlib import suppress

from dfah_protocol.errors import ArtifactError, StoreError
from dfah_protocol.formats.journal import Seal
from dfah_storage.journal import read_record
from dfah_storage.run_folder import TRUST_S, RunFolder, RunGoneError

# A worker looks at one of its runs in this long, however many it holds.
_LOOK_GAP_S = 0.5
# Longer than a coordinator ever waits to send a ticket again, so that a refusal stays known.
_IDLE_S = 900.0
_MISSING_IDLE_S = 30.0


class Watch:
    def __init__(self, folder: RunFolder, on_missing: Callable[[], None]) -> None:
        self._folder = folder
        self._on_missing = on_missing
        self._now = asyncio.get_running_loop().time
        self._looked_at = self._now()
        # The latest journal entry that is known to be there.
        self.last_entry = 0

    async def is_over(self, idle_s: float, runs_held: int, is_idle: Callable[[], bool]) -> bool:
        is_due = self._now() - self._looked_at >= _LOOK_GAP_S * runs_held
        if is_due:
            self._looked_at = self._now()
        try:
            with suppress(StoreError, ArtifactError):
                # A write that a deletion overtook is taken back soon, whatever that costs.
                if is_due or self._folder.has_unconfirmed_writes:
                    await self._folder.confirm(TRUST_S)
                if is_due and is_idle() and await self._is_sealed():
                    return True
        except RunGoneError:
            self._on_missing()
            with suppress(StoreError, ArtifactError):
                await self._folder.take_back()
            return idle_s > _MISSING_IDLE_S
        return idle_s > _IDLE_S

    async def _is_sealed(self) -> bool:
        last = None
        while record := await read_record(self._folder, self.last_entry + 1):
            last, self.last_entry = record, record.number
        if is_sealed := last is not None and isinstance(last.entry, Seal):
            self.last_entry -= 1  # So that the next look finds it again.
        return is_sealed
