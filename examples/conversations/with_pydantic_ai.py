"""A Pydantic AI agent that holds conversations."""

from collections.abc import Iterator
from typing import Any

from orders import INSTRUCTIONS, get_order, get_policy
from pydantic_ai import Agent
from pydantic_ai.messages import (
    ModelMessage,
    ModelRequest,
    ModelResponse,
    TextPart,
    ToolCallPart,
    ToolReturnPart,
    UserPromptPart,
)

import dfah

Agent.instrument_all()

agent = Agent("openai-chat:gpt-4o-mini", instructions=INSTRUCTIONS, tools=[get_order, get_policy])
sessions: dict[str, list[ModelMessage]] = {}


def as_messages(history: list[dict[str, Any]]) -> Iterator[ModelMessage]:
    tools = {}
    for each in history:
        if each["role"] == "user":
            yield ModelRequest([UserPromptPart(each["content"])])
        elif each["role"] == "tool":
            call_id = each["tool_call_id"]
            yield ModelRequest([ToolReturnPart(tools[call_id], each["content"], call_id)])
        elif each["role"] == "assistant":
            parts: list[Any] = [TextPart(each["content"])] if each.get("content") else []
            for call in each.get("tool_calls", ()):
                tools[call["id"]] = name = call["function"]["name"]
                parts.append(ToolCallPart(name, call["function"]["arguments"], call["id"]))
            yield ModelResponse(parts)


@dfah.traced_agent(provider="openai", model="gpt-4o-mini")
async def support(message: str, history: list[dict[str, Any]], conversation_id: str) -> str:
    earlier = sessions.get(conversation_id) or list(as_messages(history))
    result = await agent.run(message, message_history=earlier)
    sessions[conversation_id] = result.all_messages()
    return result.output
