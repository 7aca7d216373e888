"""Calls one hook, under its time limit."""

import asyncio
import traceback
from collections.abc import Mapping
from typing import Any

from dfah_protocol.redaction import mask
from dfah_worker.state.hooks import Hooks
from dfah_worker.threads import in_thread, is_async


class HookError(Exception):
    """Its text names the hook, and its cause is what the hook raised."""

    @property
    def traceback(self) -> str:
        return "".join(traceback.format_exception(self.__cause__ or self)).rstrip()


async def call_hook(hooks: Hooks, name: str, *arguments: Any) -> Any:
    """A bare task, like an episode: one that ignores its cancellation is left behind."""
    if (hook := getattr(hooks, name)) is None:
        return None

    async def call() -> tuple[Any, BaseException | None]:
        try:
            return await (hook(*arguments) if is_async(hook) else in_thread(hook, *arguments)), None
        except GeneratorExit:
            raise
        except BaseException as error:  # Even sys.exit() in a hook does not end the worker.
            return None, error

    task = asyncio.create_task(call())
    try:
        await asyncio.wait([task], timeout=hooks.timeout_s)
    finally:
        is_late = task.cancel()
    if is_late:
        raise HookError(f"{name} did not end within the hooks' timeout_s of {hooks.timeout_s:g} s")
    value, error = task.result()
    if error is not None:
        raise HookError(f"{name} raised {type(error).__name__}: {mask(str(error))}") from error
    return value


async def state_from(hooks: Hooks, name: str, *arguments: Any) -> dict[str, Any]:
    """What a set-up returns."""
    state = await call_hook(hooks, name, *arguments)
    if state is None:
        return {}
    if not isinstance(state, Mapping) or not all(isinstance(key, str) for key in state):
        raise HookError(f"{name} returned {type(state).__name__}; return a dict by name, or None")
    return dict(state)
