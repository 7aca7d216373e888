from agents import Agent, HostedMCPTool, OpenAIResponsesModel, Runner, WebSearchTool, function_tool
from openai import AsyncOpenAI
from openinference.instrumentation.openai_agents import OpenAIAgentsInstrumentor

from conformance.tools import INSTRUCTIONS, TOOLS
from conformance.wires import MODEL

OpenAIAgentsInstrumentor().instrument(exclusive_processor=True)


def make_agent(url, stream, hosted=()):
    model = OpenAIResponsesModel(MODEL, AsyncOpenAI(base_url=url, api_key="test"))
    tools = [*map(function_tool, TOOLS), *hosted]
    agent = Agent(name="triage", model=model, instructions=INSTRUCTIONS, tools=tools)

    async def triage(alert):
        if not stream:
            return (await Runner.run(agent, alert)).final_output
        result = Runner.run_streamed(agent, alert)
        async for _ in result.stream_events():
            pass
        return result.final_output

    return triage


def with_hosted_tools(url, stream):
    registry = {"type": "mcp", "server_label": "registry", "server_url": f"{url}/mcp"}
    return make_agent(url, stream, [WebSearchTool(), HostedMCPTool(registry)])
