"""Finds the numbers in text as people write them: $1.2bn, 12.5%, 1,234,000, (45)."""

import re
from decimal import Decimal
from typing import NamedTuple

POWERS = {
    **dict.fromkeys(("k", "thousand"), 3),
    "lakh": 5,
    **dict.fromkeys(("m", "mm", "mn", "mil", "mio", "mln", "million"), 6),
    "crore": 7,
    **dict.fromkeys(("b", "bn", "bil", "bln", "mrd", "billion"), 9),
    **dict.fromkeys(("t", "tn", "trn", "trillion"), 12),
    **dict.fromkeys(("%", "percent", "per cent", "pct", "pp", "percentage point"), -2),
    **dict.fromkeys(("bp", "basis point"), -4),
}
_WORDS = "|".join(sorted((word for word in POWERS if len(word) > 1), key=len, reverse=True))
_CODES = "USD|EUR|GBP|JPY|CHF|CAD|AUD|CNY|HKD|INR|SGD"
_CURRENCY = rf"(?:[A-Z]{{0,2}}[$€£¥₹]|{_CODES})"
# A small letter apart from its number is a scale only for money: `5 m` is a length.
_NUMBER = re.compile(
    rf"""
    (?: (?<![\w.)%]) (?P<minus> [-−–] | minus\ | negative\ ) )?
    (?: (?P<money>{_CURRENCY}) \ ? (?P<inner_minus>[-−–])? | (?<!\w) ) (?<!\d\.)
    (?: (?P<grouped> [1-9]\d{{0,2}}
            (?: (?:,\d\d){{0,9}}(?:,\d{{3}})+ | (?:['’_\u00a0\u202f\u2009]\d{{3}})+ )
            (?!\d) (?:\.\d+)? )
      | (?P<continental> [1-9]\d{{0,2}} (?:[.\u00a0\u202f]\d{{3}})+ ,\d+
            | [1-9]\d{{0,2}} (?:\.\d{{3}}){{2,}} (?!\d)
            | (?<!\d,) (?: \d+,\d\d? | 0,\d+ ) (?!,?\d) )
      | (?P<plain> (?:\d+(?:\.\d+)? | (?<!\.)\.\d+) (?:e[-+]?\d{{1,3}}(?!\d))? ) )
    (?: (?P<letter> [kmbt]\b | [\ \u00a0\u202f] (?(money)[kmbt]|(?-i:[KMB])) (?![\w&-]) )
      | (?:\s{{1,2}}|-)? (?P<word> % | (?:{_WORDS})(?=s?\b) ) )?
    """,
    re.VERBOSE | re.IGNORECASE,
)
_SPACED_THOUSANDS = re.compile(r"(?<![\w.,])[1-9]\d{0,2}(?: \d{3})+(?!\d)")
_IN_BRACKETS = re.compile(rf"({_CURRENCY}? ?)\(({_CURRENCY}? ?\.?\d[^()]*)\)(\s*\w*%?)\.?")
# Markdown and LaTeX, as models write them.
_MARKUP = re.compile(r"\*\*|`|\\(?=[%$])|\{(?=,\})|(?<=\{,)\}")
_TIMES_TEN = re.compile(r"(?<=\d) ?(?:[x×*]|\\times) ?10\^\{?([-+]?\d{1,3})\}?")
# Up to this many digits, zeros at the end are taken as exact: 2020 is a year, not about 2024.
_LONGEST_EXACT_INTEGER = 4


class WrittenNumber(NamedTuple):
    digits: Decimal
    # The power of ten that its scale word or percent sign stands for.
    power: int
    # The most by which rounding to these digits can have changed it.
    slack: Decimal
    span: tuple[int, int]

    @property
    def value(self) -> Decimal:
        return self.digits.scaleb(self.power)


def _written(found: re.Match[str]) -> WrittenNumber:
    if found["continental"]:
        text = re.sub(r"[^\d,]", "", found["continental"]).replace(",", ".")
    else:
        text = found["plain"] or re.sub(r"[^\d.]", "", found["grouped"])
    digits = Decimal(text)
    last_place = int(digits.as_tuple().exponent)
    if text.isdigit() and (len(text) > _LONGEST_EXACT_INTEGER or not found["plain"]):
        # 1,200,000 may be rounded, but is taken to have at least two significant digits.
        last_place = len(text) - max(2, len(text.rstrip("0")))
    power = POWERS.get((found["letter"] or found["word"] or "").strip().casefold(), 0)
    if found["minus"] or found["inner_minus"]:
        digits = -digits
    return WrittenNumber(digits, power, Decimal(5).scaleb(last_place - 1), found.span())


def numbers_in(text: str) -> list[WrittenNumber]:
    return [_written(found) for found in _NUMBER.finditer(text)]


def tidied(text: str) -> str:
    """Without markup in its numbers, and without spaces between their thousands."""
    text = _TIMES_TEN.sub(r"e\1", _MARKUP.sub("", text)).replace("％", "%")
    return _SPACED_THOUSANDS.sub(lambda found: found[0].replace(" ", ""), text)


def sole_number(text: str) -> Decimal | None:
    """The value of text that holds exactly one number. Accountants' brackets are a minus."""
    bracketed = _IN_BRACKETS.fullmatch(text := tidied(text).strip())
    numbers = numbers_in("".join(bracketed.groups()) if bracketed else text)
    if len(numbers) != 1:
        return None
    return -abs(numbers[0].value) if bracketed else numbers[0].value
