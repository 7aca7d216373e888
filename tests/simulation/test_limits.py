"""Rate and in-flight limits, fairness, and the cost of sealed runs, in virtual time."""

import asyncio

import pytest

from dfah_coordinator.runs import lifecycle
from simulation.world import lasting, most_at_once, simulate


def most_starts_within(calls, seconds):
    starts = [call.started for call in calls]
    return max(sum(first <= each < first + seconds for each in starts) for first in starts)


@pytest.mark.parametrize("coordinators", [1, 2])
@pytest.mark.parametrize(("rate", "replays"), [(0.5, 10), (10, 3), (100, 3)])
@pytest.mark.parametrize("episode_s", [0.001, 0.5])
def test_the_rate_holds_over_the_fleet_and_is_nearly_reached(
    coordinators, rate, replays, episode_s
):
    async def story(world):
        world.behave = lasting(episode_s)
        for _ in range(coordinators):
            world.coordinator()
        for _ in range(3):
            world.worker(32)
        name = await world.submit(int(max(2, 0.8 * rate)), replays=replays, max_rate=rate)
        assert (await world.sealed(name)).report.status == "complete"
        return world.calls

    calls = simulate(story)

    assert most_starts_within(calls, 1) <= 1.1 * rate + 1
    assert 0.8 * rate <= (len(calls) - 1) / (calls[-1].started - calls[0].started) <= 1.05 * rate


def played_by_one_worker(slots, episode_s):
    async def story(world):
        world.behave = lasting(episode_s)
        world.coordinator()
        world.worker(slots)
        assert (await world.sealed(await world.submit(slots))).report.status == "complete"
        return world.calls

    return simulate(story)


def test_a_worker_spreads_its_starts_and_still_fills_every_slot():
    calls = played_by_one_worker(256, episode_s=1.0)

    assert most_at_once(calls) == 256
    assert most_starts_within(calls, 0.1) <= 128


@pytest.mark.parametrize(("episode_s", "is_spread"), [(0.3, True), (4.0, False)])
def test_a_small_worker_spreads_only_episodes_that_a_wave_would_slow(episode_s, is_spread):
    calls = played_by_one_worker(128, episode_s)

    assert (most_starts_within(calls[-128:], 0.1) < 90) is is_spread


def test_spreading_does_not_hold_back_short_episodes():
    calls = played_by_one_worker(256, episode_s=0.001)

    assert most_starts_within(calls, 0.1) >= 256


@pytest.mark.parametrize("absence", ["not started", "frozen"])
def test_workers_that_come_late_find_no_backlog_to_rush_through(absence):
    async def story(world):
        world.coordinator()
        world.coordinator()
        if absence == "frozen":
            worker = world.worker(200)
            await asyncio.sleep(1)
            worker.freeze(7)
        name = await world.submit(30, max_rate=20)
        await asyncio.sleep(20)
        world.worker(200)
        await world.sealed(name)
        return world.calls

    assert most_starts_within(simulate(story), 1) <= 23


@pytest.mark.parametrize(("limit", "replays"), [(1, 3), (5, 3), (4, 10)])
def test_the_in_flight_limit_is_reached_and_never_passed(limit, replays):
    async def story(world):
        world.behave = lasting(lambda _call: world.random.uniform(0.1, 1))
        first = world.coordinator()
        for start in (world.coordinator, lambda: world.worker(16), lambda: world.worker(16)):
            start()
        name = await world.submit(6, replays=replays, max_in_flight=limit)
        await asyncio.sleep(1.5)
        first.kill()
        world.coordinator()
        assert (await world.sealed(name)).report.status == "complete"
        return world.calls

    assert most_at_once(simulate(story)) == limit


def test_a_resume_lifts_a_rate_limit_at_once():
    async def story(world):
        world.coordinator()
        world.worker(8)
        name = await world.submit(20, max_rate=0.01)
        await asyncio.sleep(5)
        assert len(world.calls) == 1
        await world.resume(name, max_rate=None)
        await world.sealed(name, within_s=10)

    simulate(story)


def test_a_small_run_is_not_stuck_behind_large_ones():
    async def story(world):
        world.behave = lasting(1)
        world.coordinator()
        world.worker(8)
        for _ in range(4):
            await world.submit(300)
        await asyncio.sleep(10)
        # Six episodes on a fifth of eight slots, behind one round of the others' tickets.
        await world.sealed(await world.submit(2), within_s=8)
        return [len(world.calls_of(name)) for name in world.runs[:4]]

    played = simulate(story)

    assert max(played) < 1.5 * min(played)


def test_a_run_of_slow_episodes_leaves_slots_to_a_run_of_quick_ones():
    async def story(world):
        world.behave = lasting(lambda call: 10 if call.seed == 0 else 0.5)
        world.coordinator()
        world.worker(16)
        await world.submit(80)
        await asyncio.sleep(1)
        # Behind the slow run's tickets, its 150 episodes would take about 100 s.
        await world.sealed(await world.submit(50), within_s=45)

    simulate(story)


def test_slots_that_one_run_cannot_use_go_to_another():
    async def story(world):
        world.behave = lasting(1)
        world.coordinator()
        world.worker(16)
        for _ in range(3):
            await world.submit(20, max_rate=0.1)
        await world.sealed(await world.submit(50), within_s=14)

    simulate(story)


def test_a_coordinators_work_does_not_grow_with_sealed_runs():
    def requests_beside(sealed_runs):
        async def story(world):
            earlier = [world.coordinator(), world.worker(8)]
            for _ in range(sealed_runs):
                await world.sealed(await world.submit(1))
            await asyncio.sleep(5)
            for process in earlier:
                process.kill()
            world.requests.clear()
            world.coordinator()
            await asyncio.sleep(30)
            assert not any(key.startswith(".open/") for key in world.values)
            return world.requests

        return simulate(story)

    assert requests_beside(25) == requests_beside(0) != []


def test_cancel_withdraws_what_is_queued_and_keeps_what_is_running():
    async def story(world):
        world.behave = lasting(5)
        world.coordinator()
        world.worker(4)
        name = await world.submit(40, reservation_micros=1000)
        await asyncio.sleep(7)
        await world.operate(name, lifecycle.cancel)
        reading = await world.sealed(name, within_s=6)
        await asyncio.sleep(20)
        assert reading.stop == "cancelled"
        assert reading.report.episodes_completed == len(world.calls) == 8
        assert reading.report.total_cost_usd == 0

    simulate(story)
