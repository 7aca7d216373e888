"""Waits on a queue. The timeouts only catch a hang."""

import asyncio


async def take(subscription, count):
    deliveries = []
    async with asyncio.timeout(60):
        while wanted := count - len(deliveries):
            pulled = await subscription.pull(wanted)
            assert len(pulled) <= wanted
            deliveries += pulled
    return deliveries


async def until(is_met):
    async with asyncio.timeout(60):
        while not await is_met():
            await asyncio.sleep(0.02)
