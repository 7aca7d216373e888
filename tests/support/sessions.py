"""A support agent of three turns on each installed framework, and a model that it can talk to.

`python -m support.sessions FRAMEWORK FOLDER` plays two customers' sessions as production does, and
writes their spans as OTLP.
"""

import asyncio
import gzip
import json
import os
import sys
from contextlib import nullcontext
from pathlib import Path

from opentelemetry import trace
from opentelemetry.exporter.otlp.proto.common.trace_encoder import encode_spans
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

import dfah
from support.chat_server import Reply
from support.model_server import ModelServer

INSTRUCTIONS = "You help customers."


def script(request):
    said = request.contents("user")
    customer, has_results = said[0].split()[-1], request.body["messages"][-1]["role"] == "tool"
    find = ("find_order", {"customer": customer})
    if len(said) == 1:
        return "I found your order." if has_results else Reply(calls=[find])
    if said[-1] == "Refund it":
        calls = [find, ("refund", {"order": f"{customer}-1"})]
        return "It is refunded." if has_results else Reply("One moment.", calls=calls)
    return "DECISION: resolved"


def count_real_call(name):
    with open(os.environ.get("REAL_CALLS", os.devnull), "a") as log:
        log.write(f"{name}\n")


@dfah.recorded_tool
def find_order(customer: str) -> str:
    """Find a customer's order."""
    count_real_call("find_order")
    return json.dumps({"order": f"{customer}-1"})


@dfah.recorded_tool
def refund(order: str) -> str:
    """Refund an order."""
    count_real_call("refund")
    return "refunded"


TOOLS = [find_order, refund]


def on_pydantic_ai():
    from pydantic_ai import Agent

    Agent.instrument_all()
    agent = Agent("openai-chat:scripted", instructions=INSTRUCTIONS, tools=TOOLS)

    async def answer(message, history):
        result = await agent.run(message, message_history=history)
        return result.output, result.all_messages()

    return answer


def on_langgraph():
    from langchain_openai import ChatOpenAI
    from langgraph.prebuilt import create_react_agent
    from openinference.instrumentation.langchain import LangChainInstrumentor

    LangChainInstrumentor().instrument()
    graph = create_react_agent(ChatOpenAI(model="scripted"), TOOLS, prompt=INSTRUCTIONS)

    async def answer(message, history):
        state = await graph.ainvoke({"messages": [*history, ("user", message)]})
        return state["messages"][-1].content, state["messages"]

    return answer


def on_openai_agents():
    import agents
    from openinference.instrumentation.openai_agents import OpenAIAgentsInstrumentor

    agents.set_trace_processors([])  # Its own would send the traces to OpenAI.
    OpenAIAgentsInstrumentor().instrument()
    tools = list(map(agents.function_tool, TOOLS))
    agent = agents.Agent("support", instructions=INSTRUCTIONS, tools=tools, model="scripted")

    async def answer(message, history):
        result = await agents.Runner.run(agent, [*history, {"role": "user", "content": message}])
        return result.final_output, result.to_input_list()

    return answer


async def play(answer, grouping):
    tracer = trace.get_tracer("shop")
    for customer in ("Ada", "Bo"):
        with tracer.start_as_current_span("session") if grouping == "session" else nullcontext():
            history = []
            for message in (f"I am {customer}", "Refund it", "Thanks"):
                _, history = await answer(message, history)


def record(framework, folder):
    provider, exporter = TracerProvider(), InMemorySpanExporter()
    provider.add_span_processor(SimpleSpanProcessor(exporter))
    trace.set_tracer_provider(provider)
    answer = globals()[f"on_{framework}"]()

    async def both():
        for grouping in ("turns", "session"):
            exporter.clear()
            await play(answer, grouping)
            spans = encode_spans(exporter.get_finished_spans())
            packed = gzip.compress(spans.SerializeToString(), mtime=0)
            Path(folder, f"{framework}_{grouping}.pb.gz").write_bytes(packed)

    asyncio.run(both())


if __name__ == "__main__":
    with ModelServer(script) as server:
        os.environ |= {"OPENAI_BASE_URL": server.url, "OPENAI_API_KEY": "test"}
        record(*sys.argv[1:])
