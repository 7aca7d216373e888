"""All that is told about a run at its end. It travels over HTTP, so it needs no store."""

from msgspec import Struct

from dfah._pages.sections import extra_sections
from dfah.report._record import Report, public_report
from dfah_coordinator.evidence.reading import SealedTally, read_run
from dfah_coordinator.evidence.warnings import warnings_of
from dfah_coordinator.gates.records import AppliedGate, apply_own_policy
from dfah_protocol.formats.journal import Stop
from dfah_protocol.records.gate import GateRecord
from dfah_storage.store import Store


class OwnGate(Struct, frozen=True):
    """The verdict of the policy that the run was given, and its key in the run's folder."""

    record: GateRecord
    key: str


class Refill(Struct, frozen=True):
    """Resuming with this `refill` plays the groups that were lost to infrastructure again."""

    lost_groups: int
    refill: int


class RunResult(Struct, frozen=True):
    """A report that was regenerated from the evidence. An unfinished run has no stop or gate."""

    report: Report
    stop: Stop | None
    warnings: tuple[str, ...]
    gate: OwnGate | None
    # A line for each part of the report that only some runs have, such as scores.
    notes: tuple[str, ...]
    refill: Refill | None

    @property
    def verdict(self) -> AppliedGate | None:
        return None if self.gate is None else AppliedGate(self.gate.record, self.gate.key)


async def read_result(run: Store, known: SealedTally | None = None) -> RunResult:
    reading = await read_run(run, known=known)
    applied = None if reading.stop is None else await apply_own_policy(run, reading)
    lost = reading.tally.refillable_groups
    return RunResult(
        report=public_report(reading, run.url),
        stop=reading.stop,
        warnings=tuple(warnings_of(reading)),
        gate=None if applied is None else OwnGate(*applied),
        notes=tuple(section.line for section in await extra_sections(reading)),
        refill=Refill(lost, reading.controls.refill + 1) if lost else None,
    )
