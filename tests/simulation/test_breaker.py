"""When the breaker stops a run and when it must not, in virtual time."""

import asyncio

import pytest

from dfah_protocol.errors import ProviderUnavailableError
from simulation.chaos import AuthenticationError
from simulation.world import most_at_once, simulate


def failing(world, error, when=lambda _call: True, seconds=0.2):
    async def behave(call):
        await asyncio.sleep(seconds * world.random.uniform(0.5, 1))
        if when(call):
            raise error
        return "yes"

    world.behave = behave


def fleet(world, slots):
    world.coordinator()
    world.worker(slots // 2)
    world.worker(slots // 2)


@pytest.mark.parametrize("error", [AuthenticationError, RuntimeError])
@pytest.mark.parametrize(("slots", "replays"), [(2, 3), (600, 3), (600, 10)])
def test_a_run_whose_episodes_all_fail_stops_early_and_names_the_cause(error, slots, replays):
    async def story(world):
        failing(world, error)
        fleet(world, slots)
        world.coordinator()
        return await world.sealed(await world.submit(600 // replays, replays=replays)), world.calls

    reading, calls = simulate(story)

    assert reading.stop == "halted"
    assert error.__name__ in reading.report.partial_reason
    assert len(calls) <= (70 if (error, replays) == (RuntimeError, 10) else 40)


def test_a_resume_with_a_good_key_and_a_refill_ends_complete():
    async def story(world):
        failing(world, AuthenticationError)
        fleet(world, 64)
        name = await world.submit(100)
        await world.sealed(name)
        await world.resume(name)
        assert (await world.sealed(name)).stop == "halted", "the key is still wrong"
        refused = len(world.calls)
        failing(world, AuthenticationError, lambda _call: False)

        await world.resume(name)
        reading = await world.sealed(name)
        assert reading.stop == "finished"
        assert reading.tally.failures == {"AuthenticationError": refused}

        await world.resume(name, refill=1)
        assert (await world.sealed(name)).report.status == "complete"
        assert len(world.calls) == 300 + refused

    simulate(story)


def test_a_wrong_key_in_a_plain_exception_stops_even_a_small_run_and_is_refilled():
    async def story(world):
        failing(world, RuntimeError("Invalid API key"))
        fleet(world, 8)
        name = await world.submit(40)
        assert "blames the API key" in (await world.sealed(name)).report.partial_reason
        failing(world, RuntimeError, lambda _call: False)

        await world.resume(name, refill=1)

        assert (await world.sealed(name)).report.status == "complete"

    simulate(story)


def test_a_key_that_is_revoked_midway_stops_the_run():
    async def story(world):
        failing(world, AuthenticationError, lambda _call: len(world.calls) > 60)
        fleet(world, 8)
        assert (await world.sealed(await world.submit(200))).stop == "halted"
        assert len(world.calls) < 120

    simulate(story)


def test_one_agreeing_group_in_fifty_is_found_even_if_it_comes_last():
    async def story(world):
        name = await world.submit(50)
        last = (await world.view(name)).plan.case_ids[-1]
        failing(world, RuntimeError, lambda call: call.case_id != last)
        fleet(world, 4)
        return await world.sealed(name)

    reading = simulate(story)

    assert (reading.stop, reading.report.observed_groups) == ("finished", 1)


@pytest.mark.parametrize("retry_after_s", [2, None])
@pytest.mark.parametrize("begins_s", [0, 2])
def test_five_seconds_of_429s_slow_a_run_and_do_not_stop_it(retry_after_s, begins_s):
    async def story(world):
        error = ProviderUnavailableError(retry_after_s=retry_after_s, rate_limited=True)
        failing(world, error, lambda _call: begins_s <= world.now() < begins_s + 5)
        fleet(world, 16)
        return await world.sealed(await world.submit(200, refill=5)), world.calls

    reading, calls = simulate(story)

    assert (reading.report.status, reading.report.dar) == ("complete", 1)
    assert len(calls) - 600 == reading.tally.lost_attempts["rate_limited"] <= 40
    assert most_at_once(calls[-150:]) == 16, "the concurrency is regained"


def test_no_episode_starts_during_a_retry_after_and_the_status_says_so():
    async def story(world):
        failing(world, ProviderUnavailableError(retry_after_s=40), lambda _call: world.now() < 1)
        world.coordinator()
        world.worker(4)
        name = await world.submit(5, refill=1)
        await asyncio.sleep(39)
        assert len(world.calls) == 4
        assert "waiting for its provider" in (await world.status(name)).waiting_for
        assert (await world.sealed(name, within_s=10)).report.status == "complete"

    simulate(story)


def test_a_provider_that_stays_down_stops_the_run():
    async def story(world):
        failing(world, ProviderUnavailableError())
        fleet(world, 16)
        reading = await world.sealed(await world.submit(200, refill=100), within_s=90)
        assert "provider_unavailable" in reading.report.partial_reason
        assert len(world.calls) < 60

    simulate(story)


def test_slow_episodes_do_not_keep_a_large_fleet_on_trial():
    async def story(world):
        failing(world, RuntimeError, lambda _call: False, seconds=25)
        fleet(world, 200)
        await world.submit(100)
        await asyncio.sleep(7)
        assert len(world.calls) == 200

    simulate(story)


@pytest.mark.parametrize("seed", range(2))
def test_an_agent_that_kills_every_worker_stops_the_run(seed):
    async def story(world):
        async def crash(call):
            call.process.kill()
            world.worker(4)
            await asyncio.sleep(1e6)

        world.behave = crash
        world.coordinator()
        world.worker(4)
        reading = await world.sealed(await world.submit(200), within_s=200)
        assert "their workers died" in reading.report.partial_reason
        assert reading.report.episodes_completed < 60

    simulate(story, seed)


def test_a_provider_that_takes_only_so_many_at_once_is_mostly_kept_within_that():
    async def story(world):
        async def behave(_call):
            if sum(call.ended is None for call in world.calls) > 10:
                raise ProviderUnavailableError(rate_limited=True)
            await asyncio.sleep(world.random.uniform(0.5, 1.5))
            return "yes"

        world.behave = behave
        world.coordinator()
        world.worker(32)
        reading = await world.sealed(await world.submit(150, refill=5), within_s=90)
        assert reading.report.status == "complete"
        assert len(world.calls) < 450 * 1.15

    simulate(story)


def test_an_old_outage_does_not_slow_the_next_run():
    async def story(world):
        failing(world, ProviderUnavailableError(), lambda call: call.seed == 0, seconds=1)
        world.coordinator()
        world.worker(64)
        await world.sealed(await world.submit(2))
        await asyncio.sleep(60)
        name = await world.submit(80)
        await world.sealed(name)
        assert most_at_once(world.calls_of(name)) == 64

    simulate(story)
