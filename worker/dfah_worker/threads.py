"""Runs blocking agents and tools side by side.

The standard executors do not fit: their threads are limited, so calls that hang would starve the
rest; they are joined at exit, so one hung call would keep the process alive; and they wake a
thread for every call, which costs more than a quick tool does.
"""

import asyncio
import contextvars
import inspect
import os
import threading
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any
from weakref import WeakKeyDictionary

_Future = asyncio.Future[Any]
# The `run` of a context, with a function and its arguments.
_Call = partial[Any]


class _Finished:
    """Results on their way back to one event loop, which is woken once for a whole batch."""

    def __init__(self) -> None:
        self._results: deque[tuple[_Future, Any, BaseException | None]] = deque()
        self._is_scheduled = False

    def add(self, future: _Future, value: Any, error: BaseException | None) -> None:
        self._results.append((future, value, error))
        if not self._is_scheduled:
            self._is_scheduled = True
            with suppress(RuntimeError):  # The loop has closed, so nobody is waiting.
                future.get_loop().call_soon_threadsafe(self._deliver)

    def _deliver(self) -> None:
        self._is_scheduled = False
        while self._results:
            future, value, error = self._results.popleft()
            if not future.done():
                future.set_result((value, error))


class _Pool:
    """While calls wait, one more thread is on its way, so none waits behind a blocked one."""

    def __init__(self) -> None:
        self.reset()

    def reset(self) -> None:
        self._calls: deque[tuple[_Call, _Future, _Finished]] = deque()
        self._lock = threading.Lock()
        self._idle: list[threading.Lock] = []
        self._is_waking = False
        self.running: set[_Call] = set()
        self._finished: WeakKeyDictionary[Any, _Finished] = WeakKeyDictionary()

    def submit(self, call: _Call) -> _Future:
        loop = asyncio.get_running_loop()
        finished = self._finished.get(loop) or self._finished.setdefault(loop, _Finished())
        future = loop.create_future()
        self._calls.append((call, future, finished))
        if not self._is_waking:
            self._wake_one()
        return future

    def _wake_one(self) -> None:
        with self._lock:
            if self._is_waking:
                return
            self._is_waking = True
            gate = self._idle.pop() if self._idle else None
        if gate is not None:
            gate.release()
            return
        try:
            threading.Thread(target=self._serve, name="dfah-blocking", daemon=True).start()
        except RuntimeError:  # Out of threads: the running ones will get to it.
            self._is_waking = False

    def _serve(self) -> None:
        gate = threading.Lock()
        gate.acquire()
        while True:
            self._is_waking = False
            self._work_until_idle(gate)
            gate.acquire()

    def _work_until_idle(self, gate: threading.Lock) -> None:
        while True:
            try:
                call, future, finished = self._calls.popleft()
            except IndexError:
                with self._lock:
                    if not self._calls:
                        self._idle.append(gate)
                        return
                continue
            if self._calls and not self._is_waking:
                self._wake_one()
            if future.cancelled():
                continue
            self.running.add(call)
            try:
                value, error = call(), None
            except BaseException as raised:
                value, error = None, raised
            self.running.discard(call)
            finished.add(future, value, error)


_pool = _Pool()
os.register_at_fork(after_in_child=_pool.reset)


def running_contexts() -> list[contextvars.Context]:
    """The context of each blocking call under way, whether or not anyone still waits for it."""
    return [call.func.__self__ for call in list(_pool.running)]  # type: ignore[attr-defined]


def is_async(function: Callable[..., Any]) -> bool:
    return inspect.iscoroutinefunction(function) or inspect.iscoroutinefunction(
        type(function).__call__
    )


async def in_thread(function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    """Call a blocking function. If the wait is cancelled, the thread is left to finish alone."""
    call = partial(contextvars.copy_context().run, function, *args, **kwargs)
    value, error = await _pool.submit(call)
    if error is not None:
        raise error
    # A lambda or a decorator can hide a coroutine function.
    return await value if hasattr(value, "__await__") else value
