"""Judges a fleet's run by the scripted agent's call log, whatever happened to the fleet."""

import asyncio
from collections import Counter
from decimal import Decimal
from typing import NamedTuple

from dfah_coordinator.evidence.reading import read_run
from dfah_coordinator.runs.sealing import unwritten_reports
from dfah_coordinator.runs.view import RunView
from dfah_storage import keys
from dfah_storage.locations import open_store
from support.processes import eventually

COST_USD = Decimal("0.01")


class Verdict(NamedTuple):
    status: str
    calls: int
    interrupted: int
    late_results: int


def money_flags(episodes):
    """A cap that pays for this many calls."""
    return ["--budget-usd", episodes * COST_USD, "--max-episode-cost-usd", COST_USD]


def stored_packs(run):
    return set(asyncio.run(open_store(run).keys(keys.PACKS)))


def sealed_view(run, timeout=90):
    async def look():
        view = await RunView.open(open_store(run))
        if view.history.seal is not None and not await unwritten_reports(view):
            return view
        return await asyncio.sleep(0.2)

    return eventually(lambda: asyncio.run(look()), "the seal", timeout)


def judge(run, calls, committed=frozenset()):
    """Wait for the seal and check the promises. `committed` are packs from before a fault."""
    view = sealed_view(run)
    reading = asyncio.run(read_run(view.run))
    report, history, log = reading.report, view.history, calls()

    assert len({call.idempotency_key for call in log}) == len(log), "an attempt ran twice"
    replays = view.plan.design.replays
    written_off = Counter(attempt.episode for attempt in history.interrupted)
    for (case_id, replay), count in Counter(call[:2] for call in log).items():
        episode = view.plan.case_ids.index(case_id) * replays + replay
        assert count <= 1 + written_off[episode], f"{case_id} ran again, though nothing was lost"
    sealed = enumerate(history.seal.packs)
    assert committed <= {keys.pack(block, each) for block, hashes in sealed for each in hashes}
    paid = len(log) * COST_USD
    assert paid <= round(Decimal(report.total_cost_usd), 6), "a call was never charged"
    assert round(report.total_cost_usd * 1e6) <= history.controls.budget_micros
    assert report.artifacts_verified
    return Verdict(report.status, len(log), len(history.interrupted), reading.late_results)
