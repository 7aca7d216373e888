"""Tells whether a tool call that has no episode's context may still belong to a shadow replay.

Such a call must not really run. It comes from a thread that did not inherit the context, and that
thread can outlive an episode that timed out.
"""

import asyncio
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from weakref import WeakSet

from dfah_worker.threads import running_contexts

_is_replay: ContextVar[bool] = ContextVar("dfah_shadow_replay", default=False)
_under_way: set[object] = set()
# Threads that began during a replay, and those of them that were there when one was cut short.
_begun: WeakSet[threading.Thread] = WeakSet()
_left_behind: WeakSet[threading.Thread] = WeakSet()
_has_replayed = threading.Event()


@contextmanager
def shadow_replay() -> Iterator[None]:
    """Each episode is a task of its own, so the variable ends with it."""
    _is_replay.set(True)
    _has_replayed.set()
    _under_way.add(token := object())
    before, was_cut_short = set(threading.enumerate()), False
    try:
        yield
    except BaseException as error:
        was_cut_short = not isinstance(error, Exception)
        raise
    finally:
        _begun.update(set(threading.enumerate()) - before)
        if was_cut_short:
            _left_behind.update(_begun)
        _under_way.discard(token)


def may_be_replay() -> bool:
    if _under_way:
        return True
    thread = threading.current_thread()
    # What a replay left behind can reach the main thread only through an event loop.
    is_program = thread is threading.main_thread() and asyncio._get_running_loop() is None
    if is_program or not _has_replayed.is_set():
        return False
    # A blocking agent that timed out lives on, and may start more threads.
    return thread in _left_behind or any(each.get(_is_replay) for each in running_contexts())
