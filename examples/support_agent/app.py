"""A support agent on the OpenAI Agents SDK, whose tools come from the shop's MCP server."""

import os
import sys
from pathlib import Path

import orders
from agents import Agent, OpenAIChatCompletionsModel, Runner
from agents.mcp import MCPServerStdio
from openai import AsyncOpenAI
from openinference.instrumentation.openai_agents import OpenAIAgentsInstrumentor

import dfah

OpenAIAgentsInstrumentor().instrument(exclusive_processor=True)


def database_of_call(_context) -> dict[str, str]:
    episode = dfah.current_episode()
    return {"database": str(episode.state["database"] if episode else os.environ["SHOP_DATABASE"])}


shop = MCPServerStdio(
    {
        "command": sys.executable,
        "args": [str(Path(__file__).with_name("shop.py"))],
        "env": {"SHOP_LOG": os.environ.get("SHOP_LOG", "")},
    },
    client_session_timeout_seconds=60,
    tool_meta_resolver=database_of_call,
)
url = os.environ.get("MODEL_URL", "http://127.0.0.1:8765/v1")
agent = Agent(
    name="support",
    instructions="Help the customer. Check the policy before you promise a refund.",
    model=OpenAIChatCompletionsModel("gpt-4o-mini", AsyncOpenAI(base_url=url, api_key="none")),
    mcp_servers=[shop],
)


async def connect() -> None:
    await shop.connect()


async def disconnect(_state) -> None:
    await shop.cleanup()


hooks = dfah.Hooks(worker_setup=connect, worker_teardown=disconnect, episode_setup=orders.set_up)


@dfah.traced_agent(provider="openai", model="gpt-4o-mini", hooks=hooks)
async def support(message: str, history: list[dict]) -> str:
    result = await Runner.run(agent, [*history, {"role": "user", "content": message}])
    return result.final_output
