"""Keeps gate records in a run. They are not evidence: each follows from a report and a policy."""

import json
from datetime import datetime
from typing import Any, NamedTuple

from dfah_coordinator.gates.evaluation import evaluate
from dfah_coordinator.measures.reading import Reading, read_run, seal_root
from dfah_coordinator.measures.reports import report_id_of
from dfah_protocol.canonical import canonical_json, content_hash
from dfah_protocol.errors import ArtifactError, GateViolationError
from dfah_protocol.records.gate import GatePolicy, GateRecord, describe_failure, policy_hash
from dfah_protocol.records.states import ReplayMode
from dfah_storage import keys
from dfah_storage.entries import Seal
from dfah_storage.journal import Page
from dfah_storage.store import Store


class Verdict(NamedTuple):
    """A gate record, and its key in the run."""

    record: GateRecord
    key: str

    def enforce(self, run: str) -> None:
        if self.record.mode is ReplayMode.BLOCKING and not self.record.result.passed:
            failure = describe_failure(self.record.result)
            raise GateViolationError(f"{failure}; record: {self.location(run)}")

    def location(self, run: str) -> str:
        return f"{run.rstrip('/')}/{self.key}"


def unpriced_episodes(reading: Reading) -> int:
    return 0


def make_record(policy: GatePolicy, reading: Reading, mode: ReplayMode, at: datetime) -> GateRecord:
    report = reading.report
    return GateRecord(
        report_id=report.report_id,
        manifest_hash=report.manifest.hash,
        mode=mode,
        policy=policy,
        policy_sha256=policy_hash(policy),
        result=evaluate(policy, report, unpriced_episodes=unpriced_episodes(reading)),
        evaluated_at=at,
    )


def encode_record(record: GateRecord) -> bytes:
    return canonical_json(record.model_dump()) + b"\n"


def _timeless_hash(stored: bytes) -> str | None:
    try:
        fields: dict[str, Any] = json.loads(stored)
        return content_hash({**fields, "evaluated_at": None})
    except (ValueError, TypeError, RecursionError):
        return None


async def keep_record(run: Store, record: GateRecord) -> Verdict:
    """A report's first record has the report's name. No record is replaced, or stored twice."""
    encoded = encode_record(record)
    identity = str(_timeless_hash(encoded))
    for name in (record.report_id, f"{record.report_id}.{identity[:12]}"):
        key = f"{keys.GATES}/{name}.json"
        if _timeless_hash(await run.create_checked(key, encoded)) == identity:
            return Verdict(record, key)
    raise ArtifactError(f"{key} in {run.url} was changed; remove it, and it is written again")


async def apply_own_policy(run: Store, reading: Reading) -> Verdict | None:
    """Gate a sealed report by the policy that its run was given, if any. Safe to repeat."""
    controls = reading.controls
    if controls.policy is None:
        return None
    policy = GatePolicy.model_validate(controls.policy)
    # Dated by the seal, so that the coordinator and whoever waits for the run write the same bytes.
    record = make_record(policy, reading, controls.mode, reading.report.created_at)
    return await keep_record(run, record)


async def gate_seal(run: Store, page: Page) -> Verdict | None:
    """Verify the report that this journal page sealed, and gate it by the run's policy."""
    if not isinstance(page.entry, Seal):
        return None
    report_id = report_id_of(seal_root(page, page.entry))
    return await apply_own_policy(run, await read_run(run, report_id=report_id))
