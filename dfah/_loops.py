"""Runs a coroutine from synchronous code, and turns signals into a request to stop."""

import asyncio
import atexit
import errno
import os
import signal
import threading
from collections.abc import Awaitable, Callable, Coroutine, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from typing import Any, TypeVar

from dfah_protocol.forks import take_signal

_Result = TypeVar("_Result")
_STRAGGLER_WAIT_S = 1.0
_kept_loops: list[asyncio.AbstractEventLoop] = []
os.register_at_fork(after_in_child=_kept_loops.clear)


def _end_tasks(loop: asyncio.AbstractEventLoop) -> bool:
    """Whether all ended. asyncio.run would wait for ever for one that swallows its cancellation."""
    if stragglers := asyncio.all_tasks(loop):
        for task in stragglers:
            task.cancel()
        loop.run_until_complete(asyncio.wait(stragglers, timeout=_STRAGGLER_WAIT_S))
    return not asyncio.all_tasks(loop)


def _release(loop: asyncio.AbstractEventLoop, *, keep: bool) -> None:
    is_kept = False
    try:
        is_kept = _end_tasks(loop) and keep
        if not is_kept:
            closing = loop.create_task(loop.shutdown_asyncgens())
            loop.run_until_complete(asyncio.wait([closing], timeout=_STRAGGLER_WAIT_S))
    finally:
        if is_kept:
            _kept_loops.append(loop)
        else:
            loop.set_exception_handler(lambda _loop, _context: None)
            loop.close()


def _kept_or_new_loop() -> asyncio.AbstractEventLoop:
    try:
        return _kept_loops.pop()
    except IndexError:
        return asyncio.new_event_loop()


@atexit.register
def _close_kept_loops() -> None:
    while _kept_loops:
        _release(_kept_loops.pop(), keep=False)


def run_blocking(main: Coroutine[Any, Any, _Result], *, keep_loop: bool = False) -> _Result:
    """Run a coroutine to its end, even if this thread is inside an event loop already.

    Calls with `keep_loop` use one loop in turn. An agent's HTTP client outlives a run, and its
    connections work only on the loop that opened them.
    """
    if asyncio._get_running_loop() is not None:
        with ThreadPoolExecutor(1) as thread:
            return thread.submit(lambda: run_blocking(main, keep_loop=keep_loop)).result()
    loop = _kept_or_new_loop() if keep_loop else asyncio.new_event_loop()
    try:
        return loop.run_until_complete(main)
    finally:
        _release(loop, keep=keep_loop)


@contextmanager
def _signals_calling(handle: Callable[[int], None]) -> Iterator[None]:
    numbers = [signal.SIGINT, signal.SIGTERM]
    # Under nohup it is ignored, and a user's program may have its own use for it.
    if signal.getsignal(signal.SIGHUP) == signal.SIG_DFL:
        numbers.append(signal.SIGHUP)
    with ExitStack() as undo:
        if threading.current_thread() is threading.main_thread():
            for number in numbers:
                undo.callback(take_signal(number, lambda number, _frame: handle(number)))
        yield


def _forget_closed_terminal() -> None:
    """Printing to it would raise, in the progress bar and in episodes that are being paid for."""
    for descriptor in (1, 2):
        try:
            os.write(descriptor, b"")
        except OSError as error:
            if error.errno == errno.EIO:
                with open(os.devnull, "wb") as nothing:
                    os.dup2(nothing.fileno(), descriptor)


async def unless_stopped(stop: asyncio.Event, start: Awaitable[_Result]) -> _Result | None:
    """Wait for a start that may take minutes, or give it up with None once `stop` is set."""
    starting, stopping = asyncio.ensure_future(start), asyncio.ensure_future(stop.wait())
    try:
        await asyncio.wait([starting, stopping], return_when=asyncio.FIRST_COMPLETED)
    finally:
        stopping.cancel()
        # The NATS client swallows some cancellations, so one is not always enough.
        while starting.cancel():
            await asyncio.wait([starting], timeout=0.1)
    return None if starting.cancelled() else starting.result()


def run_until_stopped(
    main: Callable[[asyncio.Event], Awaitable[_Result]], *, keep_loop: bool = False
) -> _Result:
    """Run `main(stop)`. Ctrl-C, SIGTERM or SIGHUP sets `stop`.

    A second Ctrl-C or SIGTERM raises KeyboardInterrupt.
    """

    async def supervise() -> _Result:
        loop, task, stop = asyncio.get_running_loop(), asyncio.current_task(), asyncio.Event()
        signals = 0

        def handle(number: int) -> None:
            nonlocal signals
            if number == signal.SIGHUP:  # A terminal that closes sends it more than once.
                _forget_closed_terminal()
                loop.call_soon_threadsafe(stop.set)
                return
            signals += 1
            if signals > 2:  # The loop is stuck, or it would have ended by now.
                raise KeyboardInterrupt
            loop.call_soon_threadsafe(task.cancel if signals == 2 and task else stop.set)

        with _signals_calling(handle):
            return await main(stop)

    try:
        return run_blocking(supervise(), keep_loop=keep_loop)
    except asyncio.CancelledError:
        raise KeyboardInterrupt from None
