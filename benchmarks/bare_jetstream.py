"""Publishes, fetches and acks small messages, and does nothing else: URL COUNT."""

import asyncio
import sys

import nats
from nats.js.api import RetentionPolicy, StorageType

BATCH = 256


async def pass_messages(url: str, count: int) -> None:
    client = await nats.connect(url)
    stream = client.jetstream()
    await stream.add_stream(
        name="BARE",
        subjects=["bare"],
        retention=RetentionPolicy.WORK_QUEUE,
        storage=StorageType.MEMORY,
    )
    subscription = await stream.pull_subscribe("bare", durable="bare")
    received = 0
    for start in range(0, count, BATCH):
        batch = min(BATCH, count - start)
        for _ in range(batch):
            await client.publish("bare", b"x" * 100)
        while received < start + batch:
            for message in await subscription.fetch(start + batch - received):
                await message.ack()
                received += 1
    await client.drain()
    print(f"received={received}")


if __name__ == "__main__":
    asyncio.run(pass_messages(sys.argv[1], int(sys.argv[2])))
