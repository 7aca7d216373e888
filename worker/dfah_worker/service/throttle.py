"""Lowers an agent's concurrency while its provider is under pressure, and regains it after."""

from collections.abc import Callable

from dfah_protocol.formats.pack import PROVIDER_UNAVAILABLE, RATE_LIMITED, SETUP_FAILED, Outcome
from dfah_protocol.log import log

_FIRST_PAUSE_S = 0.25
_LONGEST_OWN_PAUSE_S = 8.0
# Failed set-ups cost nothing. The pause only keeps one broken worker from taking every ticket.
_SETUP_PAUSE_S = 0.5
_LONGEST_ASKED_PAUSE_S = 600.0
# Slots regained with each answer, once the level that was last safe has been reached.
_CAUTIOUS_GAIN = 0.1
# That level is forgotten after this long with no loss, in seconds and in episodes end to end.
_CALM_S = 30.0
_CALM_EPISODES = 10


class Throttle:
    """Like TCP: halve at a loss, double back up to that level after a pause, and then creep."""

    def __init__(self, concurrency: int, now: Callable[[], float]) -> None:
        self._concurrency = concurrency
        self._now = now
        self.limit = self._safe_limit = float(concurrency)
        self.running = 0
        # Episodes that started before a slowdown say nothing about whether it was enough.
        self.slowdowns = 0
        self._losses_in_a_row = 0
        self._paused_until = 0.0

    def pause_s(self) -> float:
        return max(0.0, self._paused_until - self._now())

    def room(self) -> int:
        return 0 if self._paused_until > self._now() else int(self.limit) - self.running

    def note_end(self, outcome: Outcome, slowdowns_at_start: int) -> None:
        is_news = slowdowns_at_start == self.slowdowns
        if outcome.error_kind in (RATE_LIMITED, PROVIDER_UNAVAILABLE):
            self._slow_down(outcome, is_news)
        elif outcome.error_kind == SETUP_FAILED:
            self._paused_until = max(self._paused_until, self._now() + _SETUP_PAUSE_S)
        elif is_news and self.slowdowns:
            self._speed_up(outcome.latency_us / 1e6)
        self.running -= 1

    def _slow_down(self, outcome: Outcome, is_news: bool) -> None:
        asked_s = outcome.extras.retry_after_s if outcome.extras else None
        pause_s = min(asked_s or 0.0, _LONGEST_ASKED_PAUSE_S)
        if is_news:
            if not self._losses_in_a_row:
                self.limit = self._safe_limit = max(1.0, self.limit / 2)
            else:
                own_s = _FIRST_PAUSE_S * 2 ** min(self._losses_in_a_row - 1, 16)
                pause_s = max(pause_s, min(own_s, _LONGEST_OWN_PAUSE_S))
            self._losses_in_a_row += 1
            self.slowdowns += 1
        self._paused_until = max(self._paused_until, self._now() + pause_s)
        if pause_s:
            # One episode finds out whether the pause was enough.
            self.limit = 1.0
        if is_news and (pause_s or self.slowdowns.bit_count() == 1):
            log.warning(
                "provider_pressure",
                kind=outcome.error_kind,
                concurrency=int(self.limit),
                pause_s=round(pause_s, 2),
            )

    def _speed_up(self, latency_s: float) -> None:
        self._losses_in_a_row = 0
        if self._now() - self._paused_until > max(_CALM_S, _CALM_EPISODES * latency_s):
            self._safe_limit = self._concurrency
        gain = 1.0 if self.limit < self._safe_limit else _CAUTIOUS_GAIN
        self.limit = min(self.limit + gain, self._concurrency)
