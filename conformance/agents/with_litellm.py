import json

import litellm
from openinference.instrumentation.litellm import LiteLLMInstrumentor
from opentelemetry import trace

from conformance.tools import BY_NAME, INSTRUCTIONS, TOOLS, HistoryError, schema_of
from conformance.wires import MODEL

litellm.telemetry = False
LiteLLMInstrumentor().instrument()
_OFFERED = [
    {"type": "function", "function": {"name": tool.__name__, "parameters": schema_of(tool)}}
    for tool in TOOLS
]


def _answer(call):
    try:
        result = BY_NAME[call.function.name](**json.loads(call.function.arguments))
    except HistoryError as error:
        result = f"Error: {error}"
    content = result if isinstance(result, str) else json.dumps(result)
    return {"role": "tool", "tool_call_id": call.id, "content": content}


def make_agent(url, stream):
    request = {"model": f"openai/{MODEL}", "api_base": url, "api_key": "test", "tools": _OFFERED}

    def ask(messages):
        if not stream:
            return litellm.completion(messages=messages, **request)
        streaming = {"stream": True, "stream_options": {"include_usage": True}}
        chunks = litellm.completion(messages=messages, **streaming, **request)
        return litellm.stream_chunk_builder(list(chunks))

    @trace.get_tracer("triage").start_as_current_span("triage")
    def triage(alert):
        messages = [{"role": "system", "content": INSTRUCTIONS}, {"role": "user", "content": alert}]
        while (reply := ask(messages).choices[0].message).tool_calls:
            messages += [reply.model_dump(), *map(_answer, reply.tool_calls)]
        return reply.content

    return triage
