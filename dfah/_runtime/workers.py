"""The workers of this machine, as whoever drives their runs sees them."""

import asyncio
from collections.abc import Callable, Coroutine
from typing import Any, NamedTuple

from dfah_protocol.queue import Queue
from dfah_storage.store import Store

# Unlike a service, a command gives up on a store that fails.
LOCAL_STORE_RETRY_S = 3.0


class LocalWorkers(NamedTuple):
    queue: Queue
    # Plays episodes until the event is set, and then drains.
    work: Callable[[asyncio.Event], Coroutine[Any, Any, None]]
    # Whether the worker with this id is known to be dead.
    is_gone: Callable[[str], bool]


def run_folders(store: Store, *, is_one_run: bool) -> Callable[[str], Store]:
    """`store` is the folder of one run, or else holds the runs of a study."""
    return (lambda _name: store) if is_one_run else store.child
