"""Keeps what is slow to work out, and works it out once however many ask."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Hashable
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any, Generic, TypeVar

_Value = TypeVar("_Value")
# A value is good for this many times as long as it took, which bounds the time spent on it.
LIVE, SETTLED = 10, 100
# Then the asker gets an earlier value or none, and the work goes on.
_WAIT_S, _WAIT_WITH_EARLIER_S = 3.0, 0.5
_MOST_VALUES = 256
_MOST_EPISODES = 1_500_000


@dataclass(frozen=True)
class Dated(Generic[_Value]):
    value: _Value
    at: datetime
    good_until: float


@dataclass
class _Entry:
    stamp: Hashable
    episodes: int
    dated: Dated[Any] | None = None
    task: asyncio.Task[None] | None = None
    error: Exception | None = None


class Cache:
    def __init__(self) -> None:
        # The least recently used first.
        self._entries: dict[Hashable, _Entry] = {}
        self._tasks: set[asyncio.Task[None]] = set()

    def peek(self, key: Hashable, stamp: Hashable) -> Dated[Any] | None:
        entry = self._entries.get(key)
        return entry.dated if entry and entry.stamp == stamp else None

    async def get(
        self,
        key: Hashable,
        make: Callable[[], Awaitable[_Value]],
        *,
        stamp: Hashable = None,
        lasts: int = LIVE,
        episodes: int = 0,
    ) -> Dated[_Value] | None:
        """None while the first value is being made. One with another stamp is never given.

        `episodes` stands for the memory that the value takes.
        """
        entry = self._entries.pop(key, None)
        if entry is None or entry.stamp != stamp:
            entry = _Entry(stamp, episodes)
        self._make_room(episodes)
        self._entries[key] = entry
        is_good = entry.dated is not None and time.monotonic() < entry.dated.good_until
        if not is_good and entry.error is None:
            if entry.task is None:
                entry.task = asyncio.create_task(_fill(entry, make, lasts))
                self._tasks.add(entry.task)
                entry.task.add_done_callback(self._tasks.discard)
            wait_s = _WAIT_WITH_EARLIER_S if entry.dated else _WAIT_S
            await asyncio.wait([entry.task], timeout=wait_s)
        if entry.error is not None:
            self._entries.pop(key, None)
            raise entry.error
        return entry.dated

    def _make_room(self, episodes: int) -> None:
        """Work that is under way stays, or two large runs could push each other out for ever."""
        held = episodes + sum(entry.episodes for entry in self._entries.values())
        for key, entry in list(self._entries.items()):
            is_too_large = held > _MOST_EPISODES and entry.episodes > 0 and episodes > 0
            if entry.task is None and (is_too_large or len(self._entries) >= _MOST_VALUES):
                held -= self._entries.pop(key).episodes


async def _fill(entry: _Entry, make: Callable[[], Awaitable[Any]], lasts: int) -> None:
    at, started = datetime.now(UTC), time.monotonic()
    try:
        value = await make()
    except Exception as error:
        # The earlier value goes too: what it was made from may have been tampered with.
        entry.dated, entry.error = None, error
    else:
        now = time.monotonic()
        entry.dated = Dated(value, at, now + lasts * (now - started))
    finally:
        entry.task = None
