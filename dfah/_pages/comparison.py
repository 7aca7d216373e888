"""Reads two runs, and words their comparison for the terminal and the page."""

import os
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

from dfah._pages.charts import ChartRow
from dfah._pages.comparison_text import (
    changed_behaviour,
    comparison_warnings,
    figure_name,
    move_lines,
    pairing_notes,
    said_chance,
    said_margin,
    said_verdict,
    side_texts,
    suite_changes,
)
from dfah._pages.links import Links
from dfah._pages.templating import render
from dfah._pages.text import contrasted
from dfah._pages.wording import Said
from dfah_coordinator.evidence.filtered import read_filtered, require_calls
from dfah_coordinator.evidence.locations import Location, locate
from dfah_coordinator.evidence.reading import Reading
from dfah_coordinator.evidence.warnings import gathered_warnings, warnings_of
from dfah_coordinator.measures.chance import changes_by_chance
from dfah_coordinator.measures.compared_run import ComparedRun
from dfah_coordinator.measures.comparison import Comparison, compare
from dfah_coordinator.measures.intervals import Verdict
from dfah_coordinator.measures.moved_cases import DECISION, PATH, MovedCase, moved_cases
from dfah_coordinator.measures.pairing import pair_cases
from dfah_coordinator.measures.tool_calls import FailedCalls
from dfah_protocol.canonical import canonical_json
from dfah_protocol.records.report import ReportRecord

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
    only_tools: tuple[str, ...]
    # Of the runs A and B.
    names: tuple[str, str]
    moved: list[MovedCase]
    decisions_changed_by_chance: float

    def as_json(self) -> dict[str, Any]:
        runs = {"a": self.a, "b": self.b}
        return {
            **vars(self.result),
            **{side: {n: getattr(run, n) for n in _SUMMARY} for side, run in runs.items()},
            "moved_cases": self.moved,
            "decisions_changed_by_chance": self.decisions_changed_by_chance,
            "only_tools": self.only_tools or None,
            "failed_tool_calls": self.failed_tool_calls,
            "warnings": self.warnings,
        }

    def verdict(self) -> Said:
        """The answer to what was asked, which is the margin if one was given."""
        if self.result.margin is not None:
            return said_margin(self.result.margin, self.warnings)
        return said_verdict(self.result, self.warnings)

    def changes(self) -> str:
        return changed_behaviour(self.result)

    def chance(self) -> str | None:
        return (
            said_chance(self.decisions_changed_by_chance) if self.result.decisions_changed else None
        )

    def notes(self) -> list[str]:
        notes = [*filter(None, [self.chance()]), *pairing_notes(self.result)]
        if self.result.margin is not None and self.result.verdict is not Verdict.INCONCLUSIVE:
            notes.insert(0, f"With no margin: {said_verdict(self.result, ()).text}.")
        return notes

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


async def _read(run: Location, only_tools: tuple[str, ...]) -> tuple[Reading, ComparedRun]:
    reading = await read_filtered(run, only_tools, [side := ComparedRun()])
    if scorers := reading.plan.design.scorers:
        await reading.whole.observe([partial(side.add_scores, scorers)])
    return reading, side


def _names(a: str, b: str) -> tuple[str, str]:
    """The last parts of the locations, and no more of them than tells the runs apart."""
    parts = [
        (each if "://" in each else os.path.abspath(each)).rstrip("/").split("/") for each in (a, b)
    ]
    depth = next((n for n in range(1, len(parts[0]) + 1) if parts[0][-n:] != parts[1][-n:]), 1)
    return "/".join(parts[0][-depth:]), "/".join(parts[1][-depth:])


async def compare_runs(
    run_a: Location, run_b: Location, only_tools: tuple[str, ...] = (), margin: float | None = None
) -> Compared:
    (a, side_a), (b, side_b) = await _read(run_a, only_tools), await _read(run_b, only_tools)
    require_calls(a, b)
    result = compare(a.plan, side_a, b.plan, side_b, margin)
    warnings = gathered_warnings({"A": warnings_of(a), "B": warnings_of(b)}, everyone="both runs")
    warnings += comparison_warnings(result, a.plan, b.plan)
    failed_calls = {
        "a": a.whole.tally.tool_calls.failing(),
        "b": b.whole.tally.tool_calls.failing(),
    }
    same, _ = pair_cases(a.plan, b.plan)
    moved = moved_cases(side_a, side_b, b.plan, same, result)
    by_chance = changes_by_chance(side_a, side_b, same)
    names = _names(locate(run_a)[0], locate(run_b)[0])
    return Compared(
        a.report, b.report, result, warnings, failed_calls, only_tools, names, moved, by_chance
    )


def comparison_context(compared: Compared, cases_of: Callable[[str], str]) -> dict[str, Any]:
    """All that `comparison.html` needs, but for the cases. `cases_of` links a figure to its own."""
    differences = compared.result.differences
    names = {name: figure_name(name) for name in differences}
    return {
        "compared": compared,
        "result": compared.result,
        "names": names,
        "choices": {DECISION: "Usual decision", PATH: "Usual path"} | names,
        "suite_changes": list(suite_changes(compared.result.suite_changes, _MOST_CASES)),
        "tones": _TONES,
        # A score on a larger scale would flatten the rest.
        "rows": [
            ChartRow(names[n], [d], tone=_TONES[d.verdict], links=[cases_of(n)])
            for n, d in differences.items()
            if max(abs(d.a), abs(d.b)) <= 1
        ],
        "cases_of": cases_of,
        "move_lines": move_lines,
        "side_texts": side_texts,
    }


def _held(moved: list[MovedCase]) -> list[MovedCase]:
    """The first of each figure's cases, so that those of one do not crowd out all others."""
    figures = {figure for case in moved for figure in case.figures}
    counts, held = Counter[str](), list[MovedCase]()
    for case in moved:
        has_room = any(counts[each] < _MOST_CASES // len(figures) for each in case.figures)
        if len(held) < _MOST_CASES or has_room:
            counts.update(case.figures)
            held.append(case)
    return held


def comparison_page(compared: Compared) -> str:
    context = comparison_context(compared, lambda figure: Links().cases(figure=figure))
    return render("comparison.html", **context, cases=_held(compared.moved))
