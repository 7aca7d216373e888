import json
from functools import cache

from anthropic import Anthropic
from openinference.instrumentation.anthropic import AnthropicInstrumentor as OpenInference
from opentelemetry import trace
from opentelemetry.instrumentation.anthropic import AnthropicInstrumentor as OpenLLMetry

from conformance.tools import BY_NAME, INSTRUCTIONS, TOOLS, HistoryError, schema_of
from conformance.wires import MODEL

_OFFERED = [{"name": tool.__name__, "input_schema": schema_of(tool)} for tool in TOOLS]
_SEARCH = {"type": "web_search_20250305", "name": "web_search"}


@cache
def _instrument(instrumentor):
    instrumentor().instrument()


def _answer(call):
    block = {"type": "tool_result", "tool_use_id": call.id}
    try:
        result = BY_NAME[call.name](**call.input)
    except HistoryError as error:
        return {**block, "content": str(error), "is_error": True}
    return {**block, "content": result if isinstance(result, str) else json.dumps(result)}


def make_agent(url, stream, instrumentor=OpenInference, tools=_OFFERED):
    _instrument(instrumentor)
    client = Anthropic(base_url=url, api_key="test")

    def ask(messages):
        request = {"model": MODEL, "system": INSTRUCTIONS, "tools": tools, "max_tokens": 500}
        if not stream:
            return client.messages.create(messages=messages, **request)
        with client.messages.stream(messages=messages, **request) as events:
            for _ in events:
                pass
            return events.get_final_message()

    @trace.get_tracer("triage").start_as_current_span("triage")
    def triage(alert):
        messages = [{"role": "user", "content": alert}]
        while (reply := ask(messages)).stop_reason == "tool_use":
            results = [_answer(block) for block in reply.content if block.type == "tool_use"]
            messages.append({"role": "assistant", "content": reply.content})
            messages.append({"role": "user", "content": results})
        return reply.content[-1].text

    return triage


def with_openllmetry(url, stream):
    return make_agent(url, stream, OpenLLMetry)


def with_search(url, stream, instrumentor=OpenInference):
    return make_agent(url, stream, instrumentor, [*_OFFERED, _SEARCH])


def with_search_and_openllmetry(url, stream):
    return with_search(url, stream, OpenLLMetry)
