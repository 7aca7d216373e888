"""An agent that emits plain OpenTelemetry spans, and gives a typed decision."""

import asyncio
import json

from calls import pay
from opentelemetry import trace

import dfah

tracer = trace.get_tracer("golden")


@dfah.recorded_tool
def screen(name):
    return {"match": "Listed" in name}


def chat(history, part):
    reply = {"role": "assistant", "parts": [part]}
    attributes = {
        "gen_ai.operation.name": "chat",
        "gen_ai.provider.name": "local",
        "gen_ai.request.model": "scripted",
        "gen_ai.input.messages": json.dumps(history),
        "gen_ai.output.messages": json.dumps([reply]),
        "gen_ai.usage.input_tokens": 1500,
        "gen_ai.usage.output_tokens": 250,
    }
    tracer.start_span("chat scripted", attributes=attributes).end()
    history.append(reply)


@dfah.traced_agent(provider="local", model="scripted")
async def triage(alert):
    await asyncio.to_thread(pay, alert)
    with tracer.start_as_current_span("triage"):
        history = [{"role": "user", "parts": [{"type": "text", "content": alert}]}]
        arguments = {"name": alert}
        chat(history, {"type": "tool_call", "id": "c1", "name": "screen", "arguments": arguments})
        with tracer.start_as_current_span("execute_tool screen") as span:
            found = screen(alert)
            span.set_attributes(
                {
                    "gen_ai.operation.name": "execute_tool",
                    "gen_ai.tool.name": "screen",
                    "gen_ai.tool.call.id": "c1",
                    "gen_ai.tool.call.arguments": json.dumps(arguments),
                    "gen_ai.tool.call.result": json.dumps(found),
                }
            )
        response = {"type": "tool_call_response", "id": "c1", "response": found}
        history.append({"role": "tool", "parts": [response]})
        decision = "escalate" if found.get("match") else "dismiss"
        chat(history, {"type": "text", "content": f"DECISION: {decision}"})
    return {"decision": decision}
