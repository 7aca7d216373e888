"""Reads two runs, and words their comparison for the terminal and the page."""

from dataclasses import dataclass
from typing import Any

from dfah._pages.charts import ChartRow
from dfah._pages.templating import render
from dfah._pages.text import contrasted
from dfah._pages.wording import MEASURE_NAMES, Said, coverage
from dfah_coordinator.evidence.filtered import read_filtered, require_calls
from dfah_coordinator.evidence.locations import Location
from dfah_coordinator.evidence.warnings import gathered_warnings, warnings_of
from dfah_coordinator.measures.comparison import (
    ELIGIBLE,
    ChangedCase,
    ComparedRun,
    Comparison,
    compare,
)
from dfah_coordinator.measures.intervals import Verdict
from dfah_coordinator.measures.tool_calls import FailedCalls
from dfah_protocol.canonical import canonical_json
from dfah_protocol.records.report import ReportRecord
from dfah_protocol.wording import counted

NAMES = {**MEASURE_NAMES, ELIGIBLE: "Share of cases eligible"}
_TONES = {Verdict.BETTER: "good", Verdict.WORSE: "bad", Verdict.INCONCLUSIVE: "plain"}
_SUMMARY = (
    "report_id",
    "status",
    "observed_groups",
    "cases_selected",
    "run_plan_sha256",
    "episode_artifact_root_sha256",
)
_MOST_CASES = 400


@dataclass(frozen=True)
class Compared:
    a: ReportRecord
    b: ReportRecord
    result: Comparison
    warnings: list[str]
    # Of the runs "a" and "b".
    failed_tool_calls: dict[str, list[FailedCalls]]

    def as_json(self) -> dict[str, Any]:
        runs = {"a": self.a, "b": self.b}
        return {
            **vars(self.result),
            **{side: {n: getattr(run, n) for n in _SUMMARY} for side, run in runs.items()},
            "failed_tool_calls": self.failed_tool_calls,
            "warnings": self.warnings,
        }

    def verdict(self) -> Said:
        result = self.result
        if result.verdict is Verdict.INCONCLUSIVE and result.decisions_changed:
            changed = counted(result.decisions_changed, "decision")
            return Said(f"Inconclusive on repeatability, but {changed} changed", "warn")
        if result.verdict is Verdict.INCONCLUSIVE:
            return Said("Inconclusive: neither run is shown to be more repeatable", "plain")
        if result.decided_by == [ELIGIBLE]:
            amount = "more" if result.verdict is Verdict.BETTER else "fewer"
            finding = f"B has {amount} eligible cases than A"
        else:
            finding = (
                f"B is {'more' if result.verdict is Verdict.BETTER else 'less'} repeatable than A"
            )
        if result.verdict is Verdict.WORSE:
            return Said(f"Worse: {finding}", "bad")
        # A run whose tool has died is more repeatable too.
        if self.warnings:
            return Said(f"Better: {finding}, with {counted(len(self.warnings), 'warning')}", "warn")
        return Said(f"Better: {finding}", "good")

    def changes(self) -> str:
        result = self.result
        if "dar" not in result.differences:
            cases = counted(result.cases_paired, "paired case")
            return f"The usual path changed in {result.paths_changed:,} of {cases}."
        return (
            f"The usual decision changed in {result.decisions_changed:,} of "
            f"{counted(result.cases_paired, 'paired case')}, "
            f"and the usual path in {result.paths_changed:,}."
        )

    def settings(self) -> list[tuple[str, str, str]]:
        """The fields of the manifest and the design that differ."""
        fields = {**self.result.design_differences, **self.result.manifest_differences}
        return [
            (name, *_apart(_shown(both["a"]), _shown(both["b"]), 300))
            for name, both in sorted(fields.items())
        ]


def _shown(value: Any) -> str:
    if value is None:
        return "—"
    return value if isinstance(value, str) else canonical_json(value).decode()


def _apart(a: str, b: str, most: int) -> tuple[str, str]:
    return contrasted(a, [b], most), contrasted(b, [a], most)


def usual_decisions(case: ChangedCase) -> tuple[str, str]:
    a, b = (" or ".join(modes.decisions) or "no decision" for modes in (case.a, case.b))
    return _apart(a, b, 80)


def usual_paths(case: ChangedCase, most: int) -> list[str]:
    sides = case.a.paths, case.b.paths
    a, b = (" → ".join(paths[0]) or "no calls" for paths in sides)
    return [
        path if len(paths) == 1 else f"{path} (one of {len(paths)} tied)"
        for path, paths in zip(_apart(a, b, most), sides, strict=True)
    ]


async def compare_runs(
    run_a: Location, run_b: Location, only_tools: tuple[str, ...] = ()
) -> Compared:
    side_a, side_b = ComparedRun(), ComparedRun()
    a = await read_filtered(run_a, only_tools, [side_a])
    b = await read_filtered(run_b, only_tools, [side_b])
    require_calls(a, b)
    result = compare(a.plan, side_a, b.plan, side_b)
    warnings = gathered_warnings({"A": warnings_of(a), "B": warnings_of(b)}, everyone="both runs")
    unpaired = {"A": result.eligible_only_in_a, "B": result.eligible_only_in_b}
    if left_out := [f"{n:,} eligible only in {name}" for name, n in unpaired.items() if n]:
        paired = counted(result.cases_paired, "case")
        warnings.append(f"agreement is compared on {paired}, without {' and '.join(left_out)}")
    failed_calls = {
        "a": a.whole.tally.tool_calls.failing(),
        "b": b.whole.tally.tool_calls.failing(),
    }
    return Compared(a.report, b.report, result, warnings, failed_calls)


def comparison_page(compared: Compared) -> str:
    differences = compared.result.differences
    return render(
        "comparison.html",
        compared=compared,
        result=compared.result,
        names=NAMES,
        tones=_TONES,
        rows=[ChartRow(NAMES[n], [d], tone=_TONES[d.verdict]) for n, d in differences.items()],
        cases=compared.result.changed_cases[:_MOST_CASES],
        coverage=coverage,
        usual_decisions=usual_decisions,
        usual_paths=usual_paths,
    )
