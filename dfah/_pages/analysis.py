"""Everything that renderings say about one run, gathered in one pass over its evidence."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property, partial
from heapq import nsmallest
from typing import Any

from msgspec.structs import asdict

from dfah._loops import run_blocking
from dfah._pages.answer_values import AnswerValues, read_answer_values
from dfah._pages.sections import ExtraSection, extra_sections
from dfah_coordinator.evidence.filtered import read_filtered, require_calls
from dfah_coordinator.evidence.locations import Location, locate
from dfah_coordinator.evidence.reading import Observer, Reading
from dfah_coordinator.evidence.warnings import warnings_of
from dfah_coordinator.gates.verdicts import verdicts_of
from dfah_coordinator.measures.alignment import Alignment, align
from dfah_coordinator.measures.estimates import (
    PairwiseTally,
    TaskEstimate,
    run_intervals,
    task_estimates,
)
from dfah_coordinator.measures.groups import Group
from dfah_coordinator.measures.intervals import Interval
from dfah_coordinator.measures.review import Finding, ReviewQueue, count_findings, review_rank
from dfah_coordinator.measures.tool_calls import FailedCalls
from dfah_coordinator.measures.tool_variation import ToolVariations
from dfah_coordinator.measures.usage import Spread, UsageTally
from dfah_protocol.errors import DFAHError
from dfah_protocol.paths import identifying
from dfah_protocol.plan import Plan
from dfah_protocol.records.gate import GateRecord
from dfah_protocol.records.report import CaseReport, ReportRecord
from dfah_storage.locations import open_store

MOST_QUEUED = 1000
_MOST_TASKS = 20


class PageDetails:
    """What only a page, Markdown or JSON shows."""

    def __init__(self) -> None:
        self.queue = ReviewQueue(MOST_QUEUED)
        self.variations, self.usage = ToolVariations(), UsageTally()
        self.values: AnswerValues = {}

    @cached_property
    def spreads(self) -> dict[str, Spread | None]:
        return self.usage.spreads()


def aligned(group: Group, plan: Plan | None, *, most_lanes: int, most_steps: int) -> Alignment:
    counted = partial(identifying, ignored=plan.design.ignore_arguments if plan else ())
    return align(group, most_lanes=most_lanes, most_steps=most_steps, identifying=counted)


@dataclass
class Analysis:
    """Without `details`, only what the report's own fields give is known."""

    report: ReportRecord
    warnings: list[str] = field(default_factory=list)
    reading: Reading | None = None
    pairwise: PairwiseTally = field(default_factory=PairwiseTally)
    details: PageDetails | None = None
    # The latest first: on this report, and on those that the run sealed at other times.
    gates: list[GateRecord] = field(default_factory=list)
    other_gates: list[GateRecord] = field(default_factory=list)
    own_gate: GateRecord | None = None
    sections: list[ExtraSection] = field(default_factory=list)

    @property
    def gate(self) -> GateRecord | None:
        return self.gates[0] if self.gates else None

    @property
    def every_gate(self) -> list[GateRecord]:
        records = self.gates + self.other_gates
        return sorted(records, key=lambda each: each.evaluated_at.timestamp(), reverse=True)

    @property
    def failed_tool_calls(self) -> list[FailedCalls] | None:
        return None if self.reading is None else self.reading.whole.tally.tool_calls.failing()

    @cached_property
    def intervals(self) -> dict[str, Interval | None]:
        return run_intervals(self.report) | self.pairwise.intervals()

    @cached_property
    def findings(self) -> dict[Finding, int]:
        return count_findings(self.report.case_reports)

    @cached_property
    def lowest_tasks(self) -> tuple[list[TaskEstimate], int]:
        """And how many tasks there are."""
        return task_estimates(self.report, _MOST_TASKS)

    @property
    def varied(self) -> int:
        return self.report.observed_groups - self.findings[Finding.NONE]

    def queued(self) -> list[tuple[CaseReport, Group | None]]:
        """The head of the review queue, with each case's replays if the run was read."""
        if self.details is None:
            cases = nsmallest(MOST_QUEUED, self.report.case_reports, key=review_rank)
            return [(case, None) for case in cases]
        return [(group.report, group) for group in self.details.queue.head() if group.report]

    def aligned(self, group: Group, *, most_lanes: int, most_steps: int) -> Alignment:
        plan = self.reading.plan if self.reading else None
        return aligned(group, plan, most_lanes=most_lanes, most_steps=most_steps)

    def as_json(self) -> dict[str, Any]:
        """The report's fields, and beside them what is derived on reading."""
        # Scripts read `gate` for the run's own policy, so a later verdict does not take its place.
        gate = self.own_gate or self.gate
        return {
            **asdict(self.report),
            "intervals": self.intervals,
            "only_tools": (self.reading and self.reading.only_tools) or None,
            "imported": self.reading and self.reading.plan.imported,
            "findings": self.findings,
            "tools": self.details and self.details.variations.varying(),
            "usage": self.details and self.details.spreads,
            "gate": gate and gate.result.model_dump(mode="json"),
            "gates": [each.model_dump(mode="json") for each in self.every_gate],
            "failed_tool_calls": self.failed_tool_calls,
            "warnings": self.warnings,
            **{each.key: each.value for each in self.sections},
        }


async def analyze(
    run: Location,
    *,
    detailed: bool,
    observers: Sequence[Observer] = (),
    report_id: str | None = None,
    only_tools: tuple[str, ...] = (),
) -> Analysis:
    pairwise, details = PairwiseTally(), PageDetails() if detailed else None
    watching: list[Observer] = [pairwise, *observers]
    if details is not None:
        watching += [details.queue, details.variations, details.usage]
    run, report_id = locate(run, report_id)
    reading = await read_filtered(run, only_tools, watching, report_id=report_id)
    require_calls(reading)
    report = reading.report
    analysis = Analysis(report, warnings_of(reading), reading, pairwise, details)
    if details is not None:
        shown = [*details.queue.head(), *details.queue.ineligible()]
        details.values = await read_answer_values(open_store(run), reading.plan.design, shown)
    analysis.sections = await extra_sections(reading)
    verdicts = await verdicts_of(open_store(run), reading.whole)
    analysis.gates, analysis.other_gates, damaged, analysis.own_gate = verdicts
    analysis.warnings += analysis.gate.result.warnings if analysis.gate else []
    analysis.warnings += [
        f"{key} is not a gate record, so its verdict is not shown" for key in damaged
    ]
    return analysis


def analysis_of(report: ReportRecord, warnings: list[str]) -> Analysis:
    """In full if the run that this report came from still gives it. `warnings` are the report's."""
    if (location := report.__dict__.get("_location")) is None:
        return Analysis(report, warnings)
    sealed_id = report.report_id if report.artifacts_verified else None
    try:
        analysis = run_blocking(analyze(location, detailed=True, report_id=sealed_id))
    except (DFAHError, OSError) as error:
        return Analysis(report, [*warnings, f"the run cannot be read again: {error}"])
    if analysis.report.episode_artifact_root_sha256 != report.episode_artifact_root_sha256:
        return Analysis(report, [*warnings, "the run has gone on since this report"])
    analysis.warnings = list(dict.fromkeys(warnings + analysis.warnings))
    return analysis
