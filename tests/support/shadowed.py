"""A Pydantic AI agent with tools that count their real calls.

`python -m support.shadowed` is production: it answers each line of its input, and exports its
spans to TRACES_URL.
"""

import asyncio
import os
import sys

from opentelemetry import trace
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor
from pydantic_ai import Agent, ModelRetry, RunContext

import dfah

provider = TracerProvider()
exporter = OTLPSpanExporter(os.environ["TRACES_URL"], timeout=90)
provider.add_span_processor(BatchSpanProcessor(exporter, max_export_batch_size=4))
trace.set_tracer_provider(provider)
Agent.instrument_all()
agent = Agent("openai-chat:scripted")


def count_real_call(name):
    with open(os.environ["REAL_CALLS"], "a") as log:
        log.write(f"{name}\n")


@agent.tool
@dfah.recorded_tool
async def get_profile(context: RunContext, customer: str, years: int = 5) -> dict:
    count_real_call("get_profile")
    if "flaky" in customer and not context.retry:
        raise ModelRetry("try again")
    return {"customer": customer, "risk": "low"}


@agent.tool_plain
@dfah.recorded_tool
def freeze_account(customer: str) -> str:
    count_real_call("freeze_account")
    return "frozen"


@dfah.traced_agent(provider="openai", model="scripted")
async def triage(alert):
    return (await agent.run(alert)).output


def redact(text):
    return text.replace("Ada", "[name]")


async def serve_production():
    for line in sys.stdin:
        await triage(line.strip())
        print("answered", flush=True)


if __name__ == "__main__":
    asyncio.run(serve_production())
