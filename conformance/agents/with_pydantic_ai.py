from functools import wraps

from pydantic_ai import Agent, ModelRetry
from pydantic_ai.models.openai import OpenAIChatModel, OpenAIResponsesModel
from pydantic_ai.providers.openai import OpenAIProvider

from conformance.tools import INSTRUCTIONS, TOOLS, HistoryError
from conformance.wires import MODEL

Agent.instrument_all()


def _telling_the_model(tool):
    @wraps(tool)
    def call(**arguments):
        try:
            return tool(**arguments)
        except HistoryError as error:
            raise ModelRetry(str(error)) from error

    return call


async def _drain(_context, events):
    async for _ in events:
        pass


def make_agent(url, stream, api=OpenAIChatModel):
    model = api(MODEL, provider=OpenAIProvider(base_url=url, api_key="test"))
    agent = Agent(model, instructions=INSTRUCTIONS, tools=list(map(_telling_the_model, TOOLS)))

    async def triage(alert):
        return (await agent.run(alert, event_stream_handler=_drain if stream else None)).output

    return triage


def with_hosted_tools(url, stream):
    return make_agent(url, stream, OpenAIResponsesModel)
