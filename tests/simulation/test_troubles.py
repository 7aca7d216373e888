"""One run's trouble is its own. Each story is one fault, in virtual time."""

import asyncio

import pytest
from msgspec.structs import replace

from dfah_protocol import messages
from dfah_protocol.errors import StoreError
from dfah_protocol.formats.claim import CLAIM_FORMAT, Claim
from dfah_protocol.formats.plan import Attempt
from dfah_protocol.messages import Heartbeat, Topic
from dfah_protocol.obstacles import WaitReason
from dfah_storage import keys
from dfah_storage.packs import build_pack
from dfah_worker.service import served_runs
from simulation.faults import FaultyStore
from simulation.world import lasting, simulate

pytestmark = pytest.mark.slow


async def seconds_for(world, cases):
    started = world.now()
    assert (await world.sealed(await world.submit(cases))).report.status == "complete"
    return world.now() - started


@pytest.mark.parametrize(
    ("part", "sickness"),
    [
        ("", "writes fail"),
        ("", "requests hang"),
        ("claims", "writes fail"),
        ("packs", "writes fail"),
        ("journal", "writes fail"),
    ],
)
def test_a_run_whose_keys_fail_waits_alone_says_why_and_loses_nothing(part, sickness):
    async def story(world):
        world.behave = lasting(1)
        coordinator = world.coordinator().coordinator
        world.worker(4)
        sick = await world.submit(10, timeout_s=3, refill=1)
        await asyncio.sleep(1.5)
        world.weather.sick_keys[f"{sick}/{part}"] = sickness
        paid = len(world.calls)

        assert await seconds_for(world, 8) < 12  # Alone it takes about 7.
        await asyncio.sleep(20)

        assert (await world.status(sick)).reason is WaitReason.STORE
        assert coordinator.notes[sick].waits_for(WaitReason.STORE)
        assert any(event.get("reason") is WaitReason.STORE for event in world.events)
        assert len(world.calls_of(sick)) <= paid + 8
        world.weather.sick_keys.clear()
        assert (await world.sealed(sick, within_s=30)).report.status == "complete"
        assert len(world.calls_of(sick)) == 30
        await asyncio.sleep(1)
        assert not [key for key in world.values if keys.NOTES in key]

    simulate(story)


def test_a_removed_run_stops_and_is_not_brought_back():
    async def story(world):
        world.behave = lasting(0.3)
        world.coordinator()
        worker = world.worker(4).worker
        name = await world.submit(60)
        await asyncio.sleep(2)

        world.remove(name)
        paid = len(world.calls)

        await asyncio.sleep(40)
        assert len(world.calls) <= paid + 4
        assert world.values == {} and not list(worker.runs) and worker.obstacle is None

    simulate(story)


def test_a_run_that_takes_a_deleted_ones_name_is_unspoilt_by_its_late_writes():
    async def story(world):
        world.behave = lasting(0.3)
        world.coordinator()
        world.worker(4)
        name = await world.submit(60)
        await asyncio.sleep(2)
        old = await world.view(name)
        old_id, pack = old.journal.opening.run_id, build_pack(old.journal.opening.run_id, 0, [])

        world.remove(name)
        claim = keys.claim(Attempt(5), old.plan.block_episodes)
        world.values[f"{name}/{claim}"] = Claim(CLAIM_FORMAT, "w", "n", old_id).encode()
        world.values[f"{name}/{pack.key}"] = pack.stored
        await world.submit(4, timeout_s=300, name=name)

        assert (await world.sealed(name, within_s=15)).report.status == "complete"
        assert len(world.calls_of(name)) == 12

    simulate(story)


def test_a_deletion_that_fails_halfway_leaves_no_request_to_hit_a_new_run(monkeypatch):
    delete, first_tries = FaultyStore.delete, set()

    async def unreliable(store, key):
        is_first = key not in first_tries
        first_tries.add(key)
        if is_first and key.startswith("inputs/"):
            await asyncio.sleep(0.1)
            raise StoreError("refused")
        if is_first and key == keys.PLAN:
            # A request that was sent arrives, whether or not its sender still waits.
            return await asyncio.shield(slowly(store, key))
        return await delete(store, key)

    async def slowly(store, key):
        await asyncio.sleep(20)
        await delete(store, key)

    async def story(world):
        name = await world.submit(1)
        monkeypatch.setattr(FaultyStore, "delete", unreliable)
        await world.delete(name)
        await world.submit(1, name=name)
        await asyncio.sleep(30)

        assert await world.truth.child(name).get(keys.PLAN) is not None

    simulate(story)


def test_delete_waits_for_running_episodes_and_needs_no_coordinator():
    async def story(world):
        world.behave = lasting(5)
        coordinator = world.coordinator()
        world.worker(4)
        name = await world.submit(20)
        await asyncio.sleep(7)
        coordinator.kill()

        await world.delete(name)

        assert all(call.ended for call in world.calls)
        await asyncio.sleep(20)
        assert len(world.calls) == 8 and world.values == {}

    simulate(story)


def test_a_worker_with_the_wrong_store_slows_nothing_and_is_named():
    async def story(world):
        world.behave = lasting(0.5)
        world.coordinator()
        world.worker(4)
        alone_s = await seconds_for(world, 20)
        wrong = world.worker(16, world.other_store())

        timing = asyncio.create_task(seconds_for(world, 20))
        await asyncio.sleep(5)
        status = await world.status("run1")

        assert status.state == "running"
        assert [(each.worker, each.reason) for each in status.unable_workers] == [
            (wrong.name, "wrong_store")
        ]
        assert wrong.worker.obstacle.reason is WaitReason.WRONG_STORE
        assert await timing <= alone_s + 0.5

    simulate(story)


def test_tickets_of_a_deleted_run_do_not_make_a_new_worker_doubt_its_store():
    async def story(world):
        world.coordinator()
        name = await world.submit(20)
        await asyncio.sleep(1)
        world.remove(name)
        worker = world.worker(4).worker

        assert await seconds_for(world, 4) < 4
        assert worker.obstacle is None

    simulate(story)


def test_each_of_many_refused_runs_says_why():
    async def story(world):
        names = [await world.submit(1, replays=2) for _ in range(110)]
        for name in names:
            del world.values[f"{name}/{keys.SUITE_INPUTS}"]
        world.coordinator()
        world.worker(64)
        await asyncio.sleep(4)

        assert {(await world.status(name)).reason for name in names} == {WaitReason.LACKS_INPUTS}

    simulate(story)


def test_a_run_that_makes_no_progress_is_not_called_running():
    async def story(world):
        world.behave = lasting(100)
        world.coordinator()
        worker = world.worker(3)
        first = await world.submit(1, timeout_s=200)
        await asyncio.sleep(2)
        second = await world.submit(1, timeout_s=200)
        await asyncio.sleep(25)
        assert (await world.status(first)).state == "running"
        assert (await world.status(second)).reason is WaitReason.NO_FREE_WORKER

        worker.kill()
        world.worker(3)
        await asyncio.sleep(15)

        status = await world.status(first)
        assert status.reason is WaitReason.LOST_WORKER and worker.name in status.waiting_for
        assert (await world.status(second)).state == "running"

    simulate(story)


def test_a_write_off_names_its_worker():
    async def story(world):
        world.behave = lasting(2)
        world.coordinator()
        worker = world.worker(3)
        name = await world.submit(1, timeout_s=3)
        await asyncio.sleep(1)
        worker.kill()
        await world.sealed(name)

        events = {event["event"]: event for event in world.events}
        assert events["episodes_interrupted"]["workers"] == [worker.name]
        await asyncio.sleep(1)
        assert "run_unusable" in [event["event"] for event in world.events]

    simulate(story)


def test_a_worker_keeps_inputs_within_a_size_and_not_past_the_seal(monkeypatch):
    async def story(world):
        world.coordinator()
        worker = world.worker(4).worker
        # At this rate they stay open, and are idle between their episodes.
        names = [await world.submit(1, replays=2, max_rate=0.1) for _ in range(4)]
        await asyncio.sleep(1.5)
        served = list(worker.runs)
        sizes = [run.size_bytes for run in served]
        monkeypatch.setattr(served_runs, "_IDLE_BYTES", sum(sizes) // 2)
        await asyncio.sleep(4)
        assert sum(bool(run.size_bytes) for run in worker.runs) == 2

        for name in names:
            assert (await world.sealed(name)).report.status == "complete"
        await asyncio.sleep(2)
        assert not list(worker.runs) and not any(run.size_bytes for run in served)

    simulate(story)


def test_a_refusal_by_a_worker_of_an_earlier_release_still_reaches_status():
    async def story(world):
        heard = []
        await world.queue.listen(Topic.WORKERS, heard.append)
        world.coordinator()
        world.worker(1).worker.drain()
        name = await world.submit(1)
        old = replace(messages.decode(heard[0], Heartbeat), worker="old", leaving=False)
        for _ in range(3):
            body = messages.encode(replace(old, refusals={name: "no"}))
            await world.queue.broadcast(Topic.WORKERS, body)
            await asyncio.sleep(1)

        assert (await world.status(name)).waiting_for.endswith("old cannot: no")

    simulate(story)


def test_a_report_that_lands_just_after_a_deletion_is_taken_back(monkeypatch):
    create = FaultyStore.create

    async def story(world):
        async def create_late(store, key, value):
            if key.startswith(keys.REPORTS):
                world.remove(name)
            return await create(store, key, value)

        monkeypatch.setattr(FaultyStore, "create", create_late)
        world.coordinator()
        world.worker(4)
        name = await world.submit(2)
        await asyncio.sleep(30)

        assert any(key.startswith(f"{name}/{keys.REPORTS}") for key in world.weather.writers)
        assert not [key for key in world.values if key.startswith(f"{name}/")]

    simulate(story)
