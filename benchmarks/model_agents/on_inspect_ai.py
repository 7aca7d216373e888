"""The ready agent's work as an Inspect AI task."""

import os

import screening
from inspect_ai import Task, task
from inspect_ai.dataset import Sample
from inspect_ai.solver import generate, system_message, use_tools
from inspect_ai.tool import Tool, tool


@tool
def screen() -> Tool:
    async def execute(name: str) -> str:
        """Check a name against the sanctions list.

        Args:
            name: The name.
        """
        return await screening.screen(name)

    return execute


@task
def bench() -> Task:
    cases = range(int(os.environ["BENCH_EPISODES"]) // 3)
    steps = [system_message(screening.PROMPT), use_tools(screen()), generate()]
    return Task([Sample(f"Check payment {number}.") for number in cases], solver=steps, epochs=3)
