"""Counts a fleet's bucket requests at a steady rate, for the table in docs/performance.md.

python -m benchmarks.bucket_requests EPISODES_A_SECOND EPISODE_SECONDS
"""

import asyncio
import os
import random
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

from benchmarks.commands import memory_mb
from benchmarks.counting_relay import CountingRelay
from benchmarks.fleet_runs import _fleet
from support.fleet import Fleet
from support.minio_server import BUCKET, MinioServer, bucket_environment
from support.processes import REPOSITORY
from support.scripted import answer, log_call, make_agent

AGENT = "benchmarks.bucket_requests:agent"
SPAN_S = 40


async def play(case, context):
    log_call(context)
    # Episodes of one length would end in waves, and share their writes.
    await asyncio.sleep(float(os.environ["EPISODE_S"]) * random.uniform(0.5, 1.5))
    return answer(case, context)


agent = make_agent(play, cases=int(os.environ.get("CASES", "1")))


def measure(fleet: Fleet, relay: CountingRelay, slots: int, episode_s: float) -> None:
    def counts() -> Counter[str]:
        return relay.counts() + Counter(episodes=len(fleet.calls()))

    worker = fleet.worker("--concurrency", slots, agent=AGENT)
    fleet.ready(fleet.coordinator(), worker)
    fleet.submit(agent=AGENT)
    time.sleep(2 * episode_s + 2)
    before = counts()
    time.sleep(SPAN_S)
    rates = (f"{name}={count / SPAN_S:.1f}" for name, count in sorted((counts() - before).items()))
    print(f"slots={slots} worker_mb={memory_mb(worker.pid, 'VmHWM'):.0f} a second:", *rates)


def main(rate: float, episode_s: float) -> None:
    with tempfile.TemporaryDirectory() as folder:
        minio = MinioServer(Path(folder))
        minio.start()
        relay = CountingRelay(minio.port)
        env = bucket_environment(relay.endpoint) | {
            "PYTHONPATH": REPOSITORY,
            "EPISODE_S": episode_s,
            "CASES": int(rate * (SPAN_S + 4 * episode_s)),
        }
        try:
            with _fleet(Path(folder), f"s3://{BUCKET}/runs", env) as (fleet, _):
                measure(fleet, relay, round(rate * episode_s), episode_s)
        finally:
            minio.stop()


if __name__ == "__main__":
    main(*map(float, sys.argv[1:]))
