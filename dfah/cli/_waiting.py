"""Waits for a run that a fleet is working on."""

import time
from collections.abc import Awaitable, Callable

from dfah._runtime.loops import run_blocking
from dfah._runtime.remote import follow
from dfah.cli._progress import showing_progress
from dfah_coordinator.runs.status import Status, progress_of
from dfah_coordinator.runs.view import RunView
from dfah_protocol.log import log

# A healthy run also waits for its coordinator, but only for a moment.
_WORTH_TELLING_S = 2.0


def wait_for(view: RunView, on_status: Callable[[Status], Awaitable[None]] | None = None) -> Status:
    """Ctrl-C ends only the wait. The run goes on."""
    reason, since, told = None, 0.0, None

    async def watch(status: Status) -> None:
        nonlocal reason, since, told
        if status.waiting_for != reason:
            reason, since = status.waiting_for, time.monotonic()
        if reason not in (None, told) and time.monotonic() - since > _WORTH_TELLING_S:
            log.warning("run_waiting", waiting_for=reason)
            told = reason
        if on_status is not None:
            await on_status(status)

    async def wait() -> Status:
        async with showing_progress(lambda: progress_of(view)):
            return await follow(view, watch)

    return run_blocking(wait())
