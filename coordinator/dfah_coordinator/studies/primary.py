"""The one question that a study registered before it ran, and its answer for each variant."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from enum import StrEnum, auto

from dfah_coordinator.measures.intervals import Verdict
from dfah_coordinator.studies.differences import compared_measures, primary_measure
from dfah_coordinator.studies.results import Paired, VariantResult
from dfah_protocol.formats.base import stored_hash
from dfah_protocol.formats.plan import Design, Primary


class PrimaryVerdict(StrEnum):
    BETTER = auto()
    # Any loss is less than the margin.
    WITHIN_MARGIN = auto()
    # There is a loss, and it may exceed the margin.
    WORSE = auto()
    INCONCLUSIVE = auto()
    UNAVAILABLE = auto()


@dataclass(frozen=True)
class PrimaryResult:
    measure: str
    margin: float
    # Of the registration, which is part of every run's plan.
    sha256: str
    # By variant. The intervals are among each variant's differences.
    results: dict[str, PrimaryVerdict]


def verdict_of(paired: Paired | None, margin: float, higher_is_better: bool) -> PrimaryVerdict:
    if paired is None:
        return PrimaryVerdict.UNAVAILABLE
    greatest_loss = -paired.low if higher_is_better else paired.high
    # An interval of no width has no spread to go by, and so shows nothing.
    if paired.verdict is not Verdict.BETTER and greatest_loss < margin and paired.low < paired.high:
        return PrimaryVerdict.WITHIN_MARGIN
    return PrimaryVerdict(paired.verdict)


def primary_result(design: Design, variants: Sequence[VariantResult]) -> PrimaryResult | None:
    primary, measure = design.primary, primary_measure(design)
    if primary is None or measure is None:
        return None
    (kind, name), (_, higher_is_better) = measure, compared_measures(design)[measure]
    results = {
        each.name: verdict_of(
            each.differences.get(kind, {}).get(name), primary.margin, higher_is_better
        )
        for each in variants
        if each.name in primary.variants
    }
    return PrimaryResult(name, primary.margin, stored_hash(primary, Primary), results)


def primary_warnings(primary: PrimaryResult, cases: int, cases_planned: int) -> Iterator[str]:
    if cases < cases_planned:
        yield (
            f"the primary result is over {cases} of the {cases_planned} registered cases; "
            "stopping because of what it shows raises its risk above 5%"
        )
    for name, verdict in primary.results.items():
        if verdict is PrimaryVerdict.UNAVAILABLE:
            yield f"{name}: no case has {primary.measure} on both sides, so it was not tested"
        elif verdict is PrimaryVerdict.INCONCLUSIVE and primary.margin:
            yield f"{name}: a loss of more than {primary.margin:g} in {primary.measure} is possible"
