"""A crowd of runs that take turns, and coordinators that share them, in virtual time."""

import asyncio
from functools import partial

import pytest

from dfah_coordinator.runs import lifecycle
from dfah_coordinator.runs.listing import RunListing
from dfah_coordinator.runs.status import Detail, RunState, status_of
from dfah_protocol.messages import Topic
from dfah_protocol.obstacles import WaitReason
from simulation.faults import FaultyStore, Weather
from simulation.world import lasting, simulate


async def submit_many(world, runs, cases):
    return [await world.submit(cases) for _ in range(runs)]


def driven_by(process):
    return set(process.coordinator.drivers)


def backlog_of(process):
    return sum(each.episodes for each in process.coordinator.backlogs().values())


async def busy_slots(world, span_s):
    start = world.now()
    await asyncio.sleep(span_s)
    ends = [(call.started, call.ended or world.now()) for call in world.calls]
    return sum(max(0, end - max(began, start)) for began, end in ends) / span_s


@pytest.mark.slow
@pytest.mark.parametrize(("runs", "cases", "least_busy"), [(30, 30, 0.9), (200, 11, 0.85)])
def test_a_crowd_keeps_the_slots_busy_with_few_requests_to_a_distant_store(runs, cases, least_busy):
    async def story(world):
        world.behave = lasting(lambda _call: world.random.uniform(1, 3))
        await submit_many(world, runs, cases)
        world.queue._weather = Weather(world.random)
        world.weather.delay_s = lambda: 0.025  # Each way.
        world.worker(64)
        world.coordinator()
        await asyncio.sleep(10)
        world.weather.requests_by.clear()
        played = len(world.calls)
        assert await busy_slots(world, 30) >= least_busy * 64
        assert world.weather.requests_by.total() <= 4 * (len(world.calls) - played)

    simulate(story)


def test_turns_give_each_run_the_same_time_and_a_new_run_goes_next():
    async def story(world):
        world.behave = lasting(lambda call: 4 if call.seed == 0 else 1)
        world.coordinator()
        world.worker(6)
        slow, *quick = await submit_many(world, 10, 40)
        await asyncio.sleep(80)
        seconds = [4 * len(world.calls_of(slow)), *(len(world.calls_of(each)) for each in quick)]
        assert max(seconds) < 1.5 * min(seconds)
        await world.sealed(await world.submit(1), within_s=6)

    simulate(story)


def test_a_run_that_waits_for_its_turn_says_so_and_can_be_cancelled_or_deleted():
    async def story(world):
        world.behave = lasting(25)
        coordinator = world.coordinator().coordinator
        world.worker(4)
        names = await submit_many(world, 40, 4)
        await asyncio.sleep(5)
        statuses = {name: await world.status(name) for name in names}
        resting = [name for name in names if not statuses[name].progress.outstanding]
        assert {statuses[name].reason for name in resting} == {WaitReason.TURN}
        assert {statuses[name].state for name in names if name not in resting} == {RunState.RUNNING}
        assert not any(notes.obstacle for notes in coordinator.notes.values())

        await world.operate(resting[0], lifecycle.cancel)
        assert (await world.sealed(resting[0], within_s=3)).stop == "cancelled"
        await world.delete(resting[1])
        await asyncio.sleep(3)
        assert resting[1] not in coordinator.drivers

    simulate(story)


def test_a_listing_stops_promising_turns_once_no_run_advances():
    async def story(world):
        async def reasons():
            return {each.reason for each in await listing.statuses(pytest.fail)}

        sources = world.sources()
        listing = RunListing(world.truth, Detail.SEAL, partial(status_of, sources=sources), sources)
        world.behave = lasting(20)
        coordinator = world.coordinator()
        world.worker(4)
        await submit_many(world, 20, 4)
        await asyncio.sleep(150)
        assert await reasons() == {WaitReason.TURN, None}
        coordinator.kill()
        await asyncio.sleep(200)
        assert await reasons() == {WaitReason.NO_COORDINATOR}
        world.coordinator()
        await asyncio.sleep(10)
        assert await reasons() == {WaitReason.TURN, None}

    simulate(story)


def test_a_crowd_says_that_it_has_no_worker_and_starts_when_one_comes():
    async def story(world):
        world.coordinator()
        names = await submit_many(world, 12, 4)
        await asyncio.sleep(5)
        assert {(await world.status(name)).reason for name in names} == {WaitReason.NO_WORKER}
        world.worker(8)
        for name in names:
            await world.sealed(name, within_s=8)

    simulate(story)


@pytest.mark.parametrize("sickness", ["writes fail", "requests hang"])
def test_sick_runs_do_not_keep_the_turn_from_the_others(sickness):
    async def story(world):
        world.behave = lasting(1)
        world.coordinator()
        world.worker(6)
        names = await submit_many(world, 20, 20)
        await asyncio.sleep(3)
        world.weather.sick_keys = {f"{name}/": sickness for name in names[:10]}
        await asyncio.sleep(20)
        assert await busy_slots(world, 20) > 5

    simulate(story)


def test_coordinators_divide_the_runs_and_the_requests_and_each_knows_the_whole_backlog():
    def busiest(count):
        async def story(world):
            world.behave = lasting(2)
            coordinators = [world.coordinator() for _ in range(count)]
            # Runs with limits of their own take no turns, so every one of them keeps it busy.
            names = [await world.submit(20, max_in_flight=1) for _ in range(24)]
            await asyncio.sleep(5)
            assert sorted(n for each in coordinators for n in driven_by(each)) == sorted(names)
            assert {backlog_of(each) for each in coordinators} == {24 * 60}
            world.worker(24)
            await asyncio.sleep(3)
            world.weather.requests_by.clear()
            assert await busy_slots(world, 6) > 20
            return max(world.weather.requests_by[each] for each in coordinators)

        return simulate(story)

    assert busiest(2) < 0.7 * busiest(1)


@pytest.mark.parametrize(
    ("trouble", "within_s"), [("killed", 5), ("frozen", 5), ("stopped", 0.5), ("no store", 11)]
)
def test_a_coordinator_takes_over_every_run_of_another(trouble, within_s):
    async def story(world):
        world.behave, weather = lasting(1), Weather(world.random)
        first = world.coordinator(FaultyStore(weather, world.values, []))
        second = world.coordinator()
        world.worker(8)
        names = await submit_many(world, 6, 10)
        await asyncio.sleep(3)
        assert driven_by(first) and driven_by(second)
        assert not driven_by(first) & driven_by(second)
        {
            "killed": first.kill,
            "frozen": lambda: first.freeze(12),
            "stopped": first.task.cancel,
            "no store": lambda: setattr(weather, "store_down_until", 1e9),
        }[trouble]()
        deadline = world.now() + within_s
        while driven_by(second) != set(names):
            assert world.now() < deadline
            assert second.coordinator.backlogs().keys() == set(names)
            await asyncio.sleep(0.1)
        for name in names:
            assert (await world.sealed(name, within_s=60)).report.status == "complete"
        assert len(world.calls) == 6 * 30

    simulate(story)


def test_a_new_coordinator_is_handed_its_part_of_the_runs():
    async def story(world):
        first = world.coordinator()
        names = await submit_many(world, 12, 2)
        await asyncio.sleep(2)
        second = world.coordinator()
        await asyncio.sleep(5)
        assert driven_by(first) and driven_by(second)
        assert sorted([*driven_by(first), *driven_by(second)]) == sorted(names)

    simulate(story)


@pytest.mark.parametrize("other", ["has another store", "is not heard", "talks nonsense"])
def test_no_run_is_left_to_a_coordinator_that_does_not_drive_it(other):
    async def story(world):
        broadcast = world.queue.broadcast

        async def garbled(topic, body=b""):
            if topic != Topic.PEERS:
                await broadcast(topic, body)
            elif other == "talks nonsense":
                await broadcast(topic, b'{"coordinator":"x","runs":{"a":[3,0,0,true]}}')

        if other != "has another store":
            world.queue.broadcast = garbled
        world.coordinator()
        world.coordinator(world.other_store() if other == "has another store" else None)
        world.worker(8)
        for name in await submit_many(world, 6, 2):
            await world.sealed(name, within_s=10)
        assert len(world.calls) == 36

    simulate(story)
