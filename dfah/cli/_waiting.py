"""Waits for a run that a fleet is working on."""

import shlex
import time
from functools import partial

from dfah._loops import run_blocking
from dfah.cli._output import warn
from dfah.cli._progress import showing_progress
from dfah_coordinator.runs.service import RunService
from dfah_coordinator.runs.status import Status, progress_of
from dfah_coordinator.runs.view import RunView
from dfah_protocol.log import log
from dfah_protocol.queue.jetstream import open_jetstream
from dfah_protocol.queue.settings import NatsSettings
from dfah_protocol.records.suite import Suite

# A healthy run also waits for its coordinator, but only for a moment.
_WORTH_TELLING_S = 2.0


class WaitLogger:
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
            log.warning("run_waiting", reason=status.reason, waiting_for=self._reason)
            self._told = self._reason


def wait_for(view: RunView, nats: NatsSettings | None, inputs: Suite | None = None) -> Status:
    async def wait() -> Status:
        async with showing_progress(lambda: progress_of(view)):
            return await run_service(nats).follow(view, WaitLogger().note, inputs)

    try:
        return run_blocking(wait())
    except KeyboardInterrupt:
        cancel = shlex.join(["dfah", "cancel", view.run.url])
        warn(f"only the wait was interrupted, not the run; to stop that: {cancel}")
        raise


def run_service(nats: NatsSettings | None) -> RunService:
    return RunService(None if nats is None else partial(open_jetstream, nats))
