"""Tells whether a tool call that has no episode's context may still belong to a shadow replay.

Such a call must not really run. It comes from a thread that did not inherit the context, and that
thread can outlive an episode that timed out.
"""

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
    return _has_replayed.is_set() and (
        bool(_under_way)
        or threading.current_thread() in _left_behind
        # A blocking agent that timed out lives on, and may start more threads.
        or any(context.get(_is_replay) for context in running_contexts())
    )
