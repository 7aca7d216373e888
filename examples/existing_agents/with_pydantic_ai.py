"""A Pydantic AI agent. The lines that end in `# dfah` are all that was added."""

from pydantic_ai import Agent
from tools import INSTRUCTIONS, check_sanctions, get_customer_profile

import dfah  # dfah

Agent.instrument_all()  # dfah

agent = Agent(
    "openai-chat:gpt-4o-mini",
    instructions=INSTRUCTIONS,
    tools=[get_customer_profile, check_sanctions],
)


@dfah.traced_agent(provider="openai", model="gpt-4o-mini")  # dfah
async def triage(alert: str) -> str:
    result = await agent.run(alert)
    return result.output
