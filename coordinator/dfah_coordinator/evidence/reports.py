"""Makes the report of a run: a pure function of its plan, its journal and its packs."""

from typing import Any
from uuid import UUID

from dfah_coordinator.evidence.history import History
from dfah_coordinator.evidence.walk import PacksByBlock
from dfah_coordinator.measures.tally import Tally
from dfah_protocol.canonical import content_hash, to_plain
from dfah_protocol.formats.base import as_stored, json_line, plain_fields
from dfah_protocol.formats.journal import Stop
from dfah_protocol.formats.report import SealedMeasures, StoredReport
from dfah_protocol.money import cost_micros
from dfah_protocol.records.report import STOPPED_EARLY, ReportRecord
from dfah_protocol.states import ReportStatus
from dfah_protocol.waiting import moment
from dfah_storage.journal import Head
from dfah_storage.plans import HashedPlan

# A larger run keeps only the measures in its seal: its report would outweigh its episodes.
MOST_CASES_IN_A_STORED_REPORT = 2000
# These are part of stored reports, so a change of wording needs a new format.
_PARTIAL_REASONS = {
    None: "the run is unfinished",
    Stop.FINISHED: "one or more replay groups are ineligible",
    Stop.BUDGET: "budget ceiling reached",
    Stop.OVERRUN: "an episode cost more than its reservation",
    Stop.HALTED: "the run was halted",
    Stop.CANCELLED: "the run was cancelled",
    Stop.SETTLED: STOPPED_EARLY,
}


def root_hash(head: Head, at_us: int, stop: Stop | None, packs: PacksByBlock) -> str:
    """Commits to the packs, and through the journal's chain to the plan and every entry."""
    return content_hash({"journal": head.previous, "at_us": at_us, "stop": stop, "packs": packs})


def report_id_of(root_sha256: str) -> str:
    return str(UUID(hex=root_sha256[:32], version=4))


def build_report(
    stored: HashedPlan, history: History, tally: Tally, stop: Stop | None, root: str, at_us: int
) -> ReportRecord:
    plan, controls = stored.plan, history.controls
    measured = tally.report_fields()
    is_complete = stop not in (None, Stop.SETTLED) and tally.ineligible_groups == 0
    cap = controls.budget_micros
    partial_reason = _PARTIAL_REASONS[stop]
    if stop is Stop.HALTED:
        partial_reason += f": {history.halt_reason}"
    return ReportRecord(
        **measured,
        report_id=report_id_of(root),
        suite_id=plan.manifest.suite_id,
        suite_version=plan.manifest.suite_version,
        manifest=plan.manifest,
        status=ReportStatus.COMPLETE if is_complete else ReportStatus.PARTIAL,
        partial_reason=None if is_complete else partial_reason,
        replays_requested=plan.design.replays,
        schedule_seed=plan.design.seed,
        sample_rate=plan.design.sample_rate,
        suite_cases_total=plan.suite_cases_total,
        cases_selected=plan.groups,
        mode=controls.mode,
        episodes_planned=plan.episodes,
        budget_exceeded=cap is not None and cost_micros(measured["total_cost_usd"]) > cap,
        episode_artifact_root_sha256=root,
        run_plan_sha256=stored.sha256,
        created_at=moment(at_us),
    )


def sealed_measures(report: ReportRecord) -> dict[str, Any]:
    return dict(to_plain(plain_fields(as_stored(report, SealedMeasures))))


def stored_report(report: ReportRecord) -> bytes | None:
    """The bytes of the report's file in the run, if it gets one."""
    if report.cases_selected > MOST_CASES_IN_A_STORED_REPORT:
        return None
    return json_line(as_stored(report, StoredReport))
