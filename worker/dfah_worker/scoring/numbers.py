"""Finds the numbers in text as people write them: $1.2bn, 12.5%, 1,234,000, (45)."""

import re
from bisect import bisect_left
from collections.abc import Iterator, Mapping, Sequence
from decimal import Decimal
from typing import Any, NamedTuple

_POWERS = {
    **dict.fromkeys(("k", "thousand"), 3),
    **dict.fromkeys(("m", "mm", "mn", "mln", "million"), 6),
    **dict.fromkeys(("b", "bn", "bln", "billion"), 9),
    **dict.fromkeys(("t", "tn", "trn", "trillion"), 12),
    **dict.fromkeys(("%", "percent", "per cent", "pct", "pp", "percentage point"), -2),
    **dict.fromkeys(("bp", "basis point"), -4),
}
# A single letter is a scale only when it touches its number: `5m` is one, `5 m` is a length.
_WORDS = "|".join(sorted((word for word in _POWERS if len(word) > 1), key=len, reverse=True))
_NUMBER = re.compile(
    rf"""
    (?: (?<![\w.)%]) (?P<minus>[-−–]) (?:[$€£¥]\ ?)? )?
    (?: (?<!\w) | (?<=USD|EUR|GBP|JPY|CHF) ) (?<!\d\.)
    (?: (?P<grouped> [1-9]\d{{0,2}}
            (?: (?:,\d\d){{0,9}}(?:,\d{{3}})+ | (?:['’_\u00a0\u202f\u2009]\d{{3}})+ )
            (?!\d) (?:\.\d+)? )
      | (?P<continental> [1-9]\d{{0,2}} (?:[.\u00a0\u202f]\d{{3}})+ ,\d+
            | [1-9]\d{{0,2}} (?:\.\d{{3}}){{2,}} (?!\d)
            | (?<!\d,) \d+,\d\d? (?!,?\d) )
      | (?P<plain> (?:\d+(?:\.\d+)? | (?<!\.)\.\d+) (?:e[-+]?\d{{1,3}}(?!\d))? ) )
    (?: (?P<letter>[kmbt])\b | [\ \u00a0\u202f-]? (?P<word> % | (?:{_WORDS})(?=s?\b) ) )?
    """,
    re.VERBOSE | re.IGNORECASE,
)
_LIST_MARKER = re.compile(r"^[ \t*#]*\d{1,2}[.)](?=\s)", re.MULTILINE)
_SPACED_THOUSANDS = re.compile(r"(?<![\d.,])[1-9]\d{0,2}(?: \d{3})+(?!\d)")
_IN_BRACKETS = re.compile(r"[$€£¥]?\s*\([^()]*\)\s*\w*%?")
# Up to this many digits, zeros at the end are taken as exact: 2020 is a year, not about 2024.
_LONGEST_EXACT_INTEGER = 4


class Written(NamedTuple):
    digits: Decimal
    # The power of ten that its scale word or percent sign stands for.
    power: int
    # The most by which rounding to these digits can have changed it.
    slack: Decimal

    @property
    def value(self) -> Decimal:
        return self.digits.scaleb(self.power)


def _written(found: re.Match[str]) -> Written:
    if found["continental"]:
        text = re.sub(r"[^\d,]", "", found["continental"]).replace(",", ".")
    else:
        text = found["plain"] or re.sub(r"[^\d.]", "", found["grouped"])
    digits = Decimal(text)
    last_place = int(digits.as_tuple().exponent)
    if text.isdigit() and (len(text) > _LONGEST_EXACT_INTEGER or not found["plain"]):
        # 1,200,000 may be rounded, but is taken to have at least two significant digits.
        last_place = len(text) - max(2, len(text.rstrip("0")))
    power = _POWERS.get((found["letter"] or found["word"] or "").casefold(), 0)
    return Written(-digits if found["minus"] else digits, power, Decimal(5).scaleb(last_place - 1))


def numbers_in(text: str) -> list[Written]:
    return [_written(found) for found in _NUMBER.finditer(text)]


def _unspaced(text: str) -> str:
    return _SPACED_THOUSANDS.sub(lambda found: found[0].replace(" ", ""), text)


def sole_number(text: str) -> Decimal | None:
    """The value of text that holds exactly one number. Accountants' brackets are a minus."""
    numbers = numbers_in(_unspaced(text))
    if len(numbers) != 1:
        return None
    value = numbers[0].value
    return -abs(value) if _IN_BRACKETS.fullmatch(text.strip()) else value


def _magnitudes(result: Any) -> Iterator[Decimal]:
    if isinstance(result, str):
        # A comma may as well part the cells of a row, and a space the thousands.
        for reading in {result, result.replace(",", ";"), _unspaced(result)}:
            for number in numbers_in(reading):
                yield from (abs(number.digits), abs(number.value))
    elif isinstance(result, Mapping):
        yield from _magnitudes([*result, *result.values()])
    elif isinstance(result, Sequence):
        for item in result:
            yield from _magnitudes(item)
    elif isinstance(result, (int, float)) and not isinstance(result, bool):
        yield abs(Decimal(repr(result)))


def _has_near(ordered: list[Decimal], value: Decimal, slack: Decimal) -> bool:
    position = bisect_left(ordered, value - slack)
    return position < len(ordered) and ordered[position] <= value + slack


def _is_supported(number: Written, sources: list[Decimal]) -> bool:
    # Signs are left out: "a loss of 5" reports -5.
    digits, power, slack = abs(number.digits), number.power, number.slack
    # A tool may give 12.5 for 12.5%, rounded or not, and 1234 for $1,234 million.
    return _has_near(sources, digits.scaleb(power), slack.scaleb(power)) or _has_near(
        sources, digits, slack if power < 0 else Decimal(0)
    )


def unsupported_share(answer: str, results: Sequence[Any]) -> float | None:
    """The share of the answer's numbers that are in no result. None if it has no number."""
    if not (numbers := numbers_in(_unspaced(_LIST_MARKER.sub("", answer)))):
        return None
    sources = sorted(set(_magnitudes(results)))
    return sum(not _is_supported(number, sources) for number in numbers) / len(numbers)
