"""What must hold at the end of every story. The agent's own call log is the judge."""

import asyncio
from collections import Counter
from hashlib import sha256
from typing import NamedTuple

from dfah_coordinator.evidence.reading import read_run
from dfah_coordinator.gates.records import own_record
from dfah_coordinator.runs.status import RunState
from dfah_protocol.canonical import bytes_hash, canonical_json
from dfah_protocol.formats.claim import decode_claim
from dfah_protocol.formats.journal import Halt, Stop
from dfah_protocol.formats.pack import INTERRUPTED
from dfah_protocol.money import cost_micros
from dfah_storage import keys
from dfah_storage.claims import WITHDRAWN, owners_of
from dfah_storage.packs import read_packs
from simulation.faults import Truth


class Deletion(NamedTuple):
    name: str
    seed: int
    at: float
    is_replaced: bool


async def healthy_runs_finish(world, healthy, sick):
    """While one run's keys still fail. That run must then say what it waits for."""
    for name in healthy:
        await world.sealed(name, promise="promise 7: one run's trouble is not its own")
    if sick is not None:
        await ends_or_says_why(world, sick)


def stays_deleted(world, deletion, deletions):
    for call in world.calls:
        late_s = call.started - deletion.at - call.process.stopped_s
        assert call.seed != deletion.seed or late_s < 5, "promise 7: a deleted run went on spending"
    calls = [call.key for call in world.calls if call.seed == deletion.seed]
    assert len(set(calls)) == len(calls), "promise 1: an attempt of a deleted run ran twice"
    if deletion.name not in world.runs:
        left = [key for key in world.values if key.startswith(f"{deletion.name}/")]
        assert f"{deletion.name}/{keys.journal_entry(0)}" not in left, "a deleted run came back"
        # Only a process that ended too soon leaves a late write behind.
        if deletion.name in world.failed_deletions:
            left = [key for key in left if not _is_by_deletion(key, world.values[key])]
        ended = [each for each in world.processes if each.is_dead or each.task.done()]
        replaced = [each for each in deletions if each.name == deletion.name and each.is_replaced]
        assert not left or ended or replaced, f"a late write to a deleted run stayed: {left}"


def _is_by_deletion(key, stored):
    is_withdrawal = f"/{keys.CLAIMS}/" in key and decode_claim(stored).owner == WITHDRAWN
    return is_withdrawal or key.endswith(f"/{keys.DELETING}")


async def ends_or_says_why(world, name):
    # With no coordinator to leave a note, the status goes by wall clocks, which differ here.
    deadline = world.now() + 240
    while (status := await world.status(name)).state is RunState.RUNNING:
        assert world.now() < deadline, f"promise 7: {name} neither ends nor says why: {status}"
        await asyncio.sleep(20)


async def settle(world):
    """Let frozen workers wake and store what they hold, and have the runs count it."""
    workers = [each for each in world.processes if hasattr(each, "worker") and not each.is_dead]
    for _ in range(2):
        deadline = world.now() + 120
        while any(each.is_stopped or not each.worker.is_idle for each in workers):
            assert world.now() < deadline, "promise 7: a worker never comes to rest"
            await asyncio.sleep(0.5)
        for name in world.runs:
            reading = await world.sealed(name)
            if reading.stop is Stop.HALTED or (
                reading.late_results and reading.stop is not Stop.CANCELLED
            ):
                await world.resume(name)
                await world.sealed(name)


async def check(world, name, deletions, *, may_fail):
    # A deleted run's late entry keeps the run that has its name waiting, until it is taken back.
    deleted = {deletion.name for deletion in deletions}
    broken = [e for e in world.events if e["event"] == "run_broken" and e["run"] not in deleted]
    assert not broken, f"promise 2: a coordinator found the store inconsistent: {broken[0]}"
    groups, view = [], await world.view(name)
    reading = await read_run(view.run, [groups.append])
    calls = world.calls_of(name)
    _none_is_dispatched_twice(calls, reading)
    await _nothing_is_lost(world, view, calls, groups, reading)
    _the_budget_holds(view, calls, groups, reading)
    await _the_report_is_pure(world, name, reading)
    _in_flight_is_capped(view, calls)
    if reading.stop is Stop.SETTLED:
        await _the_verdict_follows_from_the_evidence(reading)
    if reading.stop is Stop.FINISHED and reading.controls.refill == 100 and not may_fail:
        assert reading.report.status == "complete", "refills left the report incomplete"
    return reading.stop


async def _the_verdict_follows_from_the_evidence(reading):
    result = (await own_record(reading)).result
    *others, early = result.checks
    assert early.observed in ("passed", "failed"), "a run stopped before its verdict was settled"
    assert early.passed == all(each.passed for each in others), "its figures say otherwise"


def _key_of(view, attempt):
    return bytes_hash(f"{view.journal.opening.run_id}/{attempt[0]}/{attempt[1]}".encode())


def _none_is_dispatched_twice(calls, reading):
    assert len({call.key for call in calls}) == len(calls), "promise 1: an attempt ran twice"
    most = max(Counter((call.case_id, call.replay) for call in calls).values(), default=0)
    assert most <= 1 + reading.controls.refill, "promise 1: more attempts than refills allow"


async def _nothing_is_lost(world, view, calls, groups, reading):
    """Only a worker's death loses anything. No fault of the store or the queue does."""
    run, plan = view.run, view.plan
    packs = await read_packs(run, view.journal.opening.run_id, await run.keys(keys.PACKS))
    stored = {outcome.attempt for outcomes in packs.values() for outcome in outcomes}
    stored_keys = {_key_of(view, attempt) for attempt in stored}
    assert stored_keys <= {call.key for call in calls}, "promise 2: a result that no call gave"
    for call in calls:
        assert call.key in stored_keys or call.process.is_dead, "promise 2: a result was lost"
    outcomes = [each for group in groups for each in group.replays + group.superseded if each]
    counted = {each.attempt for each in outcomes if each.error_kind != INTERRUPTED}
    assert len(stored - counted) == reading.late_results, "promise 2: a result is not counted"
    dead = {process.name for process in world.processes if process.is_dead}
    unplayed = sorted(view.history.interrupted - stored)
    owners = await owners_of(run, view.journal.opening.run_id, plan.block_episodes, unplayed)
    assert set(map(owners.get, unplayed)) <= dead, (
        "promise 2: a live worker claimed an attempt and never played it"
    )


def _the_budget_holds(view, calls, groups, reading):
    if (cap := reading.controls.budget_micros) is not None:
        paid = sum(call.cost_micros for call in calls)
        assert paid <= cap, "promise 3: more was paid than the cap"
        assert cost_micros(reading.report.total_cost_usd) <= cap, "promise 3: reported overspend"
        if not reading.late_results:
            assert paid <= cost_micros(reading.report.total_cost_usd), "promise 3: hidden spending"
    was_halted = any(isinstance(page.entry, Halt) for page in view.journal.records)
    if reading.stop is not Stop.CANCELLED and not was_halted:
        for group in groups:
            assert all(group.replays) or not any(group.replays), "promise 3: part of a group ran"


async def _the_report_is_pure(world, name, reading):
    wanted = tuple(f"{name}/{part}" for part in (keys.PLAN, *keys.EVIDENCE_FOLDERS))
    evidence = [item for item in world.values.items() if item[0].startswith(wanted)]
    world.random.shuffle(evidence)
    elsewhere = await read_run(Truth(dict(evidence)).child(name))
    stored = world.values[f"{name}/{keys.report(reading.report.report_id)}"]
    assert canonical_json(elsewhere.report) + b"\n" == stored, "promise 4: another report"


def _in_flight_is_capped(view, calls):
    if (limit := view.history.controls.max_in_flight) is None:
        return
    written_off = {_key_of(view, attempt) for attempt in view.history.interrupted}
    spans = [(call.started, call.ended) for call in calls if call.key not in written_off]
    for moment, _ in spans:
        assert sum(start <= moment < end for start, end in spans) <= limit, "too many in flight"


def fingerprint(world):
    calls = [(call.key, call.process.name, call.started) for call in world.calls]
    return sha256(repr((calls, sorted(world.values.items()))).encode()).hexdigest()
