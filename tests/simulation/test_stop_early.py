"""Stopping early on a fleet, in virtual time."""

import asyncio

import pytest

from dfah_coordinator.gates.records import own_record
from dfah_protocol.formats.journal import Stop
from simulation.world import simulate

pytestmark = pytest.mark.slow

POLICY = {"min_dar": 0.9}


def test_slow_cases_that_flip_are_waited_for():
    async def story(world):
        async def behave(call):
            flips = int(call.case_id[1:]) % 2
            await asyncio.sleep(20 if flips else 0.01)
            return "no" if flips and call.replay == 0 else "yes"

        world.behave = behave
        world.coordinator(), world.worker(500)
        name = await world.submit(400, policy=POLICY, stop_early=True)
        reading = await world.sealed(name)
        return reading, await own_record(reading), len(world.calls)

    reading, record, calls = simulate(story)

    assert reading.stop is Stop.SETTLED
    assert [check.name for check in record.result.checks if not check.passed] == [
        "dar",
        "early_verdict",
    ]
    assert calls == 3 * reading.report.observed_groups < 3 * 200


def test_a_new_coordinator_reads_the_earlier_blocks_again_and_stops_the_run():
    async def story(world):
        first, _ = world.coordinator(), world.worker(30)
        # With 64 replays a block holds 16 cases.
        name = await world.submit(200, replays=64, policy={"min_dar": 0.9}, stop_early=True)
        while len(world.calls) < 64 * 20:
            await asyncio.sleep(0.2)
        first.kill()
        world.coordinator()
        reading = await world.sealed(name)
        return reading, await own_record(reading), world.calls

    reading, record, calls = simulate(story)

    assert reading.stop is Stop.SETTLED
    assert record.result.passed
    assert len({call.key for call in calls}) == len(calls) == 64 * reading.report.observed_groups
    assert 20 < reading.report.observed_groups < 50
