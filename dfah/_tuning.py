"""Settings for processes that are ours. A user's own program is left as it is."""

import gc
import resource
from contextlib import suppress

# macOS refuses the higher one.
_OPEN_FILES = (65_536, 10_240)


def tune_process() -> None:
    collect_less_often()
    _allow_more_open_files()


def collect_less_often() -> None:
    # At the default of 700, the collector walks every open episode and every case again and again.
    gc.set_threshold(20_000, 20, 20)


def _allow_more_open_files() -> None:
    """Each slot holds a connection, and a shell usually allows 256 or 1,024 files unless asked."""
    allowed, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    for wanted in _OPEN_FILES:
        wanted = wanted if most == resource.RLIM_INFINITY else min(wanted, most)
        if allowed == resource.RLIM_INFINITY or allowed >= wanted:
            return
        with suppress(ValueError, OSError):
            resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, most))
            return
