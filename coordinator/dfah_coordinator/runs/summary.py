"""How a sealed run turned out, taken from its seal and its gate records. No pack is read."""

import asyncio
from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from dfah_coordinator.evidence.reading import seal_root
from dfah_coordinator.evidence.reports import report_id_of
from dfah_coordinator.gates.records import read_records
from dfah_coordinator.runs.view import RunView
from dfah_protocol.formats.journal import Seal, Stop
from dfah_protocol.log import log
from dfah_protocol.records.gate import GateRecord, missed_limits
from dfah_protocol.states import ReplayMode

# Long enough for an alert to fire and be seen.
_KEPT_S = 3600.0


class Summary(Struct, frozen=True):
    stop: Stop
    planned_cases: int
    eligible_cases: int
    dar: float | None
    tar_seq: float | None
    # Of the latest gate, if there was one.
    verdict: Literal["passed", "failed", "damaged"] | None = None
    gate_mode: ReplayMode | None = None
    missed_limits: str | None = None
    # How many the report and the latest gate have. Release 0.2.0 did not count them.
    warnings: int | None = None

    @property
    def is_unusable(self) -> bool:
        return not self.eligible_cases and self.stop is not Stop.CANCELLED


async def summarize(view: RunView) -> Summary | None:
    """None if the run is not sealed."""
    last = view.journal.records[-1]
    if not isinstance(seal := last.entry, Seal):
        return None
    records, damaged = await read_records(view.run, report_id_of(seal_root(last, seal)))
    return summary_of(seal, view.plan.groups, records, damaged)


def summary_of(seal: Seal, cases: int, records: list[GateRecord], damaged: list[str]) -> Summary:
    """`records` are those of the seal's report, the latest first. Nothing is verified."""
    measures = seal.measures
    summary = Summary(
        stop=seal.stop,
        planned_cases=cases,
        eligible_cases=measures["observed_groups"],
        dar=measures["dar"],
        tar_seq=measures["tar"] and measures["tar"]["seq"],
        warnings=seal.warnings,
    )
    # A record that cannot be read may be the latest, so no other stands in for it.
    if damaged or not records:
        return replace(summary, verdict="damaged" if damaged else None)
    gate = records[0]
    if of_gate := len(gate.result.warnings):
        summary = replace(summary, warnings=(seal.warnings or 0) + of_gate)
    if gate.result.passed:
        return replace(summary, verdict="passed", gate_mode=gate.mode)
    missed = missed_limits(gate.result)
    return replace(summary, verdict="failed", gate_mode=gate.mode, missed_limits=missed)


class Endings:
    """The runs that a coordinator saw sealed lately."""

    def __init__(self) -> None:
        self._by_name: dict[str, tuple[float, Summary]] = {}

    def add(self, name: str, summary: Summary | None, *, is_logged: bool) -> None:
        if summary is None:
            return
        self.recent()
        self._by_name[name] = (asyncio.get_running_loop().time(), summary)
        if is_logged and summary.is_unusable:
            log.error("run_unusable", run=name, stop=summary.stop, cause="no case is eligible")
        if is_logged and summary.verdict == "failed":
            log.error("gate_failed", run=name, mode=summary.gate_mode, cause=summary.missed_limits)

    def forget(self, name: str) -> None:
        self._by_name.pop(name, None)

    def recent(self) -> dict[str, Summary]:
        oldest = asyncio.get_running_loop().time() - _KEPT_S
        self._by_name = {name: each for name, each in self._by_name.items() if each[0] > oldest}
        return {name: summary for name, (_, summary) in self._by_name.items()}
