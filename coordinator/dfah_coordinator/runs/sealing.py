"""Seals a run: fixes which results count, and stores the report and its gate record."""

from dfah_coordinator.evidence import reports
from dfah_coordinator.evidence.reading import (
    Reading,
    SealedTally,
    history_of,
    regenerate,
    seal_root,
    tally_of,
    walk_of,
)
from dfah_coordinator.evidence.walk import list_packs
from dfah_coordinator.evidence.warnings import warnings_of
from dfah_coordinator.gates.records import apply_own_policy, record_key
from dfah_coordinator.runs.view import RunView
from dfah_protocol.formats.journal import Seal, Stop
from dfah_protocol.records.report import mark_verified
from dfah_storage import keys
from dfah_storage.store import Store


async def seal(view: RunView, stop: Stop, at_us: int) -> bool:
    """False if another entry got there first."""
    packs, _ = await list_packs(view.run, view.plan)
    head = view.journal.head
    await view.refresh_journal()
    if view.journal.head != head:
        return False
    # A history of its own, since the view's goes on changing.
    history = history_of(view.plan, view.journal.records)
    walk = walk_of(view.run, view.journal.opening.run_id, view.plan, history, packs, stop)
    tally = await tally_of(view.plan, walk)
    hashes = tuple(map(tuple, packs))
    root = reports.root_hash(head, at_us, stop, hashes)
    report = reports.build_report(view.stored, view.history, tally, stop, root, at_us)
    controls = view.history.controls
    failed = tally.failures.total() if tally.ineligible_groups else None
    reading = Reading(report, view.plan, controls, stop, tally, walk)
    measures, warnings = reports.sealed_measures(report), len(warnings_of(reading))
    costs = tally.unknown_costs, tally.known_cost_usd if tally.unknown_costs else None
    entry = Seal(stop, hashes, measures, failed, history.controls_entry, warnings, *costs)
    if not await view.append(entry, at_us):
        return False
    view.sealed_tally = SealedTally(root, tally)
    # After the seal, so that a coordinator that loses the race leaves no report behind.
    await _store(view.folder, reading)
    return True


async def _store(run: Store, reading: Reading) -> None:
    """The gate record goes first, so that a stored report implies it."""
    mark_verified(reading.report)  # It was computed from the sealed evidence just now.
    await apply_own_policy(run, reading)
    if (stored := reports.stored_report(reading.report)) is not None:
        await run.create_checked(keys.report(reading.report.report_id), stored)


async def unwritten_reports(view: RunView) -> list[int]:
    """Numbers of the seals whose coordinator has not written their files, or died first."""
    records, unwritten = view.journal.records, []
    for record in records:
        if not isinstance(record.entry, Seal):
            continue
        report_id = reports.report_id_of(seal_root(record, record.entry))
        if view.plan.groups <= reports.MOST_CASES_IN_A_STORED_REPORT:
            folder, last_file = keys.REPORTS, keys.report(report_id)
        elif history_of(view.plan, records[: record.number]).controls.policy is not None:
            folder, last_file = keys.GATES, record_key(report_id)
        else:
            continue
        if last_file not in await view.run.keys(folder):
            unwritten.append(record.number)
    return unwritten


async def write_missing_reports(view: RunView) -> None:
    for number in await unwritten_reports(view):
        reading = await regenerate(
            view.run, view.stored, view.journal, view.journal.records[number]
        )
        await _store(view.folder, reading)
