"""Single faults, each with the most that it may cost, in virtual time."""

import asyncio

from dfah_protocol.formats.pack import INTERRUPTED
from dfah_protocol.formats.plan import Attempt
from dfah_storage import keys
from simulation.faults import FaultyStore
from simulation.world import lasting, simulate


def test_a_dead_workers_claims_expire_although_the_store_fails_now_and_then():
    async def story(world):
        world.behave = lasting(10)
        world.coordinator()
        worker = world.worker(4)
        name = await world.submit(4, timeout_s=100, refill=1)
        await asyncio.sleep(5)
        worker.kill()
        world.worker(4)
        world.weather.store_faults = 0.03
        return await world.sealed(name, within_s=200)

    reading = simulate(story)

    assert (reading.report.status, reading.tally.lost_attempts) == ("complete", {INTERRUPTED: 4})


def test_a_long_outage_of_the_store_writes_nothing_off():
    async def story(world):
        world.behave, world.grace_s = lasting(8), 5
        world.coordinator()
        world.worker(4)
        name = await world.submit(4, timeout_s=10, refill=1)
        await asyncio.sleep(5)
        world.weather.store_down_until = world.now() + 120
        assert (await world.sealed(name)).report.status == "complete"
        assert len(world.calls) == 12
        assert not (await world.view(name)).history.interrupted

    simulate(story)


def test_a_claim_that_always_conflicts_falsely_holds_up_nothing_else(monkeypatch):
    create, cursed = FaultyStore.create, set()

    async def create_unless_cursed(self, key, value):
        return f"{self.url}{key}" not in cursed and await create(self, key, value)

    async def story(world):
        world.coordinator()
        name = await world.submit(4, timeout_s=5)
        claim = keys.claim(Attempt(0), (await world.view(name)).plan.block_episodes)
        cursed.add(f"{world.store.child(name).url}{claim}")
        world.worker(12)
        assert (await world.sealed(await world.submit(4), within_s=20)).report.status == "complete"
        await asyncio.sleep(30)
        assert len(world.calls_of(name)) == 11
        for _ in range(20):
            await asyncio.sleep(0.3)
            assert claim in (await world.status(name)).waiting_for
        cursed.clear()
        assert (await world.sealed(name)).report.status == "complete"
        assert len(world.calls_of(name)) == 12

    monkeypatch.setattr(FaultyStore, "create", create_unless_cursed)
    simulate(story)


def test_a_drained_worker_loses_nothing_and_leaves():
    async def story(world):
        world.behave = lasting(5)
        world.coordinator()
        worker = world.worker(4)
        name = await world.submit(4)
        await asyncio.sleep(2)
        worker.worker.drain()
        await asyncio.wait_for(worker.task, 4)
        await asyncio.sleep(5)
        status = await world.status(name)
        assert (status.progress.done, len(world.calls)) == (4, 4)
        assert "none is live" in status.waiting_for
        world.worker(4)
        assert (await world.sealed(name)).report.status == "complete"
        assert len(world.calls) == 12

    simulate(story)


def test_a_frozen_workers_results_count_after_a_resume():
    async def story(world):
        world.behave = lasting(2)
        world.coordinator()
        worker = world.worker(6)
        name = await world.submit(2, timeout_s=5)
        await asyncio.sleep(1)
        worker.freeze(60)
        assert (await world.sealed(name)).tally.failures == {INTERRUPTED: 6}
        await asyncio.sleep(60)
        assert (await world.sealed(name)).late_results == 6
        await world.resume(name)
        assert (await world.sealed(name)).report.status == "complete"
        assert len(world.calls) == 6

    simulate(story)


def test_a_lower_reservation_on_resume_is_not_mistaken_for_an_overrun():
    async def story(world):
        async def fail_once(_call):
            if len(world.calls) == 1:
                raise TypeError
            world.calls[-1].cost_micros = 400
            return "yes"

        world.behave = fail_once
        world.coordinator()
        world.worker(1)
        name = await world.submit(4, budget_micros=3000, reservation_micros=1000)
        assert (await world.sealed(name)).stop == "budget"
        await world.resume(name, budget_micros=9000, reservation_micros=500)
        assert (await world.sealed(name)).stop == "finished"

    simulate(story)
