"""Keeps gate records in a run. They are not evidence: each follows from a report and a policy."""

import json
from datetime import datetime
from typing import NamedTuple

from dfah_coordinator.evidence.reading import Reading
from dfah_coordinator.gates.judging import judge
from dfah_protocol.canonical import content_hash
from dfah_protocol.errors import ArtifactError, GateViolationError
from dfah_protocol.formats.base import as_stored, json_line
from dfah_protocol.formats.gate import StoredGateRecord
from dfah_protocol.records.gate import (
    GatePolicy,
    GateRecord,
    describe_failure,
    missed_limits,
    policy_hash,
)
from dfah_protocol.states import ReplayMode
from dfah_storage import keys
from dfah_storage.store import Store


class AppliedGate(NamedTuple):
    """A gate record, and its key in the run."""

    record: GateRecord
    key: str

    def location(self, run: str) -> str:
        return f"{run.rstrip('/')}/{self.key}"

    @property
    def blocks(self) -> bool:
        return self.record.mode is ReplayMode.BLOCKING and not self.record.result.passed

    def enforce(self, run: str) -> None:
        if self.blocks:
            result = self.record.result
            error = GateViolationError(f"{describe_failure(result)}; record: {self.location(run)}")
            # In a note, because programs take the end of the message for the record's path.
            error.add_note(missed_limits(result))
            raise error


def record_key(name: str) -> str:
    return f"{keys.GATES}/{name}.json"


async def make_record(
    policy: GatePolicy, reading: Reading, mode: ReplayMode, at: datetime
) -> GateRecord:
    report = reading.report
    return GateRecord(
        report_id=report.report_id,
        manifest_hash=report.manifest.hash,
        mode=mode,
        policy=policy,
        policy_sha256=policy_hash(policy),
        result=await judge(policy, reading),
        evaluated_at=at,
    )


async def own_record(reading: Reading) -> GateRecord | None:
    """The record of the policy that the run was given, if any."""
    controls = reading.controls
    if controls.policy is None:
        return None
    # Dated by the seal, so that every coordinator, and whoever waits for the run, gets the same.
    policy = GatePolicy.model_validate(controls.policy)
    return await make_record(policy, reading, controls.mode, reading.report.created_at)


def _timeless_hash(stored: bytes) -> str:
    try:
        return content_hash({**json.loads(stored), "evaluated_at": None})
    except (ValueError, TypeError, RecursionError):
        return "damaged"


async def read_records(run: Store, report_id: str = "") -> tuple[list[GateRecord], list[str]]:
    """The run's records, or one report's, the latest first; and the keys that hold no record."""
    found, damaged = await _read_gates(run, report_id)
    return [each.record for each in found], damaged


async def _read_gates(run: Store, report_id: str) -> tuple[list[AppliedGate], list[str]]:
    names = record_keys(await run.keys(keys.GATES), report_id)
    return decode_records(dict(zip(names, await run.get_each(names), strict=True)))


def record_keys(listed: list[str], report_id: str) -> list[str]:
    prefix = f"{keys.GATES}/{report_id}"
    return [key for key in listed if key.startswith(prefix) and key.endswith(".json")]


def decode_records(by_key: dict[str, bytes | None]) -> tuple[list[AppliedGate], list[str]]:
    """The records, the latest first, and the keys that hold none."""
    found, damaged = [], []
    for key, stored in by_key.items():
        try:
            found.append(AppliedGate(GateRecord.model_validate_json(stored or b""), key))
        except (ValueError, RecursionError):
            damaged.append(key)
    found.sort(key=lambda each: each.record.evaluated_at.timestamp(), reverse=True)
    return found, damaged


def _encoded(record: GateRecord) -> bytes:
    return json_line(as_stored(record, StoredGateRecord))


async def keep_record(run: Store, record: GateRecord) -> AppliedGate:
    """A report's first record has the report's name. No record is replaced, or stored twice."""
    encoded = _encoded(record)
    identity = _timeless_hash(encoded)
    for name in (record.report_id, f"{record.report_id}.{identity[:12]}"):
        key = record_key(name)
        if _timeless_hash(await run.get(key) or await run.create_checked(key, encoded)) == identity:
            return AppliedGate(record, key)
    raise ArtifactError(f"{key} in {run.url} was changed; remove it, and it is written again")


async def keep_as_latest(run: Store, record: GateRecord) -> AppliedGate:
    """As `keep_record`, but a verdict that another has followed is stored again, with its date."""
    found, _ = await _read_gates(run, record.report_id)
    identities = [_timeless_hash(_encoded(each.record)) for each in found]
    identity = _timeless_hash(_encoded(record))
    if identity not in identities:
        return await keep_record(run, record)
    if identities[0] == identity:
        return AppliedGate(record, found[0].key)
    key = record_key(f"{record.report_id}.{content_hash(record.evaluated_at.isoformat())[:12]}")
    await run.create_checked(key, _encoded(record))
    return AppliedGate(record, key)


async def apply_own_policy(run: Store, reading: Reading) -> AppliedGate | None:
    """Gate a sealed report by its run's policy, and keep the record. Safe to repeat."""
    record = await own_record(reading)
    return None if record is None else await keep_record(run, record)
