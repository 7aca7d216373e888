from agent_framework import Agent
from agent_framework.observability import enable_instrumentation
from agent_framework.openai import OpenAIChatClient, OpenAIChatCompletionClient

from conformance.tools import INSTRUCTIONS, TOOLS
from conformance.wires import MODEL

enable_instrumentation(enable_sensitive_data=True)


def make_agent(url, stream, api=OpenAIChatCompletionClient):
    client = api(model=MODEL, base_url=url, api_key="test")
    agent = Agent(client=client, name="triage", instructions=INSTRUCTIONS, tools=TOOLS)

    async def triage(alert):
        run = agent.run(alert, stream=stream)
        response = await (run.get_final_response() if stream else run)
        return response.messages[-1].text

    return triage


def with_hosted_tools(url, stream):
    return make_agent(url, stream, OpenAIChatClient)
