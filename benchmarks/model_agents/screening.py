"""What every agent on the stand-in model shares."""

import asyncio
import gc
import os

PROMPT = "You screen payments. Call the tool. Then reply DECISION: escalate or DECISION: dismiss."


async def screen(name: str) -> str:
    """Check a name against the sanctions list."""
    return f"{name} is clear"


def plain_loop(agent) -> None:
    """Play the episodes with no runner."""
    gc.set_threshold(20_000, 20, 20)  # As in our processes, or that saving would hide our costs.
    numbers = iter(range(int(os.environ["BENCH_EPISODES"])))

    async def slot() -> None:
        for number in numbers:
            assert await agent(f"Check payment {number}.") == "DECISION: dismiss"

    async def play() -> None:
        await asyncio.gather(*(slot() for _ in range(int(os.environ["BENCH_SLOTS"]))))

    asyncio.run(play())
