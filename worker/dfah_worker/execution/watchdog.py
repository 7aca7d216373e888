"""Watches the event loop from a thread: who holds it, for how long, and whether it is stuck."""

import asyncio
import faulthandler
import os
import signal
import sys
import threading
import time
import traceback
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from types import FrameType

from dfah_protocol.forks import take_signal
from dfah_protocol.log import log
from dfah_worker.deadlines import Deadline, Stalls, current_deadline

STUCK_EXIT_CODE = 70
STUCK_GRACE_S = 15.0
_SAMPLE_S = 0.025
# A longer gap between two samples means that no Python code could run.
_GAP_S = 0.5
_INTERRUPT_EVERY_S = 0.25
# Ignored by default, so a late one does no harm.
_INTERRUPT = signal.SIGURG
_RUN_CALLBACK = asyncio.Handle._run.__code__


class HeldTheLoop(BaseException):
    """Raised inside an `async def` agent that still blocks the event loop at its timeout."""


class Watchdog(Stalls):
    """`may_exit` is for a process that is ours to end. In a user's program it only warns."""

    def __init__(self, *, may_exit: bool) -> None:
        super().__init__()
        self._may_exit = may_exit
        self._lock = threading.RLock()
        self._total_s = 0.0
        self._sampled_at = time.monotonic()
        self._cpu_at_sample = time.process_time()
        self._loop_thread = threading.get_ident()
        self._can_interrupt = False
        self._has_cpu_alarm = False
        self._callback: asyncio.Handle | None = None
        self._callback_s = 0.0
        self._has_warned = False
        self._longest_timeout_s = 0.0

    def add(self, deadline: Deadline) -> None:
        super().add(deadline)
        if deadline.timeout_s > self._longest_timeout_s:
            self._longest_timeout_s = deadline.timeout_s
            self._wind_cpu_alarm()

    def _wind_cpu_alarm(self) -> None:
        # Native code that spins with the GIL held stops our thread too, and then the kernel ends
        # the process. It counts CPU time, so a process that was merely stopped is safe.
        if self._has_cpu_alarm and self._longest_timeout_s:
            signal.setitimer(signal.ITIMER_VIRTUAL, self._longest_timeout_s + STUCK_GRACE_S)

    def total_s(self) -> float:
        # After SIGCONT, timers may fire before the thread has seen that the process was stopped.
        if time.monotonic() - self._sampled_at > _GAP_S:
            self._sample()
        return self._total_s

    @contextmanager
    def watching(self) -> Iterator[None]:
        """Watch the event loop of the calling thread."""
        self._loop_thread = threading.get_ident()
        stop = threading.Event()
        thread = threading.Thread(
            target=self._watch, args=(stop,), name="dfah-watchdog", daemon=True
        )
        with ExitStack() as undo:
            if threading.current_thread() is threading.main_thread():
                self._take_signals(undo)
            thread.start()
            undo.callback(thread.join)
            undo.callback(stop.set)
            yield

    def _take_signals(self, undo: ExitStack) -> None:
        self._can_interrupt = signal.getsignal(_INTERRUPT) == signal.SIG_DFL
        if self._can_interrupt:
            undo.callback(take_signal(_INTERRUPT, self._interrupt))
        self._has_cpu_alarm = (
            self._may_exit and signal.getsignal(signal.SIGVTALRM) == signal.SIG_DFL
        )
        if self._has_cpu_alarm:
            faulthandler.register(signal.SIGVTALRM, file=2, chain=True)
            undo.callback(faulthandler.unregister, signal.SIGVTALRM)
            undo.callback(signal.setitimer, signal.ITIMER_VIRTUAL, 0)

    def _interrupt(self, _number: int, _frame: FrameType | None) -> None:
        # Looked at again here, because the loop may have moved on since the signal was sent.
        deadline = current_deadline.get()
        if deadline is not None and deadline.is_overdue():
            raise HeldTheLoop

    def _watch(self, stop: threading.Event) -> None:
        interrupted_at = 0.0
        while not stop.wait(_SAMPLE_S):
            holder = self._sample()
            self._wind_cpu_alarm()
            if self._callback_s < _INTERRUPT_EVERY_S:
                continue
            is_due = self._can_interrupt and self._sampled_at > interrupted_at + _INTERRUPT_EVERY_S
            if is_due and holder is not None and holder.is_overdue():
                interrupted_at = self._sampled_at
                signal.pthread_kill(self._loop_thread, _INTERRUPT)
            self._judge(holder)

    def _sample(self) -> Deadline | None:
        """Account for the time since the last sample. Returns the episode that holds the loop."""
        with self._lock:
            now, cpu = time.monotonic(), time.process_time()
            elapsed_s, cpu_s = now - self._sampled_at, cpu - self._cpu_at_sample
            self._sampled_at, self._cpu_at_sample = now, cpu
            callback = self._running_callback()
            holder = None if callback is None else _deadline_of(callback)
            if elapsed_s > _GAP_S and cpu_s < elapsed_s / 20:
                self._total_s += elapsed_s  # The whole process was stopped.
                return holder
            if callback is None or callback is not self._callback:
                self._callback, self._callback_s, self._has_warned = callback, 0.0, False
            else:
                self._callback_s += elapsed_s
            if holder is not None:
                self._total_s += elapsed_s
                holder.held_s += elapsed_s
            return holder

    def _running_callback(self) -> asyncio.Handle | None:
        frame = sys._current_frames().get(self._loop_thread)
        while frame is not None and frame.f_code is not _RUN_CALLBACK:
            frame = frame.f_back
        return None if frame is None else frame.f_locals.get("self")

    def _judge(self, holder: Deadline | None) -> None:
        if self._has_warned or (holder is None and not self.deadlines):
            return  # With no timeout running, nobody has asked for a limit.
        timeout_s = self._longest_timeout_s if holder is None else holder.timeout_s
        if self._callback_s < timeout_s + STUCK_GRACE_S:
            return
        self._has_warned = True
        log.error(
            "event_loop_stuck",
            seconds=round(self._callback_s),
            action="exiting; the run can be resumed" if self._may_exit else "waiting",
            hint="make a blocking agent a plain `def`, or use --isolation process",
            stack="".join(traceback.format_stack(sys._current_frames()[self._loop_thread], 8)),
        )
        if self._may_exit:
            os._exit(STUCK_EXIT_CODE)


def _deadline_of(callback: asyncio.Handle) -> Deadline | None:
    # Python 3.11 has no public way to read the context of another thread's task.
    deadline: Deadline | None = callback._context.get(current_deadline)  # type: ignore[attr-defined]
    return deadline
