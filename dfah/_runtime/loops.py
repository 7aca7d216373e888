"""Runs a coroutine from synchronous code, and turns signals into a request to stop."""

import asyncio
import signal
import threading
from collections.abc import Awaitable, Callable, Coroutine, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import Any, TypeVar

_Result = TypeVar("_Result")
_STRAGGLER_WAIT_S = 1.0


def _close(loop: asyncio.AbstractEventLoop) -> None:
    # asyncio.run would wait for ever for an agent that swallows its cancellation.
    try:
        if stragglers := asyncio.all_tasks(loop):
            for task in stragglers:
                task.cancel()
            loop.run_until_complete(asyncio.wait(stragglers, timeout=_STRAGGLER_WAIT_S))
        loop.run_until_complete(
            asyncio.wait([loop.create_task(loop.shutdown_asyncgens())], timeout=_STRAGGLER_WAIT_S)
        )
    finally:
        loop.set_exception_handler(lambda _loop, _context: None)
        loop.close()


def run_blocking(main: Coroutine[Any, Any, _Result]) -> _Result:
    """Run a coroutine to its end, even if this thread is inside an event loop already."""
    if asyncio._get_running_loop() is not None:
        with ThreadPoolExecutor(1) as thread:
            return thread.submit(lambda: run_blocking(main)).result()
    loop = asyncio.new_event_loop()
    try:
        return loop.run_until_complete(main)
    finally:
        _close(loop)


@contextmanager
def _signals_calling(handle: Callable[[], None]) -> Iterator[None]:
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    before = {
        number: signal.signal(number, lambda _number, _frame: handle())
        for number in (signal.SIGINT, signal.SIGTERM)
    }
    try:
        yield
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)


def run_until_stopped(main: Callable[[asyncio.Event], Awaitable[_Result]]) -> _Result:
    """Run `main(stop)`. Ctrl-C or SIGTERM sets `stop`; a second one raises KeyboardInterrupt."""

    async def supervise() -> _Result:
        loop, task, stop = asyncio.get_running_loop(), asyncio.current_task(), asyncio.Event()
        signals = 0

        def handle() -> None:
            nonlocal signals
            signals += 1
            if signals > 2:  # The loop is stuck, or it would have ended by now.
                raise KeyboardInterrupt
            loop.call_soon_threadsafe(task.cancel if signals == 2 and task else stop.set)

        with _signals_calling(handle):
            return await main(stop)

    try:
        return run_blocking(supervise())
    except asyncio.CancelledError:
        raise KeyboardInterrupt from None
