"""A study as one page, and as a few tables for a terminal."""

from collections.abc import Iterator, Mapping
from types import MappingProxyType
from typing import Any, NamedTuple

from dfah._loops import run_blocking
from dfah._pages.charts import ChartRow
from dfah._pages.held_cases import cases_of_runs
from dfah._pages.links import Links, measure_cases, score_cases
from dfah._pages.templating import render
from dfah_coordinator.measures.intervals import Interval, Verdict
from dfah_coordinator.measures.scores import unscored
from dfah_coordinator.studies.results import FAILURE_RATE, Paired, VariantResult
from dfah_coordinator.studies.summary import Summary
from dfah_protocol.scores import ACCURACY

KINDS = ("scores", "agreement", "failures", "usage")
# As a share of each axis of the chart.
_NEAR = 0.04
_TONES: dict[str, str] = {
    Verdict.BETTER: "good",
    Verdict.WORSE: "bad",
    Verdict.INCONCLUSIVE: "plain",
}
# Each measure's heading, and its decimal places. A score has its own name, and three.
_SHOWN = {
    "dar": ("DAR", 3),
    "tar_seq": ("TARseq", 3),
    "cost_usd": ("Cost, $", 6),
    "latency_ms": ("Latency, ms", 0),
    "time_to_first_token_ms": ("First token, ms", 0),
    "model_calls": ("Round trips", 2),
    "total_tokens": ("Tokens", 0),
    FAILURE_RATE: ("Failure rate", 3),
}


class ChangeRow(NamedTuple):
    variant: str
    paired: Paired
    digits: int
    # As a comparison of two runs names it, and the filter for the variant's own cases.
    measure: str = ""
    cases: Mapping[str, str] = MappingProxyType({})

    @property
    def tone(self) -> str:
        return _TONES[self.paired.verdict]

    @property
    def point(self) -> str:
        return f"{self.paired.point:+z,.{self.digits}f}"

    @property
    def span(self) -> str:
        return f"{self.paired.low:+z,.{self.digits}f} to {self.paired.high:+z,.{self.digits}f}"


def changes(summary: Summary, kind: str) -> dict[str, list[ChangeRow]]:
    """The differences of one kind of measure, by the measure's heading."""
    shown = {name: (name, 3) for name in summary.variants[0].scores} if kind == "scores" else _SHOWN
    found: dict[str, list[ChangeRow]] = {}
    for name, (heading, digits) in shown.items():
        for variant in summary.variants:
            if paired := variant.differences.get(kind, {}).get(name):
                behind = (
                    (f"score[{name}]", score_cases(name))
                    if kind == "scores"
                    else (name, measure_cases(name))
                )
                found.setdefault(heading, []).append(
                    ChangeRow(variant.name, paired, digits, *behind)
                )
    return found


class PrimaryRow(NamedTuple):
    variant: str
    verdict: str
    tone: str
    change: ChangeRow | None


def primary_rows(summary: Summary) -> list[PrimaryRow]:
    found = {
        change.variant: change
        for kind in KINDS
        for rows in changes(summary, kind).values()
        for change in rows
        if change.paired.exploratory is False
    }
    return [
        PrimaryRow(name, verdict.replace("_", " "), _TONES.get(verdict, "plain"), found.get(name))
        for name, verdict in (summary.primary.results if summary.primary else {}).items()
    ]


def mean_of(variant: VariantResult, name: str) -> float | None:
    spread = variant.usage[name]
    return spread.total / spread.reported if spread else None


class _Point(NamedTuple):
    number: int
    name: str
    cost_of_a_thousand: float
    accuracy: Interval


def _points(summary: Summary) -> Iterator[_Point]:
    for number, variant in enumerate(summary.variants, 1):
        cost, score = mean_of(variant, "cost_usd"), variant.scores.get(ACCURACY)
        if cost is not None and score is not None and score.mean is not None:
            yield _Point(number, variant.name, 1000 * cost, score.mean)


def _label_rows(points: list[_Point]) -> list[int]:
    """How many lines below its point each number goes, so that those of neighbours stay apart."""
    dearest = max((point.cost_of_a_thousand for point in points), default=0)
    return [
        sum(
            abs(point.cost_of_a_thousand - other.cost_of_a_thousand) <= _NEAR * dearest
            and abs(point.accuracy.point - other.accuracy.point) <= _NEAR
            for other in points[:position]
        )
        for position, point in enumerate(points)
    ]


def study_context(summary: Summary, links: Links) -> dict[str, Any]:
    """All that `study.html` needs, but for the list of cases."""

    def agreement(variant: VariantResult) -> ChartRow:
        names = ("dar", "tar_seq")
        hrefs = [links.cases(variant.run, figure=name) for name in names]
        return ChartRow(variant.name, [variant.agreement[name] for name in names], links=hrefs)

    points = list(_points(summary))
    return {
        "links": links,
        "baseline": next(each for each in summary.variants if each.name == summary.baseline),
        "study": summary,
        "points": points,
        "label_rows": _label_rows(points),
        "agreement_rows": list(map(agreement, summary.variants)),
        "changes": {kind: changes(summary, kind) for kind in KINDS},
        "primary_rows": primary_rows(summary),
        "mean_of": mean_of,
        "unscored": unscored,
    }


def study_page(summary: Summary) -> str:
    held = run_blocking(cases_of_runs({each.run: each.name for each in summary.variants}))
    return render("study.html", **study_context(summary, Links()), held=held)
