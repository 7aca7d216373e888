"""Waits for a run that a fleet is working on."""

import shlex
import time
from collections.abc import Awaitable, Callable

from dfah._runtime.loops import run_blocking
from dfah._runtime.watching import follow
from dfah.cli._output import warn
from dfah.cli._progress import showing_progress
from dfah_coordinator.runs.status import Status, progress_of
from dfah_coordinator.runs.view import RunView
from dfah_protocol.log import log
from dfah_protocol.queue.settings import NatsSettings

# A healthy run also waits for its coordinator, but only for a moment.
_WORTH_TELLING_S = 2.0


class WaitTeller:
    """Logs what a run waits for, once it has done so for a while."""

    def __init__(self) -> None:
        self._reason: str | None = None
        self._told: str | None = None
        self._since = 0.0

    def note(self, status: Status) -> None:
        if status.waiting_for != self._reason:
            self._reason, self._since = status.waiting_for, time.monotonic()
        is_lasting = time.monotonic() - self._since > _WORTH_TELLING_S
        if is_lasting and self._reason not in (None, self._told):
            log.warning("run_waiting", waiting_for=self._reason)
            self._told = self._reason


def wait_for(
    view: RunView,
    nats: NatsSettings | None,
    on_status: Callable[[Status], Awaitable[None]] | None = None,
) -> Status:
    teller = WaitTeller()

    async def watch(status: Status) -> None:
        teller.note(status)
        if on_status is not None:
            await on_status(status)

    async def wait() -> Status:
        async with showing_progress(lambda: progress_of(view)):
            return await follow(view, nats, watch)

    try:
        return run_blocking(wait())
    except KeyboardInterrupt:
        cancel = shlex.join(["dfah", "cancel", view.run.url])
        warn(f"only the wait was interrupted, not the run; to stop that: {cancel}")
        raise
