"""An OpenAI Agents SDK agent that holds conversations."""

from collections.abc import Iterator
from typing import Any

from agents import Agent, Runner, function_tool, set_default_openai_api
from openinference.instrumentation.openai_agents import OpenAIAgentsInstrumentor
from orders import INSTRUCTIONS, get_order, get_policy

import dfah

# It takes the place of the SDK's own trace processor, which uploads every run to OpenAI.
OpenAIAgentsInstrumentor().instrument(exclusive_processor=True)

set_default_openai_api("chat_completions")
agent = Agent(
    name="support",
    model="gpt-4o-mini",
    instructions=INSTRUCTIONS,
    tools=[function_tool(get_order), function_tool(get_policy)],
)
sessions: dict[str, list[Any]] = {}


def as_items(history: list[dict[str, Any]]) -> Iterator[dict[str, Any]]:
    for each in history:
        if each["role"] == "tool":
            result = {"call_id": each["tool_call_id"], "output": each["content"]}
            yield {"type": "function_call_output", **result}
        elif each.get("content"):
            yield {"role": each["role"], "content": each["content"]}
        for call in each.get("tool_calls", ()):
            yield {"type": "function_call", "call_id": call["id"], **call["function"]}


@dfah.traced_agent(provider="openai", model="gpt-4o-mini")
async def support(message: str, history: list[dict[str, Any]], conversation_id: str) -> str:
    earlier = sessions.get(conversation_id) or as_items(history)
    result = await Runner.run(agent, [*earlier, {"role": "user", "content": message}])
    sessions[conversation_id] = result.to_input_list()
    return result.final_output
