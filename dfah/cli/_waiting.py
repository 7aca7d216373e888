"""Waits for a run that a fleet is working on."""

import shlex
import time
from collections.abc import Awaitable, Callable
from functools import partial
from typing import TypeVar

from dfah._loops import run_blocking
from dfah._operating.interface import OnStatus, Operator
from dfah.cli._output import warn
from dfah.cli._progress import showing_progress
from dfah.cli._summary import print_result
from dfah.cli._target import words_for
from dfah_coordinator.runs.status import Progress, Status
from dfah_protocol.log import log
from dfah_protocol.plan import PreparedRun

_End = TypeVar("_End")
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


def _waiting(operator: Operator, run: str, wait: Callable[[OnStatus], Awaitable[_End]]) -> _End:
    logger, seen = WaitLogger(), dict[str, Progress]()

    def on_status(status: Status) -> None:
        seen["last"] = status.progress
        logger.note(status)

    async def show() -> _End:
        async with showing_progress(lambda: seen.get("last")):
            return await wait(on_status)

    try:
        return run_blocking(show())
    except KeyboardInterrupt:
        cancel = shlex.join(["dfah", "cancel", *words_for(operator, run)])
        warn(f"only the wait was interrupted, not the run; to stop that: {cancel}")
        raise


def watch(operator: Operator, run: str) -> Status:
    return _waiting(operator, run, partial(operator.follow, run))


def wait_and_conclude(
    operator: Operator,
    run: str,
    *,
    as_json: bool,
    reuse: str | None,
    submitted: PreparedRun | None = None,
) -> None:
    result = _waiting(operator, run, partial(operator.final_result, run, submitted=submitted))
    again = ["dfah", "resume", *words_for(operator, run)]
    print_result(result, operator.folder_of(run), as_json=as_json, again=again, reuse=reuse)
