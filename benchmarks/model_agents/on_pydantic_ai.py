"""An instrumented Pydantic AI agent. As a program it runs alone, and its spans go nowhere."""

import os

from opentelemetry import trace
from opentelemetry.sdk.trace import TracerProvider
from pydantic_ai import Agent
from pydantic_ai.models.openai import OpenAIChatModel
from pydantic_ai.providers.openai import OpenAIProvider
from screening import PROMPT, plain_loop, screen

trace.set_tracer_provider(TracerProvider())
Agent.instrument_all()
provider = OpenAIProvider(base_url=os.environ["BENCH_URL"], api_key="none")
screener = Agent(
    OpenAIChatModel("stand-in", provider=provider), instructions=PROMPT, tools=[screen]
)


async def triage(question: str) -> str:
    return (await screener.run(question)).output


if __name__ == "__main__":
    plain_loop(triage)
else:
    import dfah

    agent = dfah.traced_agent(triage)
