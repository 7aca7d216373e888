"""One bad trace, window or clock affects no more than itself, and a stall is told."""

import asyncio
import random

import pytest
from click.testing import CliRunner

from dfah._shadow.metrics import ShadowCollector
from dfah.cli import cli
from dfah_coordinator.shadow import examining
from dfah_coordinator.shadow.clock import SteadyClock
from dfah_coordinator.shadow.intake import Intake
from dfah_coordinator.shadow.latest import LONGEST_WAIT, read_latest, set_latest
from dfah_coordinator.shadow.monitor import StreamMonitor
from dfah_coordinator.shadow.receiver import Receiver
from dfah_coordinator.shadow.stalls import read_stall
from dfah_coordinator.shadow.windows import read_windows, run_name, stream_in
from dfah_storage.directory import DirectoryStore
from dfah_storage.open_runs import list_open
from support.streams import DAY, HOUR, MIDNIGHT, SETTINGS, World
from support.traffic import run_spans, runs, trace_id


@pytest.mark.parametrize(
    "value",
    [2 * 10**19, -(10**400), 1e308, float("inf"), "\ud800", {"\ud800": 1}, "\0"],
    ids=range(7),
)
async def test_an_odd_value_affects_only_its_trace(value):
    world = World()
    await world.send(10, [*runs([1, 2]), *run_spans(3, calls=[("lookup", {"id": value}, [value])])])

    (window,) = await world.step(HOUR + 60)

    assert window.run and window.cases >= 2
    assert window.cases + sum(window.skipped.values()) == 3


async def test_a_trace_at_which_the_reader_fails_is_counted_and_not_quoted(monkeypatch, capsys):
    def examine(spans, rules, real=examining.examine):
        if spans[0].trace_id == trace_id(2).hex():
            raise KeyError(spans[0].name)
        return real(spans, rules)

    monkeypatch.setattr(examining, "examine", examine)
    world = World()
    await world.send(10, runs([1, 2, 3]))

    (window,) = await world.step(HOUR + 60)

    assert (await world.replayed(), window.skipped) == ([[1, 3]], {"damaged": 1})
    assert "chat m" not in capsys.readouterr().err


async def test_a_window_that_cannot_be_prepared_holds_up_no_other():
    def prepare(suite):
        return SETTINGS.prepare(suite) if len(suite.cases) == 1 else 1 / 0

    world = World(prepare=prepare)
    await world.send(10, runs([1, 2]))
    await world.send(HOUR + 10, runs([3]))

    first, _ = await world.step(2 * HOUR + 60)

    assert await world.replayed() == [[], [3]] and "ZeroDivisionError" in first.detail


@pytest.mark.parametrize("seed", range(6))
async def test_after_a_clock_jump_windows_close_on_time_and_each_trace_is_replayed_once(seed):
    chance = random.Random(seed)
    world = World(window_s=60, settle_s=5, retention_s=9 * DAY)
    jump, at = [2 * HOUR, -2 * HOUR, 2 * DAY][seed % 3], chance.randrange(1, 4)
    for minute in range(7):
        await world.send(60 * minute + 10, runs([minute]))
        if minute == at:
            await world.send(60 * minute + 20 + jump, runs([50]))
            await world.step(60 * minute + 70 + jump)
            await world.send(60 * minute + 71 + jump, runs([51]))
            world.scheduler = world.started() if seed < 3 else world.scheduler
        windows = await world.step(60 * minute + 66)

    replayed = await world.replayed()
    assert sorted(n for each in replayed for n in each) == [*range(7), 50, 51]
    assert replayed[-1] == [6] and len({window.run for window in windows}) == len(windows)


def test_the_clock_follows_drift_at_once_and_a_jump_only_if_it_lasts():
    ticks, offset = 0, 1000
    clock = SteadyClock(lambda: ticks + offset, lambda: ticks)
    believed = []
    for ticks, offset in [(1, 1002), (2, DAY), (12, DAY), (13, 1002), (400, DAY), (701, DAY)]:  # noqa: B007
        believed.append(clock() - ticks)

    assert believed == [1002] * 5 + [DAY]


async def test_a_duration_set_by_a_wrong_clock_can_be_changed():
    store = World().store
    await set_latest(store, LONGEST_WAIT, 1.0, MIDNIGHT + DAY)
    await set_latest(store, LONGEST_WAIT, 2.0, MIDNIGHT)

    assert await read_latest(store, LONGEST_WAIT, float) == 2.0


async def test_a_blocked_window_is_set_aside_and_told_of_until_it_is_mended(tmp_path, capsys):
    world = World()
    world.store = DirectoryStore(tmp_path / "store")
    stream = stream_in(world.store, "s")
    intake = Intake(stream, 1.0, None)
    monitor = StreamMonitor(world.store, world.started(), intake, HOUR)
    collector = ShadowCollector("s", intake, Receiver(intake, None), monitor)
    blocked = run_name("s", MIDNIGHT)
    await world.store.create(blocked, b"")
    await world.send(10, runs([1]))
    await world.send(HOUR + 10, runs([2]))
    world.now = MIDNIGHT + 2 * HOUR + 60

    async def told():
        await monitor.step()
        words = ["shadow", "report", "--store", world.store.url, "--report", str(tmp_path / "page")]
        report = await asyncio.to_thread(CliRunner().invoke, cli, words)
        (family,) = (each for each in collector.collect() if each.name == "dfah_shadow_stalled")
        is_on_page = "The stream is stalled" in (tmp_path / "page").read_text()
        return report.stdout, is_on_page, [each.labels["reason"] for each in family.samples]

    report, *elsewhere = await told()
    assert list(await list_open(world.store)) == [run_name("s", MIDNIGHT + HOUR)]
    assert "stalled (store)" in report and f"the run {blocked} is not submitted" in report
    assert elsewhere == [True, ["store"]] and "windows_delayed" in capsys.readouterr().err
    await world.store.delete(blocked)
    report, *elsewhere = await told()
    assert "stalled" not in report and elsewhere == [False, []]
    assert len(await list_open(world.store)) == len(await read_windows(stream)) == 2


async def test_a_damaged_run_counts_as_its_whole_budget_and_later_windows_close():
    world = World(daily_micros=6_000_000)
    await world.send(10, runs([1]))
    (first,) = await world.step(HOUR + 60)
    world.store.values[f"{first.run}/plan.json"] = b"damaged"
    await world.send(HOUR + 70, runs([2, 3]))

    _, second = await world.step(2 * HOUR + 60)

    assert (first.budget_micros, second.budget_micros) == (3_000_000, 3_000_000)


async def test_spans_that_no_receiver_takes_up_are_a_stall():
    world = World()
    stream = stream_in(world.store, "s")
    await set_latest(stream, LONGEST_WAIT, SETTINGS.longest_wait_s, MIDNIGHT)
    await world.send(10, runs([1]))

    assert await read_stall(stream, MIDNIGHT + 2 * HOUR) is None
    assert (await read_stall(stream, MIDNIGHT + 3 * HOUR)).reason == "no_receiver"
    await world.step(3 * HOUR)
    assert await read_stall(stream, MIDNIGHT + DAY) is None
