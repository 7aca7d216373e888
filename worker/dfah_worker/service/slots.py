"""A worker's slots. One is reserved while its ticket is claimed, and busy while that is played."""

from collections import deque
from collections.abc import Callable
from functools import partial
from typing import Protocol

from dfah_protocol.formats.pack import Outcome
from dfah_protocol.waiting import Wakeup
from dfah_worker.execution.jobs import Finish, Job, Runner
from dfah_worker.service.spacing import Spacing
from dfah_worker.service.telemetry import EpisodeTelemetry
from dfah_worker.service.throttle import Throttle


class Capacity(Protocol):
    """For a runner whose slots take time to prepare. Nothing is claimed before one is ready."""

    def ready_slots(self) -> int: ...

    def obstacle(self) -> str | None:
        """Why it cannot prepare more slots, if it cannot."""

    async def prepare(self, on_ready: Callable[[], None]) -> None:
        """Keep slots ready until cancelled. Raises DFAHError if that cannot be done."""


class Slots:
    def __init__(self, count: int, runner: Runner, capacity: Capacity | None) -> None:
        self.count = count
        self.reserved = self.busy = self.episodes_played = 0
        self.spacing = Spacing(count)
        self._runner = runner
        self._capacity = capacity
        self._telemetry = EpisodeTelemetry()
        # Claims that were settled after their run had given its slots up.
        self._claimed: deque[tuple[Job, Finish]] = deque()
        self._waiting: list[Wakeup] = []

    def room(self, throttle: Throttle) -> int:
        room = min(self.count - self.busy - self.reserved, throttle.room())
        if self._capacity is not None:
            room = min(room, self._capacity.ready_slots() - self.reserved)
        return max(0, room)

    def reserve(self, count: int, throttle: Throttle) -> None:
        self.reserved += count
        throttle.running += count

    def release(self, count: int, throttle: Throttle) -> None:
        self.reserve(-count, throttle)
        self._start_claimed()

    def play(self, jobs: list[Job], throttle: Throttle, finish: Finish) -> None:
        """Start each as soon as there is a slot. `finish` must tell the throttle of its end."""
        throttle.running += len(jobs)
        ending = partial(self._finish, finish)
        self._claimed.extend((job, ending) for job in jobs)
        self._start_claimed()

    def _start_claimed(self) -> None:
        while self._claimed and self.busy + self.reserved < self.count:
            self.busy += 1
            self._telemetry.start(self._runner, *self._claimed.popleft())
        self.note_change()

    def _finish(self, finish: Finish, job: Job, outcome: Outcome) -> None:
        finish(job, outcome)
        self.busy -= 1
        self.episodes_played += 1
        self.spacing.note_latency(outcome.latency_us / 1e6)
        self._start_claimed()

    def note_change(self) -> None:
        for wakeup in self._waiting:
            wakeup.set()

    async def wait_until(
        self, is_met: Callable[[], bool], pause_s: Callable[[], float] = lambda: 0.0
    ) -> None:
        """It looks again at each `note_change`, and after `pause_s` if that is not 0."""
        wakeup = Wakeup()
        self._waiting.append(wakeup)
        try:
            # The pause is read first: were it to end between the two, nothing would wake us.
            left_s = pause_s()
            while not is_met():
                await wakeup.wait(left_s or None)
                left_s = pause_s()
        finally:
            self._waiting.remove(wakeup)
