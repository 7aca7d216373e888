"""A store that lives in memory."""

import anyio.lowlevel

from dfah_storage.store import Store


class MemoryStore(Store):
    def __init__(self, values: dict[str, bytes] | None = None, prefix: str = "") -> None:
        self.values = {} if values is None else values
        self._prefix = prefix
        self.url = f"memory://{prefix}".removesuffix("/")

    async def create(self, key: str, value: bytes) -> bool:
        await anyio.lowlevel.checkpoint()
        if self._prefix + key in self.values:
            return False
        self.values[self._prefix + key] = value
        return True

    async def get(self, key: str) -> bytes | None:
        await anyio.lowlevel.checkpoint()
        return self.values.get(self._prefix + key)

    async def keys(self, folder: str) -> list[str]:
        await anyio.lowlevel.checkpoint()
        start = self._prefix + (f"{folder}/" if folder else "")
        return sorted(key[len(self._prefix) :] for key in self.values if key.startswith(start))

    async def folders(self, folder: str = "") -> list[str]:
        below = [key[len(folder) :].lstrip("/") for key in await self.keys(folder)]
        return sorted({key.partition("/")[0] for key in below if "/" in key})

    async def delete(self, key: str) -> None:
        await anyio.lowlevel.checkpoint()
        self.values.pop(self._prefix + key, None)

    def child(self, folder: str) -> "MemoryStore":
        return MemoryStore(self.values, f"{self._prefix}{folder}/")
