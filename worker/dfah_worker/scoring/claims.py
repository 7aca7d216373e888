"""Finds the numbers that a text asserts. Dates, names and citations assert none."""

import re
from itertools import zip_longest

from dfah_worker.answers.numbers import WrittenNumber, numbers_in, thousands_joined, tidied
from dfah_worker.answers.patterns import LazyPattern
from dfah_worker.answers.periods import DATE, SPAN, YEAR
from dfah_worker.answers.units import CURRENCY_SIGN, PLAIN_WORDS

_NO_QUANTITY = LazyPattern(
    rf"""
      {DATE} | {SPAN}
    | ^[ \t\#]{{0,16}} \d{{1,2}}[.)] (?=[ \t]+\S)                       # a list's marker
    | \[\^?\d{{1,2}}(?:[,-]\ ?\d{{1,2}})*\] | 【[^】]{{0,80}}】 | https?://\S+  # a citation
    | \b\d{{1,3}}(?:st|nd|rd|th)\b                                      # an ordinal
    | \b(?:10-[KQ]|[68]-K|20-F|13[DFG]|10b5?-\d|40[13]\(?[kb]\)|7-Eleven|24/7|[345]G)(?!\w)
    | \b3M(?=['’]s|\ Co)
    | (?: \b(?:S&P|FTSE|Russell|Nasdaq|Nikkei|DAX|CAC|Stoxx|Fortune|IFRS|IAS|ASC|ISO|Basel|form
            |section|rule|article|item|note|page|table|figure(?=\ \d\d?\b)|exhibit|tier|level|step
            |phase|top|version|no\.|p\.|id)\ | [\#§]\ ? )
      \d++ (?![.,]\d|\ ?(?:%|[kmb]n?\b|[mb]illion))                     # a name with a number
    | \b(?-i:(?!(?:{CURRENCY_SIGN}|R)-?\d)[A-Z][A-Za-z]*+)-?\d[\w-]*+(?![.,]\d|%) # an identifier
    """,
    re.VERBOSE | re.IGNORECASE | re.MULTILINE,
)
_YEAR = re.compile(YEAR)
_RANGE = re.compile(r" ?(?:[-—]|to|and|or) ?")
# After these, four digits are the figure that is being given, even if they look like a year.
_STATED = re.compile(
    r"(?:^|\b(?:is|was|are|were|totall?ed"
    r"|(?:rose|fell|grew|increased|decreased) (?:by|to))|[:=])\s*\Z"
)
_ENDS_CLAUSE = re.compile(r"[ \t]*(?:[.,;\n]|\Z)")
# A capital in the middle of a sentence, as in "the Boeing 737", or of a word, as in "iPhone 15".
_NAME_BEFORE = re.compile(r"(?:[a-z,] ([A-Z][a-z]+)|\b([a-z]+[A-Z][a-z]+)) \Z")
_PLAIN = frozenset(PLAIN_WORDS.split())
_LOOK_BACK = 40


def quantities_only(text: str) -> str:
    """Without the digits of dates, periods, names and citations."""
    return _NO_QUANTITY.compiled.sub(";", tidied(text))


def is_year(text: str, number: WrittenNumber) -> bool:
    return number.is_bare and bool(_YEAR.fullmatch(text, *number.span))


def _is_claim(text: str, number: WrittenNumber) -> bool:
    start, end = number.span
    if not number.is_bare or not text[start:end].isdigit():
        return True
    before = text[max(0, start - _LOOK_BACK) : start]
    if is_year(text, number):
        return bool(_STATED.search(before) and _ENDS_CLAUSE.match(text, end))
    name = _NAME_BEFORE.search(before)
    return not name or (name[1] or name[2]).lower() in _PLAIN


def claims_in(answer: str) -> list[list[WrittenNumber]]:
    """Each claim, as the ways in which it can be read."""
    text = thousands_joined(quantities_only(answer))
    numbers, claims = numbers_in(text), []
    for number, following in zip_longest(numbers, numbers[1:]):
        if not _is_claim(text, number):
            continue
        claims.append([number])
        # The first number of "$5 to $7 million" has the scale of the second.
        if (
            following
            and not number.power
            and _RANGE.fullmatch(text, number.span[1], following.span[0])
        ):
            claims[-1].append(number._replace(power=following.power))
    return claims
