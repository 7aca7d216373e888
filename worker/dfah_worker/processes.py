"""What the child processes of a worker have in common, whether they are ours or programs."""

import fcntl
import os
import signal
from contextlib import suppress


def kill_at_close(read_end: int, group: int) -> None:
    """Have Linux kill the group when the pipe's other end closes. Elsewhere it does nothing.

    A process of the group must hold `read_end`, and only the worker the other end.
    """
    if hasattr(fcntl, "F_SETSIG"):
        try:
            fcntl.fcntl(read_end, fcntl.F_SETOWN, -group)
        except ProcessLookupError:
            return
        fcntl.fcntl(read_end, fcntl.F_SETSIG, signal.SIGKILL)
        fcntl.fcntl(read_end, fcntl.F_SETFL, os.O_ASYNC)


def kill_group(leader: int) -> None:
    with suppress(ProcessLookupError, PermissionError):
        os.killpg(leader, signal.SIGKILL)


def crash_kind(exit_code: int) -> str:
    """The error kind of an episode whose process ended by itself."""
    if exit_code >= 0:
        return f"process_exit_{exit_code}"
    names = {number.value: number.name for number in signal.Signals}
    return f"process_killed_{names.get(-exit_code, -exit_code)}"
