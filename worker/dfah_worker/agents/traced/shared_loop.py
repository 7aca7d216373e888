"""One event loop behind the `run_sync` calls of every episode.

Such a call drives its thread's current loop, but an agent has one HTTP client, whose connections
belong to the loop that opened them. So each episode's thread is given the same loop, which runs in
a thread of its own and is only waited for.
"""

import asyncio
import os
import threading
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from typing import Any


class _SharedLoop(asyncio.SelectorEventLoop):
    def __init__(self) -> None:
        self._runner = threading.Thread(target=self._serve, name="dfah-run-sync", daemon=True)
        super().__init__()
        self._runner.start()

    def _serve(self) -> None:
        while True:
            # The task that raised it hands it to its own episode.
            with suppress(SystemExit, KeyboardInterrupt):
                self.run_forever()

    def is_running(self) -> bool:
        """Frameworks ask this to learn whether they may block."""
        return threading.current_thread() is self._runner and super().is_running()

    def call_soon(self, *arguments: Any, **keywords: Any) -> asyncio.Handle:  # type: ignore[override]
        schedule = super().call_soon if self.is_running() else self.call_soon_threadsafe
        return schedule(*arguments, **keywords)

    def run_until_complete(self, future: Any) -> Any:
        if self.is_running():
            raise RuntimeError("This event loop is already running")
        future, done = asyncio.ensure_future(future, loop=self), threading.Event()
        self.call_soon_threadsafe(future.add_done_callback, lambda _: done.set())
        done.wait()
        return future.result()

    # A caller that tidies up after itself would end the work of other episodes.
    async def shutdown_asyncgens(self) -> None:
        pass

    def close(self) -> None:
        pass


_loop = cache(_SharedLoop)
_starting = threading.Lock()
os.register_at_fork(after_in_child=_loop.cache_clear)


def call_with_shared_loop(function: Callable[[Any], Any], given: Any) -> Any:
    with _starting:
        asyncio.set_event_loop(_loop())
    try:
        return function(given)
    finally:
        asyncio.set_event_loop(None)
