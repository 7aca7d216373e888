from openinference.instrumentation.smolagents import SmolagentsInstrumentor
from smolagents import CodeAgent, LogLevel, OpenAIModel, ToolCallingAgent, tool

from conformance.tools import INSTRUCTIONS, TOOLS
from conformance.wires import MODEL

SmolagentsInstrumentor().instrument()


def make_agent(url, stream, kind=ToolCallingAgent):
    model, tools = OpenAIModel(MODEL, api_base=url, api_key="test"), list(map(tool, TOOLS))
    options = {"instructions": INSTRUCTIONS, "verbosity_level": LogLevel.OFF}

    def triage(alert):
        return kind(tools, model, stream_outputs=stream, **options).run(alert)

    return triage


def with_code(url, stream):
    return make_agent(url, stream, CodeAgent)
