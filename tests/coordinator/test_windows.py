"""The scheduler against a store in memory, on a clock that the test moves."""

import asyncio
import itertools
import os

import pytest

from dfah_coordinator.runs.view import RunView
from dfah_coordinator.shadow import assembly, expiry
from dfah_coordinator.shadow.latest import RETENTION, set_latest
from dfah_coordinator.shadow.windows import stream_in
from dfah_protocol.errors import ConfigurationError, StoreError
from dfah_protocol.formats.journal import Seal, Stop
from dfah_storage.directory import DirectoryStore
from dfah_storage.memory import MemoryStore
from dfah_storage.open_runs import list_open
from support.streams import DAY, HOUR, MIDNIGHT, World
from support.traffic import run_spans, runs, trace_id


async def test_traces_that_come_split_late_or_twice_are_each_one_case():
    world = World()
    whole, straddling, late_child = map(run_spans, (1, 2, 3))
    await world.send(10, whole[2:])
    await world.send(20, [*whole[:2], *whole])
    await world.send(HOUR - 1, [*late_child[1:], *straddling[:2]])
    await world.send(HOUR + 5, late_child[:1])
    assert await world.step(HOUR + 59) == []
    await world.step(HOUR + 60)
    await world.send(HOUR + 100, [*straddling[2:], *whole])
    await world.step(2 * HOUR + 60)
    await world.send(2 * HOUR + 100, whole)
    await world.step(5 * HOUR)
    assert await world.replayed() == [[1], [2, 3]]
    assert not [key for key in world.raw_keys() if "/spans/" in key or "/staged/" in key]


async def test_a_trace_waits_for_its_root_only_while_someone_listens():
    world = World()
    await world.send(10, [*run_spans(1)[:2], *run_spans(2)[:2]])
    world.now += 5 * HOUR
    world.scheduler = world.started()
    assert await world.step(5 * HOUR + 100) == []
    await world.send(5 * HOUR + 200, run_spans(1)[2:])
    (window,) = await world.step(6 * HOUR + 60)
    assert await world.replayed() == [[1]]
    assert sum(window.skipped.values()) == 1


class Crashing(MemoryStore):
    """Fails its nth write, before or after the write takes effect."""

    def __init__(self, values, prefix, countdown, lands):
        super().__init__(values, prefix)
        self.countdown, self.lands = countdown, lands

    async def _write(self, write):
        if next(self.countdown):
            return await write()
        if self.lands:
            await write()
        raise StoreError("crash")

    async def create(self, key, value):
        return await self._write(lambda: MemoryStore.create(self, key, value))

    async def delete(self, key):
        await self._write(lambda: MemoryStore.delete(self, key))

    def child(self, folder):
        return Crashing(self.values, f"{self._prefix}{folder}/", self.countdown, self.lands)


@pytest.mark.parametrize("lands", [False, True])
@pytest.mark.parametrize("restarts", [False, True])
async def test_a_crash_at_any_write_loses_and_repeats_nothing(lands, restarts):
    for writes in itertools.count():
        world = World(daily_micros=100_000_000)
        world.scheduler = world.started(
            Crashing(world.store.values, "", itertools.count(writes, -1), lands)
        )
        await world.send(10, runs([1, 2]))
        await world.send(HOUR + 10, runs([2, 3])[4:])
        try:
            await world.step(2 * HOUR + 60)
        except StoreError:
            world.scheduler = world.started() if restarts else world.scheduler
        else:
            assert writes > 15
            break
        windows = await world.step(2 * HOUR + 200)
        assert await world.replayed() == [[1, 2], [3]], writes
        assert sorted(await list_open(world.store)) == [window.run for window in windows]
        for window in windows:
            assert len((await RunView.open(world.store.child(window.run))).journal.records) == 1
        await world.step(2 * HOUR + 300)
        assert len(world.raw_keys()) == 4, writes


async def test_two_receivers_close_each_window_once():
    world = World(key=None)
    other = world.started()
    for hour in range(3):
        await world.send(hour * HOUR, runs([2 * hour, 2 * hour + 1]))
        world.now += HOUR + 60
        await asyncio.gather(world.scheduler.step(), other.step())
    assert await world.replayed() == [[0, 1], [2, 3], [4, 5]]
    assert len(await list_open(world.store)) == 3


async def test_the_daily_cap_covers_all_windows_and_restarts():
    world = World(daily_micros=10_000_000, retention_s=3 * DAY)

    async def budget_of_hour(hour):
        await world.send(hour * HOUR + 100, runs([2 * hour, 2 * hour + 1]))
        world.scheduler = world.started()
        window = (await world.step((hour + 1) * HOUR + 60))[-1]
        if window.run is None:
            return window.no_run
        return (await RunView.open(world.store.child(window.run))).history.controls.budget_micros

    assert [await budget_of_hour(hour) for hour in range(3)] == [6e6, 4e6, "over_budget"]
    # Runs that are still open may spend on the next day too. A sealed one frees what it left.
    assert await budget_of_hour(30) == "over_budget"
    first = await RunView.open(world.store.child(world.scheduler.windows[0].run))
    await first.append(Seal(Stop.CANCELLED, (), {}), int(world.now * 1e6))
    assert await budget_of_hour(31) == 6e6


async def test_a_busy_night_leaves_each_later_window_its_share_of_the_cap():
    world = World(daily_micros=23 * 6_000_000, case_micros=3_000_000)
    for hour in range(23):
        await world.send(hour * HOUR + 100, runs(range(5 * hour, 5 * hour + 5)))
        windows = await world.step((hour + 1) * HOUR + 60)
    assert [(w.cases, w.budget_micros, w.traffic_runs) for w in windows] == [(2, 6e6, 5)] * 23


async def test_a_full_window_is_a_sample_that_knows_its_share(monkeypatch):
    monkeypatch.setattr(assembly, "_MOST_LOADED_BYTES", 10_000)
    world = World(max_cases=10)
    await world.send(10, runs(range(200)), rate=0.5)
    (window,) = await world.step(HOUR + 60)
    plan = (await RunView.open(world.store.child(window.run))).plan
    assert window.cases == plan.groups == 10
    assert 160 < window.traffic_runs < 240
    assert plan.production.traffic_runs == pytest.approx(window.traffic_runs)


async def test_a_flood_is_thinned_without_cutting_or_repeating_a_trace(monkeypatch):
    monkeypatch.setattr(assembly, "_MOST_TRACES", 60)
    world, running = World(), range(190, 200)
    await world.send(10, runs(range(170)))
    await world.send(HOUR - 10, [*runs(range(170, 190)), *(run_spans(n)[0] for n in running)])
    (flooded,) = await world.step(HOUR + 60)
    await world.send(HOUR + 100, [each for n in running for each in run_spans(n)[1:]])
    await world.step(2 * HOUR + 60)
    await world.step(3 * HOUR + 60)
    first, second = await world.replayed()
    assert len(first) <= 60 and 140 < flooded.traffic_runs < 240
    assert second == list(running)
    assert not [key for key in world.raw_keys() if "/spans/" in key]


async def test_a_refused_window_says_why():
    def refuse(_suite):
        raise ConfigurationError("a tool is not routed")

    world = World(prepare=refuse)
    await world.send(10, runs([1]))
    (window,) = await world.step(HOUR + 60)
    assert (window.run, window.no_run, window.detail) == (None, "refused", "a tool is not routed")


async def test_inputs_expire_and_a_run_that_needs_them_is_cancelled():
    world = World()
    await world.send(10, runs([1]))
    (window,) = await world.step(HOUR + 60)
    await world.step(HOUR + DAY)
    assert await world.replayed() == [[1]]
    await world.step(HOUR + DAY + 1)
    assert world.raw_keys() == []
    assert (await RunView.open(world.store.child(window.run))).history.is_cancelled
    kept = b"".join(world.store.values.values())
    assert b"question" not in kept and trace_id(1).hex().encode() not in kept


async def test_inputs_and_spans_expire_with_no_receiver():
    world = World()
    for now, seconds in enumerate((5, 2 * DAY, DAY, DAY)):
        await set_latest(stream_in(world.store, "s"), RETENTION, seconds, now)
    await world.send(10, runs([1]))
    await world.step(HOUR + 60)
    await world.send(HOUR + 100, runs([2]))
    held = world.raw_keys()
    world.now = MIDNIGHT + DAY
    await expiry.expire_streams(world.store, world.sources)
    assert world.raw_keys() == held != []
    world.now += 2 * HOUR
    await expiry.expire_streams(world.store, world.sources)
    assert world.raw_keys() == []


async def test_spans_that_a_killed_receiver_was_writing_are_deleted(tmp_path):
    for name in (".staging-abandoned", ".staging-under-way"):
        (tmp_path / name).write_text("spans")
    os.utime(tmp_path / ".staging-abandoned", (0, 0))
    await expiry.expire_spans(DirectoryStore(tmp_path), 0)
    assert os.listdir(tmp_path) == [".staging-under-way"]
