"""Which of an answer's numbers a tool result supports."""

import re
from bisect import bisect_left
from collections.abc import Iterator, Mapping, Sequence
from decimal import Decimal
from itertools import zip_longest
from math import isfinite
from typing import Any

from dfah_worker.answers.numbers import POWERS, WrittenNumber, numbers_in, tidied

_YEAR = r"(?:19|20)\d\d"
_NO_QUANTITY = re.compile(
    r"""
      ^[ \t*\#]{0,16} \d{1,2}[.)] (?=[ \t]+\S)        # a list's marker
    | \[\^?\d{1,2}\] | https?://\S+                     # a citation
    | \b\d{1,3}(?:st|nd|rd|th)\b                        # an ordinal
    | \b(?:10-[KQ]|[68]-K|20-F)\b                         # a filing
    | (?<=19\d\d|20\d\d) [-–/]\d\d (?![-–/.,]?\d|\ ?%|\w) # the end of 2023/24
    """,
    re.VERBOSE | re.MULTILINE,
)
_BARE_YEAR = re.compile(rf"(?<![\d.,$€£¥₹]){_YEAR}(?![\d%]|[.,]\d)")
_DOTTED_DATE = re.compile(rf"\b(\d\d?)\.(\d\d?)\.({_YEAR})\b")
_TIME_OF_DAY = re.compile(r"(?<=\d)T(?=\d\d:)")
_RANGE = re.compile(r" ?(?:[-–—]|to|and|or) ?")
# A unit that stands apart from the figures, as in `revenue_millions` or "in USD thousands".
_UNIT = re.compile(
    r"(?<!\d)(?<!\d[ -])(thousand|million|billion|(?<![a-z])(?:mm|mn|bn)(?![a-z])|(?<=_)[km]\b)",
    re.IGNORECASE,
)


def _leaves(value: Any) -> Iterator[Any]:
    if isinstance(value, Mapping):
        yield from _leaves([*value, *value.values()])
    elif isinstance(value, Sequence) and not isinstance(value, str):
        for item in value:
            yield from _leaves(item)
    else:
        yield value


def _dates_apart(text: str) -> str:
    return _TIME_OF_DAY.sub(" ", _DOTTED_DATE.sub(r"\1/\2/\3", text))


def _magnitudes(result: Any) -> set[Decimal]:
    found, powers = set(), {0}
    for leaf in _leaves(result):
        if isinstance(leaf, str):
            powers.update(POWERS.get(unit.casefold(), 0) for unit in _UNIT.findall(leaf))
            # A comma may as well part the cells of a row, and a space the thousands.
            for reading in {leaf, leaf.replace(",", ";"), tidied(_dates_apart(leaf))}:
                for number in numbers_in(reading):
                    found |= {abs(number.digits), abs(number.value)}
        elif type(leaf) is int or (isinstance(leaf, float) and isfinite(leaf)):
            found.add(abs(Decimal(str(leaf))))
    return {magnitude.scaleb(power) for magnitude in found for power in powers}


def _has_near(ordered: list[Decimal], value: Decimal, slack: Decimal) -> bool:
    position = bisect_left(ordered, value - slack)
    return position < len(ordered) and ordered[position] <= value + slack


def _is_supported(number: WrittenNumber, sources: list[Decimal]) -> bool:
    # Signs are left out: "a loss of 5" reports -5.
    digits, power, slack = abs(number.digits), number.power, number.slack
    if _has_near(sources, digits.scaleb(power), slack.scaleb(power)):
        return True
    # A tool may give 12.5 for 12.5%, and 1234 for $1,234 million. But a 5.2 is too common to
    # stand for $5m.
    may_be_rounded = power < 0 or digits >= 200 * slack
    return _has_near(sources, digits, slack if may_be_rounded else Decimal(0))


def _readings(
    text: str, number: WrittenNumber, following: WrittenNumber | None
) -> Iterator[WrittenNumber]:
    yield number
    # The first number of "$5 to $7 million" has the scale of the second.
    if following and not number.power and _RANGE.fullmatch(text, number.span[1], following.span[0]):
        yield number._replace(power=following.power)


def unsupported_share(answer: str, results: Sequence[Any], question: Any = None) -> float | None:
    """The share of the answer's numbers that are in no result. None if it has no number."""
    text = _NO_QUANTITY.sub("", tidied(_dates_apart(answer)))
    asked = {year for leaf in _leaves(question) for year in _BARE_YEAR.findall(str(leaf))}
    numbers, sources = numbers_in(text), sorted(set().union(*map(_magnitudes, results)))
    verdicts = [
        any(_is_supported(each, sources) for each in _readings(text, number, following))
        for number, following in zip_longest(numbers, numbers[1:])
        # A year from the question says what the answer is about, and claims nothing.
        if text[slice(*number.span)] not in asked
    ]
    return verdicts.count(False) / len(verdicts) if verdicts else None
