"""Waiting and time. Durations come from the event loop, so a test can make them virtual."""

import asyncio
import secrets
import traceback
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import asynccontextmanager
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from time import time

import anyio
from anyio.abc import TaskGroup

from dfah_protocol.errors import DFAHError


@dataclass(frozen=True)
class Sources:
    """The wall clock and the randomness of a process."""

    wall_clock: Callable[[], float] = time
    nonce: Callable[[], str] = lambda: secrets.token_hex(8)

    def now_us(self) -> int:
        return int(self.wall_clock() * 1e6)


SYSTEM = Sources()


class Wakeup:
    """Ends one task's wait early. A `set` while it is busy ends its next wait at once."""

    def __init__(self) -> None:
        self._is_set = False
        self._waiter: asyncio.Future[None] | None = None

    def set(self) -> None:
        self._is_set = True
        if self._waiter is not None and not self._waiter.done():
            self._waiter.set_result(None)

    async def wait(self, timeout_s: float | None = None) -> None:
        if not self._is_set:
            loop = asyncio.get_running_loop()
            self._waiter = loop.create_future()
            timer = None if timeout_s is None else loop.call_later(timeout_s, self.set)
            try:
                await self._waiter
            finally:
                self._waiter = None
                if timer is not None:
                    timer.cancel()
        self._is_set = False


@asynccontextmanager
async def task_group() -> AsyncIterator[TaskGroup]:
    """An anyio task group that raises its first failure as itself, with the others as notes."""
    failures: list[BaseException] = []
    try:
        async with anyio.create_task_group() as tasks:
            yield tasks
    except BaseExceptionGroup as group:
        failures = list(_leaves(group))
    if failures:
        first, *others = failures
        for note in dict.fromkeys(_described(each) for each in others):
            if note != _described(first):
                first.add_note(f"at the same time: {note}")
        raise first


def _leaves(error: BaseException) -> Iterator[BaseException]:
    if isinstance(error, BaseExceptionGroup):
        for each in error.exceptions:
            yield from _leaves(each)
    else:
        yield error


def _described(error: BaseException) -> str:
    """A bug keeps its traceback."""
    if isinstance(error, DFAHError):
        return str(error)
    return "".join(traceback.format_exception(error)).rstrip()


EPOCH = datetime(1970, 1, 1, tzinfo=UTC)


def moment(at_us: int) -> datetime:
    return EPOCH + timedelta(microseconds=at_us)
