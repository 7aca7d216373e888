"""Passes figures on to an OpenTelemetry meter."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache, partial
from typing import Any

from opentelemetry import metrics

from dfah_protocol import __version__
from dfah_tracing.replays import SCOPE
from dfah_tracing.telemetry import instruments
from dfah_tracing.telemetry.instruments import Instrument, Labels


class MeterSink:
    """Totals are always kept. A latency is dear to record, so `takes_latency` may decline it."""

    def __init__(
        self, provider: metrics.MeterProvider, takes_latency: Callable[[], bool] = lambda: True
    ) -> None:
        meter = provider.get_meter(SCOPE, __version__)
        self._takes_latency = takes_latency
        self._recorders: dict[str, Callable[[float, Any], None]] = {}
        for instrument in instruments.ALL:
            name, kind, unit, description = instrument
            if kind == "total":
                meter.create_observable_counter(name, [self._sums(name)], unit, description)
            elif kind == "level":
                meter.create_observable_up_down_counter(name, [self._sums(name)], unit, description)
            elif kind == "seconds":
                buckets = instruments.SECONDS_BUCKETS
                self._recorders[name] = meter.create_histogram(
                    name, unit, description, explicit_bucket_boundaries_advisory=buckets
                ).record
            else:
                meter.create_observable_gauge(
                    name, [partial(_observe, instrument)], unit, description
                )

    def _sums(self, name: str) -> Callable[[metrics.CallbackOptions], list[metrics.Observation]]:
        """Adding up here, and showing the SDK only the sums, is many times cheaper an episode."""
        sums: dict[tuple[tuple[str, str], ...], float] = {}

        def add(value: float, labels: Labels) -> None:
            key = tuple(labels.items())
            sums[key] = sums.get(key, 0) + value

        self._recorders[name] = add
        return lambda _options: [
            metrics.Observation(total, dict(key)) for key, total in sums.copy().items()
        ]

    def __call__(self, instrument: Instrument, value: float, labels: Labels) -> None:
        if instrument.kind != "seconds" or self._takes_latency():
            self._recorders[instrument.name](value, labels)


def _observe(gauge: Instrument, _options: metrics.CallbackOptions) -> list[metrics.Observation]:
    return [metrics.Observation(value, labels) for value, labels in instruments.read(gauge)]


_sink_of = cache(MeterSink)


@contextmanager
def recording_to_global_provider() -> Iterator[None]:
    sink = _sink_of(metrics.get_meter_provider())
    if sink in instruments.sinks:  # Another run in this process has it already.
        yield
        return
    instruments.sinks.append(sink)
    try:
        yield
    finally:
        instruments.sinks.remove(sink)
