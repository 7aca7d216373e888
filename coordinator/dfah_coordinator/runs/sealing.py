"""Seals a run: fixes which results count, and stores the report."""

from dfah_coordinator.measures import reports
from dfah_coordinator.measures.evidence import list_packs
from dfah_coordinator.measures.reading import pack_hashes, regenerate, seal_root, tally_packs
from dfah_coordinator.runs.view import RunView
from dfah_protocol.records.report import ReportRecord
from dfah_storage import keys
from dfah_storage.entries import Seal, Stop
from dfah_storage.store import Store


async def seal(view: RunView, stop: Stop, at_us: int) -> bool:
    """False if another entry got there first."""
    packs, _ = await list_packs(view.run, view.plan)
    head = view.journal.head
    await view.refresh_journal()
    if view.journal.head != head:
        return False
    tally = await tally_packs(view.run, view.journal.opening.run_id, view.plan, view.history, packs)
    hashes = pack_hashes(packs)
    root = reports.root_hash(head, at_us, stop, hashes)
    report = reports.build_report(view.stored, view.history, tally, stop, root, at_us)
    if not await view.append(Seal(stop, hashes, reports.sealed_measures(report)), at_us):
        return False
    # After the seal, so that a coordinator that loses the race leaves no report behind.
    await _store(view.run, report)
    return True


async def _store(run: Store, report: ReportRecord) -> None:
    if (stored := reports.stored_report(report)) is not None:
        await run.create_checked(keys.report(report.report_id), stored)


async def unwritten_reports(view: RunView) -> list[int]:
    """Numbers of the seals whose coordinator has not written the report, or died first."""
    if view.plan.groups > reports.MOST_CASES_IN_A_STORED_REPORT:
        return []
    written = await view.run.keys(keys.REPORTS)
    return [
        page.number
        for page in view.journal.pages
        if isinstance(page.entry, Seal)
        and keys.report(reports.report_id_of(seal_root(page, page.entry))) not in written
    ]


async def write_missing_reports(view: RunView) -> None:
    for number in await unwritten_reports(view):
        reading = await regenerate(view.run, view.stored, view.journal, view.journal.pages[number])
        await _store(view.run, reading.report)
