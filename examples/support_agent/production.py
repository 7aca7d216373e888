"""Stands for the agent in production: it serves one customer, and writes `traces.pb`."""

import asyncio
import os
from pathlib import Path
from tempfile import TemporaryDirectory

import orders
from opentelemetry import trace
from opentelemetry.exporter.otlp.proto.common.trace_encoder import encode_spans
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

MESSAGES = ["My order A-3 arrived broken.", "Can I get my money back?", "Please refund it."]


async def serve() -> None:
    from app import shop, support

    history = []
    async with shop:
        for message in MESSAGES:
            answer = await support(message, history)
            print(f"> {message}\n{answer}")
            history += [
                {"role": "user", "content": message},
                {"role": "assistant", "content": answer},
            ]


if __name__ == "__main__":
    provider, spans = TracerProvider(), InMemorySpanExporter()
    provider.add_span_processor(SimpleSpanProcessor(spans))
    trace.set_tracer_provider(provider)
    with TemporaryDirectory() as folder:
        os.environ["SHOP_DATABASE"] = str(orders.create(Path(folder, "shop.db")))
        asyncio.run(serve())
    Path("traces.pb").write_bytes(encode_spans(spans.get_finished_spans()).SerializeToString())
