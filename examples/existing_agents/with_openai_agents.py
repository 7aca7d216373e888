"""An OpenAI Agents SDK agent. The lines that end in `# dfah` are all that was added."""

from agents import Agent, Runner, function_tool, set_default_openai_api
from openinference.instrumentation.openai_agents import OpenAIAgentsInstrumentor  # dfah
from tools import INSTRUCTIONS, check_sanctions, get_customer_profile

import dfah  # dfah

# It takes the place of the SDK's own trace processor, which uploads every run to OpenAI.
OpenAIAgentsInstrumentor().instrument(exclusive_processor=True)  # dfah

set_default_openai_api("chat_completions")
agent = Agent(
    name="triage",
    model="gpt-4o-mini",
    instructions=INSTRUCTIONS,
    tools=[function_tool(get_customer_profile), function_tool(check_sanctions)],
)


@dfah.traced_agent(provider="openai", model="gpt-4o-mini")  # dfah
async def triage(alert: str) -> str:
    result = await Runner.run(agent, alert)
    return result.final_output
