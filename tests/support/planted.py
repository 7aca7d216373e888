"""An agent whose prompt, arguments, results and errors are easy to search for."""

import dfah
from support.scripted import LOOKUP, SCREEN, answer, manifest_of

PROMPTS = [f"planted-prompt-{number}" for number in range(2)]
ARGUMENTS = {"account": "planted-argument"}
RESULT = {"balance": "planted-result"}

suite = dfah.Suite(
    suite_id="secrets",
    suite_version="1.0.0",
    decisions=("yes", "no"),
    cases=[dfah.Case(case_id=f"c{n}", input=prompt) for n, prompt in enumerate(PROMPTS)],
    tools=(LOOKUP, SCREEN),
)
tools = dfah.ToolRegistry()
tools.register(LOOKUP, lambda **_arguments: RESULT)


@tools.tool(SCREEN)
def screen(**_arguments):
    raise RuntimeError("planted-error")


async def _play(case, context):
    """The last replay of each case fails: one in a tool, and one by making up a tool's name."""
    await context.tools.call("lookup", **ARGUMENTS)
    if context.replay_index == 2:
        await context.tools.call("screen" if case.case_id == "c0" else case.input, **ARGUMENTS)
    return answer(case, context, cost_usd=0.01)


agent = dfah.agent(
    _play,
    suite=suite,
    tools=tools,
    manifest=manifest_of(suite),
)
