"""The lock of a local run. The kernel frees it when its process dies, however that happens."""

import fcntl
import os
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from dfah_protocol.errors import ArtifactError
from dfah_protocol.forks import kept_from_forks
from dfah_storage import keys
from dfah_storage.directory import DirectoryStore, explain_os_error, make_folder

_TRIES = 10
_RETRY_S = 0.01


class RunBusyError(ArtifactError):
    """Another process is running this run."""


def _take(descriptor: int) -> bool:
    # `is_held` takes the lock for an instant, and must not make a run fail to start.
    for _ in range(_TRIES):
        with suppress(BlockingIOError):
            # Unlike a lock on the file's bytes, this one also keeps out our own process.
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
            return True
        time.sleep(_RETRY_S)
    return False


@contextmanager
def hold_run(run: DirectoryStore) -> Iterator[None]:
    try:
        make_folder(str(run.path))
        descriptor = os.open(run.path / keys.LOCK, os.O_RDWR | os.O_CREAT, 0o600)
    except OSError as error:
        raise explain_os_error(run.url, error) from error
    try:
        if not _take(descriptor):
            raise RunBusyError(
                f"another process is running {run.url}; wait for it, or choose another --out"
            )
        with kept_from_forks(descriptor):
            yield
    finally:
        os.close(descriptor)


def is_held(run: DirectoryStore) -> bool:
    try:
        with open(run.path / keys.LOCK, "rb") as file:
            fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except BlockingIOError:
        return True
    except OSError:
        return False
    return False
