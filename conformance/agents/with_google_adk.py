import os
from functools import cache

from google import genai
from google.adk.agents import Agent
from google.adk.agents.run_config import RunConfig, StreamingMode
from google.adk.models import Gemini
from google.adk.runners import InMemoryRunner
from google.genai import types
from openinference.instrumentation.google_adk import GoogleADKInstrumentor

from conformance.tools import INSTRUCTIONS, TOOLS
from conformance.wires import MODEL


def make_agent(url, stream):
    client = genai.Client(api_key="test", vertexai=False, http_options={"base_url": url})

    class OnLoopback(Gemini):
        @property
        def api_client(self):
            return client

    agent = Agent(
        name="triage",
        model=OnLoopback(model=MODEL),
        instruction=INSTRUCTIONS,
        tools=TOOLS,
        on_tool_error_callback=lambda tool, args, tool_context, error: {"error": str(error)},
    )
    runner = InMemoryRunner(agent, app_name="triage")
    config = RunConfig(streaming_mode=StreamingMode.SSE if stream else StreamingMode.NONE)

    async def triage(alert):
        session = await runner.session_service.create_session(app_name="triage", user_id="user")
        message = types.Content(role="user", parts=[types.Part(text=alert)])
        run = runner.run_async(
            user_id="user", session_id=session.id, new_message=message, run_config=config
        )
        events = [event async for event in run]
        return "".join(part.text for part in events[-1].content.parts)

    return triage


def with_content(url, stream):
    os.environ["OTEL_SEMCONV_STABILITY_OPT_IN"] = "gen_ai_latest_experimental"
    os.environ["OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT"] = "span_only"
    return make_agent(url, stream)


@cache
def _instrument():
    GoogleADKInstrumentor().instrument()


def with_openinference(url, stream):
    _instrument()
    return make_agent(url, stream)
