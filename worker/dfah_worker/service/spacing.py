"""Spreads a worker's starts over time, so that its episodes do not move in waves.

Episodes that start together also end together. Each then waits for the CPU behind all the others,
and their slots are filled together again, so the wave never breaks up by itself.
"""

import asyncio

# Of the gap between starts that keeps every slot busy. The rest lets a worker catch up.
_SHARE_OF_EVEN_GAP = 0.75
# Enough for the CPU that an episode takes. Slow episodes gain nothing from more.
_LONGEST_GAP_S = 0.002
_SHORTEST_GAP_S = 1e-6
# A wave that is over within this share of an episode does no harm, and its episodes share claims
# and writes.
_HARMLESS_WAVE = 0.1
_SMALL_WORKER_SLOTS = 128
_RECENT_EPISODES = 8
# A batch shares one claim, so smaller or more frequent ones would cost more than they save.
_BATCH_S = 0.014
_SMALLEST_BATCH = 24
_LARGEST_BATCH = 128


class Spacing:
    def __init__(self, slots: int) -> None:
        self._slots = slots
        # Starts that are spread never gather again, so a small worker first sees if it needs that.
        self._gap_s = _LONGEST_GAP_S if slots > _SMALL_WORKER_SLOTS else 0.0
        # When the episodes taken so far would all have started, one gap apart.
        self._spread_until = 0.0

    @property
    def batch(self) -> int:
        """The most episodes to take at once."""
        fitting = int(_BATCH_S / max(self._gap_s, _SHORTEST_GAP_S))
        return max(_SMALLEST_BATCH, min(fitting, _LARGEST_BATCH))

    def note_latency(self, latency_s: float) -> None:
        gap_s = min(_SHARE_OF_EVEN_GAP * latency_s / self._slots, _LONGEST_GAP_S)
        if self._slots * _LONGEST_GAP_S < _HARMLESS_WAVE * latency_s:
            gap_s = 0.0
        self._gap_s += (gap_s - self._gap_s) / _RECENT_EPISODES

    async def wait_after(self, taken: int) -> None:
        """Return when more may be taken. A worker may be one batch ahead."""
        now = asyncio.get_running_loop().time()
        self._spread_until = max(self._spread_until, now) + taken * self._gap_s
        if (ahead_s := self._spread_until - (now + self.batch * self._gap_s)) > 0:
            await asyncio.sleep(ahead_s)
