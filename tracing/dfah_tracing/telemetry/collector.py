"""Knows whether a collector is answering, so that only one that is gets waited for."""

import logging
import threading
from time import monotonic
from typing import Any

from dfah_protocol.log import log

# How long one request may go unanswered: by a collector that never has answered, and by another.
_FIRST_ANSWER_S = 1.0
_NEXT_ANSWER_S = 2.0
_LONGEST_FLUSH_S = 10.0
# Traces or latencies that are still taken once a collector fails. They bridge a short outage.
_TAKEN_IN_OUTAGE = 256
_sending = threading.local()


class Collector:
    def __init__(self, signal: str, exporter: Any) -> None:
        self._signal = signal
        self._has_answered = False
        self._is_failing = False
        self._sent_at: float | None = None
        self._taken_in_outage = 0
        self._next_try = 0.0
        self._send = exporter.export
        exporter.export = self._export
        # An exporter retries for many seconds before it returns. Only its log tells sooner.
        for name in list(logging.root.manager.loggerDict):
            if name.startswith("opentelemetry.exporter"):
                logging.getLogger(name).addFilter(_divert_complaint)

    def _export(self, *arguments: Any, **keywords: Any) -> Any:
        _sending.collector, self._sent_at = self, monotonic()
        try:
            result = self._send(*arguments, **keywords)
        finally:
            _sending.collector, self._sent_at = None, None
        if result.name == "SUCCESS":
            self._has_answered, self._is_failing = True, False
            self._taken_in_outage = 0
        else:
            self.note_failure("the export failed")
        return result

    def note_failure(self, cause: str) -> None:
        if not self._is_failing:
            hint = "the run is not affected; check OTEL_EXPORTER_OTLP_ENDPOINT"
            log.warning("collector_unavailable", signal=self._signal, cause=cause[:200], hint=hint)
        self._is_failing = True

    def wait_for(self, flush: threading.Thread) -> None:
        deadline = monotonic() + _LONGEST_FLUSH_S
        while flush.is_alive() and not self._is_down() and monotonic() < deadline:
            flush.join(0.01)

    def takes_more(self) -> bool:
        """In a long outage only one a second is taken, which is enough to notice its end."""
        if not self._is_down():
            return True
        self._taken_in_outage += 1
        if self._taken_in_outage > _TAKEN_IN_OUTAGE and monotonic() < self._next_try:
            return False
        self._next_try = monotonic() + 1
        return True

    def _is_down(self) -> bool:
        wait_s = _NEXT_ANSWER_S if self._has_answered else _FIRST_ANSWER_S
        if (sent_at := self._sent_at) is not None and monotonic() - sent_at > wait_s:
            self.note_failure(f"no answer within {wait_s:g} s")
        return self._is_failing


def _divert_complaint(record: logging.LogRecord) -> bool:
    """The user's own exporters share these loggers, and are left alone."""
    collector: Collector | None = getattr(_sending, "collector", None)
    if collector is None or record.levelno < logging.WARNING:
        return True
    collector.note_failure(record.getMessage())
    return False
