"""Keeps our signal handlers and descriptors out of the processes that a user's code forks.

A fork that kept our SIGTERM handler could not be terminated, and one that kept a run's lock would
hold it after we had gone.
"""

import os
import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from types import FrameType
from typing import Any, NamedTuple

Handler = Callable[[int, FrameType | None], Any]


class _Taken(NamedTuple):
    number: int
    ours: Handler
    before: Any


_taken: list[_Taken] = []
_descriptors: set[int] = set()
_forking = threading.local()


def take_signal(number: int, handler: Handler) -> Callable[[], None]:
    """Handle a signal in this process alone. Returns a function that undoes it."""
    before = signal.getsignal(number)
    _taken.append(taken := _Taken(number, handler, signal.SIG_DFL if before is None else before))
    signal.signal(number, handler)

    def give_back() -> None:
        if taken in _taken:
            signal.signal(number, taken.before)
            _taken.remove(taken)

    return give_back


@contextmanager
def kept_from_forks(descriptor: int) -> Iterator[None]:
    """Leave this before the descriptor is closed."""
    _descriptors.add(descriptor)
    try:
        yield
    finally:
        _descriptors.discard(descriptor)


def _block() -> None:
    # A signal that reached the child before its handlers were reset would be lost.
    _forking.mask = signal.pthread_sigmask(signal.SIG_BLOCK, [each.number for each in _taken])


def _unblock() -> None:
    signal.pthread_sigmask(signal.SIG_SETMASK, _forking.mask)


def _start_afresh() -> None:
    while _taken:
        number, ours, before = _taken.pop()
        if signal.getsignal(number) is ours:
            signal.signal(number, before)
    try:
        while _descriptors:
            # Replaced and not closed, since its owner may still close that number.
            with open(os.devnull, "r+b", buffering=0) as nothing:
                os.dup2(nothing.fileno(), _descriptors.pop(), inheritable=False)
    finally:
        _unblock()


os.register_at_fork(before=_block, after_in_parent=_unblock, after_in_child=_start_afresh)
