"""`production.py FILE ALERT...` answers the alerts, and writes their traces as OTLP."""

import asyncio
import sys
from pathlib import Path

from opentelemetry import trace
from opentelemetry.exporter.otlp.proto.common.trace_encoder import encode_spans
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter
from traced import triage

exporter = InMemorySpanExporter()
provider = TracerProvider(resource=Resource({"service.name": "triage"}))
provider.add_span_processor(SimpleSpanProcessor(exporter))
trace.set_tracer_provider(provider)
for alert in sys.argv[2:]:
    asyncio.run(triage(alert))
Path(sys.argv[1]).write_bytes(encode_spans(exporter.get_finished_spans()).SerializeToString())
