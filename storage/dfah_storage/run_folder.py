"""A run's folder for those who write to it, which stops taking writes once the run is gone.

A store cannot make one write depend on another key. So the run is looked for before a write, and
a write that a deletion overtook all the same is taken back.
"""

import asyncio
from collections.abc import Sequence
from math import inf

from dfah_protocol.errors import DFAHError, StoreError
from dfah_protocol.formats.journal import Open
from dfah_storage import keys
from dfah_storage.journal import decode_record
from dfah_storage.store import Store

# The longest that a writer goes by its last look at the run.
TRUST_S = 0.5
# A write that raised may take effect up to this much later.
LATE_WRITE_S = 10.0


class RunGoneError(DFAHError):
    """The folder does not hold this run: it was deleted or replaced, or never was in this store."""


class RunFolder(Store):
    def __init__(self, folder: Store, run_id: str, trust_s: float = 0.0) -> None:
        self._folder = folder.without_creating()
        self._run_id = run_id
        self._trust_s = trust_s
        self._opening: bytes | None = None
        self._seen_at = -inf
        # What was written since the run was last seen, and by when it has landed if it ever will.
        self._unconfirmed: dict[str, tuple[bytes, float]] = {}
        self.url = folder.url

    @property
    def has_unconfirmed_writes(self) -> bool:
        return bool(self._unconfirmed)

    async def confirm(self, within_s: float = 0.0) -> None:
        """Raise RunGoneError unless the run is there, or was less than `within_s` ago."""
        now = asyncio.get_running_loop().time()
        if within_s and now - self._seen_at < within_s:
            return
        if not await self._is_there():
            self._seen_at = -inf
            raise RunGoneError(f"the run in {self.url} was deleted")
        self._seen_at = now
        self._unconfirmed = {key: each for key, each in self._unconfirmed.items() if each[1] >= now}

    async def _is_there(self) -> bool:
        stored = await self._folder.get(keys.journal_entry(0))
        if stored is not None and stored != self._opening:
            entry = decode_record(0, stored).entry
            if isinstance(entry, Open) and entry.run_id == self._run_id:
                self._opening = stored
        return stored is not None and stored == self._opening

    async def take_back(self) -> None:
        """After RunGoneError, remove the writes that came too late. It waits for any under way."""
        now = asyncio.get_running_loop().time
        while self._unconfirmed:
            started = now()
            try:
                await self._remove_unconfirmed()
            except StoreError:
                if all(started > at + LATE_WRITE_S for _, at in self._unconfirmed.values()):
                    raise
            else:
                self._unconfirmed = {
                    key: each for key, each in self._unconfirmed.items() if each[1] >= started
                }
            if self._unconfirmed:
                await asyncio.sleep(TRUST_S)

    async def _remove_unconfirmed(self) -> None:
        for key, (value, _) in list(self._unconfirmed.items()):
            if await self._folder.get(key) != value or await self._is_there():
                continue
            # A run that has taken the name may have withdrawn the attempt because of this claim.
            is_claim = key.startswith(f"{keys.CLAIMS}/")
            if not is_claim or await self._folder.get(keys.journal_entry(0)) is None:
                await self._folder.delete(key)

    async def create(self, key: str, value: bytes) -> bool:
        return (await self.create_each([key], value))[0]

    async def create_each(self, keys: Sequence[str], value: bytes) -> list[bool]:
        await self.confirm(self._trust_s)
        now = asyncio.get_running_loop().time
        # An earlier try may still be on its way.
        lands_by = max((self._unconfirmed.get(key, (b"", 0.0))[1] for key in keys), default=0.0)
        self._unconfirmed |= dict.fromkeys(keys, (value, inf))
        late_s = LATE_WRITE_S
        try:
            created = await self._folder.create_each(keys, value)
            late_s = 0.0
        except StoreError:
            await self.confirm()
            raise
        finally:
            self._unconfirmed |= dict.fromkeys(keys, (value, max(lands_by, now() + late_s)))
        return created

    async def delete(self, key: str) -> None:
        await self.confirm(self._trust_s)
        await self._folder.delete(key)

    async def get(self, key: str) -> bytes | None:
        return await self._folder.get(key)

    async def get_each(self, keys: Sequence[str]) -> list[bytes | None]:
        return await self._folder.get_each(keys)

    async def keys(self, folder: str) -> list[str]:
        return await self._folder.keys(folder)

    async def folders(self, folder: str = "") -> list[str]:
        return await self._folder.folders(folder)

    def child(self, folder: str) -> Store:
        return self._folder.child(folder)
