"""Reads a run and regenerates its report. For a sealed run, that is its verification."""

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from dfah_coordinator.evidence import reports
from dfah_coordinator.evidence.history import History
from dfah_coordinator.evidence.walk import (
    PacksByBlock,
    block_count,
    list_packs,
    pack_keys,
    walk_groups,
)
from dfah_coordinator.measures.groups import Group
from dfah_coordinator.measures.tally import Tally
from dfah_protocol.canonical import differing_fields
from dfah_protocol.errors import ArtifactError, DFAHError
from dfah_protocol.formats.journal import JournalRecord, Seal, Stop
from dfah_protocol.formats.plan import Attempt, Controls
from dfah_protocol.plan import Plan
from dfah_protocol.records.report import ReportRecord, mark_verified
from dfah_storage import keys
from dfah_storage.journal import Head, Journal
from dfah_storage.packs import read_packs
from dfah_storage.plans import HashedPlan, read_plan
from dfah_storage.store import Store

Observer = Callable[[Group], None]
# Shows every group of a run to the observers, in plan order.
Walk = Callable[[Sequence[Observer]], Awaitable[None]]


class NoRunError(DFAHError, FileNotFoundError):
    """There is no run at this location."""


@dataclass(frozen=True)
class Reading:
    """A report, with what was learned on the way. `stop` is None while the run is unfinished."""

    report: ReportRecord
    plan: Plan
    controls: Controls
    stop: Stop | None
    tally: Tally
    # Another pass over the very episodes that gave the report, even if the run has gone on.
    observe: Walk
    # Results that arrived after they were sealed as interrupted. A resume counts them.
    late_results: int = 0
    # Set if paths were cut down to the calls of some tools. See `evidence.filtered`.
    only_tools: tuple[str, ...] = ()
    unfiltered: "Reading | None" = None

    @property
    def whole(self) -> "Reading":
        """With every call, as it was sealed."""
        return self.unfiltered or self


class SealedTally(NamedTuple):
    """The sum of the packs that the seal with this root counts."""

    root_sha256: str
    tally: Tally


async def open_run(run: Store) -> tuple[HashedPlan, Journal]:
    """The plan and the journal, checked against each other."""
    journal = Journal(run)
    await journal.catch_up()
    stored = await read_plan(run)
    if stored is None and not journal.records:
        if await run.get(keys.BENCH_PLAN) is not None:
            raise NoRunError(
                f"{run.url} was written by dfah-bench, and is read-only here; "
                "use analyze, inspect, gate, verify or export on it"
            )
        raise NoRunError(f"there is no run at {run.url}; give the RUN that `run=` printed")
    if stored is None or not journal.records:
        missing = keys.PLAN if stored is None else keys.journal_entry(0)
        raise ArtifactError(f"{missing} is missing from {run.url}")
    if stored.sha256 != journal.opening.plan_sha256:
        raise ArtifactError(f"{keys.PLAN} was changed: the run was opened with another plan")
    return stored, journal


def history_of(plan: Plan, records: Sequence[JournalRecord]) -> History:
    history = History(plan)
    for record in records:
        history.apply(record.entry)
    return history


def seal_root(record: JournalRecord, seal: Seal) -> str:
    return reports.root_hash(
        Head(record.number, record.previous), record.at_us, seal.stop, seal.packs
    )


def seals_of(journal: Journal) -> dict[str, JournalRecord]:
    """By the id of the report that each gives."""
    return {
        reports.report_id_of(seal_root(record, record.entry)): record
        for record in journal.records
        if isinstance(record.entry, Seal)
    }


def walk_of(
    run: Store, run_id: str, plan: Plan, history: History, packs: PacksByBlock, stop: Stop | None
) -> Walk:
    async def walk(observers: Sequence[Observer]) -> None:
        # The cases that an early stop spared are not missing, so they are no groups of the run.
        left = history.released_groups if stop is Stop.SETTLED else plan.groups
        blocks = range(-(-left * plan.design.replays // plan.block_episodes))
        async for groups in walk_groups(run, run_id, plan, history, packs, blocks):
            del groups[left:]
            left -= len(groups)
            for observe in observers:
                for group in groups:
                    observe(group)

    return walk


async def tally_of(plan: Plan, walk: Walk, observers: Sequence[Observer] = ()) -> Tally:
    tally = Tally(plan.price)
    await walk([tally.add, *observers])
    return tally


async def regenerate(
    run: Store,
    stored: HashedPlan,
    journal: Journal,
    record: JournalRecord,
    observers: Sequence[Observer] = (),
    known: SealedTally | None = None,
) -> Reading:
    """The report of one seal, checked against the measures in that seal."""
    seal, plan, key = record.entry, stored.plan, keys.journal_entry(record.number)
    if not isinstance(seal, Seal) or len(seal.packs) != block_count(plan):
        raise ArtifactError(f"{key} is not a seal of this plan")
    history = history_of(plan, journal.records[: record.number])
    walk = walk_of(run, journal.opening.run_id, plan, history, seal.packs, seal.stop)
    root = seal_root(record, seal)
    if known and known.root_sha256 == root and not observers:
        tally = known.tally
    else:
        tally = await tally_of(plan, walk, observers)
    report = reports.build_report(stored, history, tally, seal.stop, root, record.at_us)
    if differing := differing_fields(seal.measures, reports.sealed_measures(report)):
        raise ArtifactError(f"the stored episodes do not give the {differing[0]} that {key} sealed")
    return Reading(report, plan, history.controls, seal.stop, tally, walk)


async def read_run(
    run: Store,
    observers: Sequence[Observer] = (),
    *,
    report_id: str | None = None,
    known: SealedTally | None = None,
) -> Reading:
    """Regenerate the latest report, or the sealed one with this id.

    Observers see every group in plan order. ArtifactError names the first piece of a sealed run's
    evidence that was changed, added or removed. A process that has just read and checked the packs
    to seal them gives their tally as `known`, and is spared reading them again.
    """
    # Listed before the journal is read, so that a live run's newer pieces do not look added.
    entries, report_files = await run.keys(keys.JOURNAL), await run.keys(keys.REPORTS)
    stored, journal = await open_run(run)
    packs, strays = await list_packs(run, stored.plan)
    await journal.catch_up()
    seals = seals_of(journal)
    _refuse_additions(journal, entries, strays, report_files, seals)
    last = journal.records[-1]
    if report_id is not None and report_id not in seals:
        raise ArtifactError(f"{run.url} has sealed no report {report_id}")
    chosen = last if report_id is None else seals[report_id]
    if not isinstance(chosen.entry, Seal):
        return await _read_unfinished(run, stored, journal, packs, observers)
    reading = await regenerate(run, stored, journal, chosen, observers, known)
    await _check_report_file(run, reading.report)
    if stored.plan.groups <= reports.MOST_CASES_IN_A_STORED_REPORT:
        for other in (record for record in seals.values() if record is not chosen):
            await _check_report_file(run, (await regenerate(run, stored, journal, other)).report)
    elif report_files:
        raise ArtifactError(f"{report_files[0]} was added: a run this large stores no report")
    late = await count_late_results(run, stored.plan, journal, packs)
    mark_verified(reading.report)
    return replace(reading, late_results=late)


def _refuse_additions(
    journal: Journal,
    entries: list[str],
    stray_packs: list[str],
    report_files: list[str],
    seals: dict[str, JournalRecord],
) -> None:
    known = {keys.journal_entry(record.number) for record in journal.records}
    next_entry = keys.journal_entry(journal.head.number)
    for key in entries:
        if key not in known:
            raise ArtifactError(f"{key} was added, or {next_entry} is missing")
    for key in stray_packs:
        raise ArtifactError(f"{key} was added: it is no pack of this plan")
    for key in sorted(set(report_files) - set(map(keys.report, seals))):
        raise ArtifactError(
            f"{key} was added, or its seal {next_entry} is missing; "
            "if it is not this run's, move it away"
        )


async def _read_unfinished(
    run: Store,
    stored: HashedPlan,
    journal: Journal,
    packs: PacksByBlock,
    observers: Sequence[Observer],
) -> Reading:
    history, at_us = history_of(stored.plan, journal.records), journal.records[-1].at_us
    walk = walk_of(run, journal.opening.run_id, stored.plan, history, packs, None)
    tally = await tally_of(stored.plan, walk, observers)
    root = reports.root_hash(journal.head, at_us, None, packs)
    report = reports.build_report(stored, history, tally, None, root, at_us)
    return Reading(report, stored.plan, history.controls, None, tally, walk)


async def _check_report_file(run: Store, report: ReportRecord) -> None:
    key, expected = keys.report(report.report_id), reports.stored_report(report)
    found = await run.get(key)
    if found is None and expected is not None:
        raise ArtifactError(f"{key} is missing; resuming the run writes it again")
    if found != expected:
        raise ArtifactError(f"{key} was changed: it is not the report that the evidence gives")


async def count_late_results(run: Store, plan: Plan, journal: Journal, packs: PacksByBlock) -> int:
    """A pack outside the seal is genuine only if it fills in attempts sealed as interrupted."""
    seal = journal.records[-1].entry
    if not isinstance(seal, Seal):
        return 0
    late: set[Attempt] = set()
    run_id, interrupted = journal.opening.run_id, history_of(plan, journal.records).interrupted
    for block, (listed, sealed) in enumerate(zip(packs, seal.packs, strict=True)):
        if not (unsealed := pack_keys(block, sorted(set(listed) - set(sealed)))):
            continue
        counted = (await read_packs(run, run_id, pack_keys(block, sealed))).values()
        unanswered = {each for each in interrupted if each.episode // plan.block_episodes == block}
        unanswered -= {outcome.attempt for outcomes in counted for outcome in outcomes}
        for key, outcomes in (await read_packs(run, run_id, unsealed)).items():
            attempts = {outcome.attempt for outcome in outcomes}
            if not attempts or not attempts <= unanswered - late:
                raise ArtifactError(f"{key} was added after the run was sealed")
            late |= attempts
    return len(late)


async def read_group(
    run: Store,
    case_id: str,
    *,
    report_id: str | None = None,
    opened: tuple[HashedPlan, Journal] | None = None,
) -> Group:
    """One case of a run, which may be `opened` already. It checks only the packs of that case."""
    stored, journal = opened or await open_run(run)
    plan, records = stored.plan, journal.records
    if case_id not in plan.case_ids:
        raise ArtifactError(f"the run has no case {case_id!r}; its first is {min(plan.case_ids)!r}")
    if report_id and (sealed := seals_of(journal).get(report_id)) is not None:
        records = journal.records[: sealed.number + 1]
    last = records[-1].entry
    if isinstance(last, Seal):
        packs: PacksByBlock = last.packs
    else:
        packs, _ = await list_packs(run, plan)
        await journal.catch_up()
    block, episode = divmod(plan.case_ids.index(case_id) * plan.design.replays, plan.block_episodes)
    walk = walk_groups(run, journal.opening.run_id, plan, history_of(plan, records), packs, [block])
    return [groups async for groups in walk][0][episode // plan.design.replays]
