"""The providers and exporters that the OTEL_* variables ask for."""

import os
import sys
import threading
from functools import partial
from importlib import import_module
from typing import Any

from opentelemetry.sdk.metrics import MeterProvider
from opentelemetry.sdk.metrics.export import ConsoleMetricExporter, PeriodicExportingMetricReader
from opentelemetry.sdk.resources import SERVICE_NAME, Resource
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor, ConsoleSpanExporter
from opentelemetry.trace import Tracer

from dfah_protocol import __version__
from dfah_protocol.log import log
from dfah_tracing.replays import SCOPE
from dfah_tracing.telemetry import instruments
from dfah_tracing.telemetry.collector import Collector
from dfah_tracing.telemetry.meters import MeterSink

# The SDK's defaults suit a web server. A worker can end thousands of spans a second.
_QUEUED_SPANS = 32_768
_BATCH_DELAY_MS = 500
_PACKAGES = {"http/protobuf": "http", "http/json": "http", "grpc": "grpc"}
_EXPORTERS = {
    "TRACES": ("trace_exporter", "OTLPSpanExporter", ConsoleSpanExporter),
    "METRICS": ("metric_exporter", "OTLPMetricExporter", ConsoleMetricExporter),
}


class Export:
    """A setting that cannot be used is logged, and never stops a run."""

    def __init__(self, trace_exporters: set[str], metric_exporters: set[str]) -> None:
        self.tracer: Tracer | None = None
        self._outlets: list[tuple[Any, Collector]] = []
        self._span_collectors: list[Collector] = []
        resource = _resource()
        for start, names in ((self._trace, trace_exporters), (self._measure, metric_exporters)):
            try:
                if names:
                    start(resource, names)
            except Exception as error:
                log.warning("telemetry_off", cause=str(error), hint="check the OTEL_* variables")

    def _trace(self, resource: Resource, names: set[str]) -> None:
        provider = TracerProvider(resource=resource, shutdown_on_exit=False)
        for name in names:
            exporter = _exporter("TRACES", name)
            collector = Collector("traces", exporter)
            processor = BatchSpanProcessor(
                exporter,
                max_queue_size=_unless_set("OTEL_BSP_MAX_QUEUE_SIZE", _QUEUED_SPANS),
                schedule_delay_millis=_unless_set("OTEL_BSP_SCHEDULE_DELAY", _BATCH_DELAY_MS),
            )
            provider.add_span_processor(processor)
            self._outlets.append((processor, collector))
            self._span_collectors.append(collector)
        self.tracer = provider.get_tracer(SCOPE, __version__)

    def _measure(self, resource: Resource, names: set[str]) -> None:
        exporters = [_exporter("METRICS", name) for name in names]
        collectors = [Collector("metrics", exporter) for exporter in exporters]
        readers = [PeriodicExportingMetricReader(exporter) for exporter in exporters]
        provider = MeterProvider(readers, resource, shutdown_on_exit=False)
        instruments.sinks.append(MeterSink(provider, partial(_any_takes_more, collectors)))
        self._outlets += zip(readers, collectors, strict=True)

    def takes_episode(self) -> bool:
        return _any_takes_more(self._span_collectors)

    def start_flush(self) -> list[tuple[threading.Thread, Collector]]:
        flushes = []
        for outlet, collector in self._outlets:
            thread = threading.Thread(target=outlet.force_flush, name="dfah-flush", daemon=True)
            thread.start()
            flushes.append((thread, collector))
        return flushes

    def flush(self) -> None:
        for thread, collector in self.start_flush():
            collector.wait_for(thread)


def _any_takes_more(collectors: list[Collector]) -> bool:
    return any(collector.takes_more() for collector in collectors)


def _unless_set(variable: str, default: int) -> int | None:
    return None if os.environ.get(variable) else default


def _resource() -> Resource:
    found = Resource.create({"service.version": __version__})
    # Without an id of its own, one worker's totals would overwrite another's.
    defaults = {"service.instance.id": os.urandom(8).hex()}
    named = not str(found.attributes[SERVICE_NAME]).startswith("unknown_service")
    return Resource(defaults).merge(found).merge(Resource({} if named else {SERVICE_NAME: "dfah"}))


def _exporter(signal: str, name: str) -> Any:
    module, otlp_exporter, console_exporter = _EXPORTERS[signal]
    if name == "console":
        return console_exporter(out=sys.stderr)  # Standard output is for results.
    if name != "otlp":
        raise ValueError(f"OTEL_{signal}_EXPORTER can be otlp, console or none, not {name!r}")
    protocol = os.environ.get(f"OTEL_EXPORTER_OTLP_{signal}_PROTOCOL") or os.environ.get(
        "OTEL_EXPORTER_OTLP_PROTOCOL"
    )
    package = _PACKAGES.get((protocol or "http/protobuf").strip())
    if package is None:
        raise ValueError(f"the OTLP protocol can be http/protobuf or grpc, not {protocol!r}")
    try:
        found = import_module(f"opentelemetry.exporter.otlp.proto.{package}.{module}")
    except ImportError:
        raise ValueError(f"install opentelemetry-exporter-otlp-proto-{package}") from None
    return getattr(found, otlp_exporter)()
