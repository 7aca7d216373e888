"""The workers of a local run, as its driver sees them."""

import asyncio
from collections.abc import Callable, Coroutine
from typing import Any, NamedTuple

from dfah_protocol.queue import Queue

# A local run's folder may have any name, so its tickets use this one.
LOCAL_RUN_NAME = "local"


class Crew(NamedTuple):
    queue: Queue
    # Plays episodes until the event is set, and then drains.
    work: Callable[[asyncio.Event], Coroutine[Any, Any, None]]
    # Whether the worker with this id is known to be dead.
    is_gone: Callable[[str], bool]
