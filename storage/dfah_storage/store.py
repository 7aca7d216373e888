"""The store interface."""

from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable, Sequence
from typing import TypeVar

from dfah_protocol.errors import ConfigurationError, StoreError
from dfah_protocol.waiting import task_group
from dfah_storage import keys

_Result = TypeVar("_Result")
_REQUESTS_AT_ONCE = 64
_TRIES_AFTER_FALSE_CONFLICTS = 20


class Store(ABC):
    """Immutable values under slash-separated keys.

    A value is whole and durable once it is visible, and is never overwritten. Every method may
    raise StoreError, and a write that raised may still take effect, even later.
    """

    url: str

    @abstractmethod
    async def create(self, key: str, value: bytes) -> bool:
        """Store the value if the key is free.

        False usually means that the key was taken, but a back end that retries can also say so
        about the caller's own write, or about none. Use `create_checked` to know.
        """

    @abstractmethod
    async def get(self, key: str) -> bytes | None: ...

    @abstractmethod
    async def keys(self, folder: str) -> list[str]:
        """Every key below a folder, at any depth, sorted."""

    @abstractmethod
    async def folders(self, folder: str = "") -> list[str]:
        """Names of the folders directly inside a folder, sorted."""

    @abstractmethod
    async def delete(self, key: str) -> None:
        """Remove a key if it is there. Never used on a live run's evidence or claims."""

    @abstractmethod
    def child(self, folder: str) -> "Store":
        """The same store, seen from inside a folder."""

    def without_creating(self) -> "Store":
        """The same store, but a write fails if its folder is gone. A bucket has no folders."""
        return self

    async def create_each(self, keys: Sequence[str], value: bytes) -> list[bool]:
        """`create` for many keys with one value."""
        return await for_each_key(keys, lambda key: self.create(key, value))

    async def get_each(self, keys: Sequence[str]) -> list[bytes | None]:
        return await for_each_key(keys, self.get)

    async def keys_each(self, folders: Sequence[str]) -> list[list[str]]:
        return await for_each_key(folders, self.keys)

    async def create_checked(self, key: str, value: bytes) -> bytes:
        """Store the value if the key is free, and return what the key now holds."""
        for _ in range(_TRIES_AFTER_FALSE_CONFLICTS):
            if await self.create(key, value):
                return value
            if (stored := await self.get(key)) is not None:
                return stored
        raise StoreError(f"{self.url} keeps refusing {key} as taken, yet holds no such key")


async def for_each_key(
    keys: Sequence[str],
    request: Callable[[str], Awaitable[_Result]],
    at_once: int = _REQUESTS_AT_ONCE,
) -> list[_Result]:
    """Make one request for each key, several at once, and return the answers in order."""
    if len(keys) == 1:
        return [await request(keys[0])]
    results: dict[int, _Result] = {}
    remaining = iter(enumerate(keys))

    async def work() -> None:
        for position, key in remaining:
            results[position] = await request(key)

    async with task_group() as tasks:
        for _ in range(min(len(keys), at_once)):
            tasks.start_soon(work)
    return [results[position] for position in range(len(keys))]


async def probe(store: Store, nonce: str) -> None:
    """Refuse a store that cannot be written, or that lets a key be created twice."""
    key = keys.probe(nonce)
    await store.create_checked(key, b"1")
    overwritten = await store.create(key, b"2")
    await store.delete(key)
    if overwritten:
        raise ConfigurationError(
            f"{store.url} ignores create-if-absent, so an episode could be paid for twice; "
            "use a store that supports conditional writes"
        )
