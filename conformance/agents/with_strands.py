import os

from strands import Agent, tool
from strands.models.openai import OpenAIModel

from conformance.tools import INSTRUCTIONS, TOOLS
from conformance.wires import MODEL


def make_agent(url, stream):
    client = {"base_url": url, "api_key": "test"}
    model = OpenAIModel(client_args=client, model_id=MODEL, stream=stream)

    async def triage(alert):
        tools = list(map(tool, TOOLS))
        agent = Agent(model, tools=tools, system_prompt=INSTRUCTIONS, callback_handler=None)
        return str(await agent.invoke_async(alert))

    return triage


def with_latest_conventions(url, stream):
    os.environ["OTEL_SEMCONV_STABILITY_OPT_IN"] = "gen_ai_latest_experimental"
    return make_agent(url, stream)
