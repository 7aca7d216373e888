"""Calls hooks, each under its time limit."""

import asyncio
import traceback
from collections.abc import Callable, Mapping
from typing import Any

from dfah_protocol.redaction import mask
from dfah_worker.state.hooks import Hooks
from dfah_worker.threads import in_thread, is_async

_Ending = asyncio.Future[tuple[Any, BaseException | None]]
_Call = tuple[Callable[..., Any], tuple[Any, ...], _Ending]


class HookError(Exception):
    """Its text names the hook, and its cause is what the hook raised."""

    @property
    def traceback(self) -> str:
        return "".join(traceback.format_exception(self.__cause__ or self)).rstrip()


class HookCaller:
    """Calls a set-up and then its tear-down in one task, which an anyio client needs to close.

    It is a bare task, like an episode: one that ignores its cancellation is left behind.
    """

    def __init__(self, hooks: Hooks) -> None:
        self._hooks = hooks
        self._task: asyncio.Task[None] | None = None

    async def call(self, name: str, *arguments: Any) -> Any:
        if (hook := getattr(self._hooks, name)) is None:
            return None
        if self._task is None or self._task.done():
            self._calls: asyncio.Queue[_Call | None] = asyncio.Queue()
            self._task = asyncio.create_task(_serve(self._calls))
        ending: _Ending = asyncio.get_running_loop().create_future()
        self._calls.put_nowait((hook, arguments, ending))
        timeout_s = self._hooks.timeout_s
        try:
            await asyncio.wait([ending], timeout=timeout_s)
        finally:
            if not ending.done():
                self._task.cancel()
                self.close()
        if not ending.done():
            raise HookError(f"{name} did not end within the hooks' timeout_s of {timeout_s:g} s")
        value, error = ending.result()
        if error is not None:
            raise HookError(f"{name} raised {type(error).__name__}: {mask(str(error))}") from error
        return value

    async def state_from(self, name: str, *arguments: Any) -> dict[str, Any]:
        """What a set-up returns."""
        if (state := await self.call(name, *arguments)) is None:
            return {}
        if not isinstance(state, Mapping) or not all(isinstance(key, str) for key in state):
            raise HookError(f"{name} returned {type(state).__name__}; return a dict, or None")
        return dict(state)

    def close(self) -> None:
        if self._task is not None:
            self._calls.put_nowait(None)
            self._task = None


async def _serve(calls: asyncio.Queue[_Call | None]) -> None:
    while (call := await calls.get()) is not None:
        hook, arguments, ending = call
        try:
            value = await (hook(*arguments) if is_async(hook) else in_thread(hook, *arguments))
        except GeneratorExit:
            raise
        except BaseException as error:  # Even sys.exit() in a hook does not end the worker.
            ending.set_result((None, error))
        else:
            ending.set_result((value, None))
