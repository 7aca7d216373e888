from google import genai
from google.genai import types
from openinference.instrumentation.google_genai import GoogleGenAIInstrumentor
from opentelemetry import trace

from conformance.tools import BY_NAME, INSTRUCTIONS, TOOLS, HistoryError
from conformance.wires import MODEL

GoogleGenAIInstrumentor().instrument()


def _client(url):
    return genai.Client(api_key="test", vertexai=False, http_options={"base_url": url})


def _answer(call):
    try:
        response = {"result": BY_NAME[call.name](**call.args)}
    except HistoryError as error:
        response = {"error": str(error)}
    return types.Part.from_function_response(name=call.name, response=response)


def make_agent(url, stream):
    client = _client(url)
    config = types.GenerateContentConfig(
        system_instruction=INSTRUCTIONS, tools=TOOLS, automatic_function_calling={"disable": True}
    )

    def ask(contents):
        request = {"model": MODEL, "contents": contents, "config": config}
        models = client.models
        if stream:
            replies = list(models.generate_content_stream(**request))
        else:
            replies = [models.generate_content(**request)]
        return [part for reply in replies for part in reply.parts]

    @trace.get_tracer("triage").start_as_current_span("triage")
    def triage(alert):
        contents = [types.Content(role="user", parts=[types.Part(text=alert)])]
        while True:
            parts = ask(contents)
            if not (calls := [part.function_call for part in parts if part.function_call]):
                return "".join(part.text for part in parts)
            contents.append(types.Content(role="model", parts=parts))
            contents.append(types.Content(role="user", parts=list(map(_answer, calls))))

    return triage


def with_automatic_calls(url, _stream):
    """The client runs the whole loop inside one call."""
    client = _client(url)
    config = types.GenerateContentConfig(system_instruction=INSTRUCTIONS, tools=TOOLS)

    def triage(alert):
        return client.models.generate_content(model=MODEL, contents=alert, config=config).text

    return triage
