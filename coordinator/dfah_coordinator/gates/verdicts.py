"""Reads the verdicts that a run has been given, the latest first."""

from typing import NamedTuple

from dfah_coordinator.evidence.reading import Reading, seals_of
from dfah_coordinator.gates.judging import judge
from dfah_coordinator.gates.records import own_record, read_records
from dfah_protocol.records.gate import GateRecord
from dfah_storage.journal import Journal
from dfah_storage.store import Store


class Verdicts(NamedTuple):
    """Those of one report, those of the run's other reports, and keys that hold no record."""

    current: list[GateRecord]
    of_other_reports: list[GateRecord]
    damaged: list[str]
    # Of the policy that the run was given.
    own: GateRecord | None


async def verdicts_of(run: Store, reading: Reading) -> Verdicts:
    """This report's policies are evaluated afresh, since a stored result is not evidence."""
    records, damaged = await read_records(run)
    report_id, own = reading.report.report_id, await own_record(reading)
    # A policy may take a pass over the episodes, so each is evaluated once.
    results = {} if own is None else {own.policy_sha256: own.result}
    current = []
    for record in (each for each in records if each.report_id == report_id):
        if record.policy_sha256 not in results:
            results[record.policy_sha256] = await judge(record.policy, reading)
        fresh = {
            "result": results[record.policy_sha256],
            "manifest_hash": reading.report.manifest.hash,
        }
        current.append(record.model_copy(update=fresh))
    if own is not None and not any(each.evaluated_at == own.evaluated_at for each in current):
        current.append(own)
    others = [each for each in records if each.report_id != report_id]
    return Verdicts(current, await _of_this_run(run, others) if others else [], damaged, own)


async def _of_this_run(run: Store, records: list[GateRecord]) -> list[GateRecord]:
    """Without those of a deleted run of the same name, which may have landed late."""
    await (journal := Journal(run)).catch_up()
    if not journal.records:  # A run of dfah-bench.
        return records
    seals = seals_of(journal)
    return [each for each in records if each.report_id in seals]
