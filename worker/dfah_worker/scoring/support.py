"""Which of an answer's numbers a tool result supports."""

from bisect import bisect_left
from collections.abc import Iterator, Mapping, Sequence
from decimal import Decimal, localcontext
from typing import Any, NamedTuple

from dfah_worker.answers.numbers import EXACT, WrittenNumber
from dfah_worker.answers.units import common_currency
from dfah_worker.scoring.claims import claims_in
from dfah_worker.scoring.figures import Unit, figures_in, scale_apart

_Figures = Mapping[Unit, Sequence[Decimal]]
# How many steps of its last digit a claim is moved each way, to see what chance would support.
_DECOY_STEPS = 10
_MOST_TRIED = 50


class Support(NamedTuple):
    unsupported_share: float
    # Whether most numbers near the supported ones would have been supported too.
    is_dense: bool


def _powers(claim: WrittenNumber, unit: Unit) -> Iterator[int]:
    """The powers of ten at which figures of this unit may stand for the claim."""
    if common_currency(claim.currency, unit.currency) is None:
        return
    if unit.measure is not None and (
        claim.currency or claim.is_rate or claim.unit not in (None, unit.measure)
    ):
        return
    if unit.is_year and (claim.power or claim.currency):
        return
    if unit.power is not None:
        is_rate = unit.power < 0 and not unit.currency
        if claim.is_bare or claim.is_rate == is_rate:
            yield unit.power
        if claim.is_bare:  # It quotes the digits, and claims no unit.
            yield 0
    elif not (claim.is_rate and unit.is_amount):
        yield 0
        nearby = unit.nearby_power
        if nearby and (claim.is_bare or claim.is_rate == (nearby < 0)):
            yield nearby
        # A tool may give 12.5 for 12.5%, and 1234 for $1,234 million, if it states no other.
        if not nearby or (claim.is_rate and nearby > 0):
            yield claim.power


def _has_near(ordered: Sequence[Decimal], value: Decimal, slack: Decimal) -> bool:
    position = bisect_left(ordered, value - slack)
    return position < len(ordered) and ordered[position] <= value + slack


def _is_supported(claim: WrittenNumber, figures: _Figures) -> bool:
    for unit, ordered in figures.items():
        for power in _powers(claim, unit):
            shift = claim.power - power
            digits, slack = abs(claim.digits).scaleb(shift), claim.slack.scaleb(shift)
            # With no scale stated, a 5.2 is too common to stand for $5m.
            if power > 0 and power not in (unit.power, unit.nearby_power) and digits < 200 * slack:
                slack = Decimal(0)
            if _has_near(ordered, digits, slack):
                return True
    return False


def _is_likely_by_chance(claim: WrittenNumber, figures: _Figures) -> bool:
    steps = (step for step in range(-_DECOY_STEPS, _DECOY_STEPS + 1) if step)
    decoys = [each for step in steps if (each := abs(claim.digits) + 2 * step * claim.slack) > 0]
    hits = sum(_is_supported(claim._replace(digits=each), figures) for each in decoys)
    return 2 * hits > len(decoys)


def _is_asked(claim: WrittenNumber, question: _Figures) -> bool:
    """Only the very number counts: a 25 in the question excuses neither 25% nor $25m."""
    return any(
        _has_near(ordered, abs(claim.value).scaleb(-power), Decimal(0))
        for unit, ordered in question.items()
        for power in _powers(claim, unit)
        if power in (0, unit.power, unit.nearby_power)
    )


def support_for(answer: str, results: Sequence[Any], question: Any = None) -> Support | None:
    """None if the answer claims no number."""
    with localcontext(EXACT):
        asked = figures_in([question])
        claims = [each for each in claims_in(answer) if not _is_asked(each[-1], asked)]
        if not claims:
            return None
        # In a table headed "in millions", $1,234 may have that scale.
        if power := scale_apart(answer):
            for readings in claims:
                readings += [each._replace(power=power) for each in readings if not each.power]
        figures = figures_in(results)
        supported = [
            reading
            for readings in claims
            if (reading := next((each for each in readings if _is_supported(each, figures)), None))
        ]
        sample = supported[:: 1 + len(supported) // _MOST_TRIED]
        by_chance = sum(_is_likely_by_chance(claim, figures) for claim in sample)
    unsupported = len(claims) - len(supported)
    return Support(unsupported / len(claims), by_chance > 0 and 2 * by_chance >= len(sample))
