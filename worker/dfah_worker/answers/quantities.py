"""Reads an answer that is one number. Every word of it must be accounted for.

A word that is not known may be a sign, a scale or a bound, so it makes the answer unreadable,
unless it names what is counted.
"""

import re
from decimal import Decimal
from typing import NamedTuple

from dfah_worker.answers.nouns import end_of_things
from dfah_worker.answers.numbers import EXACT, WrittenNumber, numbers_in, thousands_joined, tidied
from dfah_worker.answers.patterns import LazyPattern
from dfah_worker.answers.periods import DATE, MONTH, SPAN, YEAR
from dfah_worker.answers.units import (
    COUNTED,
    CURRENCY,
    CURRENCY_SIGN,
    MEASURES,
    PLAIN_WORDS,
    POWERS,
    Currency,
    any_of,
    common_currency,
    currency_of,
)

_LONGEST_ANSWER = 1000
_FLAGS = re.VERBOSE | re.IGNORECASE
_PLAIN = rf"(?:{any_of(PLAIN_WORDS.split())})\b"
_HEDGE = r"(?:approximately|approx\b\.?|about|around|roughly|circa|exactly|estimated|est\.)"
_RISE = r"\b(?:up|rose|grew|increased)"
_WHEN = r"(?:in|for|during|over(?=\ the)|at|on|as\ (?:of|at))"
_NAMED_PERIOD = rf"""(?:{SPAN}|(?:the\ )?(?:(?:first|second|third|fourth|last|full|fiscal|calendar)
    [\ -])*(?:year[\ -]end|year|quarter|half|period)|(?:the\ )?end)"""
_PERIOD = rf"""(?:
      {_WHEN}\ (?:the\ )?(?:{_NAMED_PERIOD}\ (?:(?:ended|ending|of)\ )?)?(?:{DATE}|{YEAR}\b|{MONTH})
    | {_WHEN}\ (?:the\ )?{_NAMED_PERIOD}\b | {DATE} | (?<=\(){YEAR}(?=\))
    | (?:ttm|ltm|ytd|yoy|y/y|y-o-y|qoq|q/q|mom|m/m)\b
    | (?:year|quarter|month)[\ -](?:(?:over|on)[\ -](?:year|quarter|month)|to[\ -]date)\b
    )"""
# What may come before the number: what it is, and that it is rounded or has risen.
_LEAD = LazyPattern(
    rf"""(?: (?:(?:{_PLAIN}|{_PERIOD}|{YEAR}\b|it\b|there\b|(?-i:[A-Z])\w+['’]s\b),?\ ?)++
             (?:(?:is|was|are|were|of|totall?ed|equals)\ |[:=]\ ?) )?
         (?:{_RISE}\ (?:by\ )?)? (?:{_HEDGE}\ ?|[~≈]\ ?|ca?\.\ )?""",
    _FLAGS,
)
_SIGN = re.compile(rf"(?P<money>(?:{CURRENCY_SIGN}) ?)??(?P<sign>[-+]|(?i:minus|negative|plus) ) ?")
_BRACKETS = re.compile(rf"((?:{CURRENCY_SIGN}|R)? ?)\( ?([^()]*\d[^()]*?) ?\)")
_LARGE = any_of(word for word, power in POWERS.items() if power > 0 and len(word) > 3)
# What may come after it. Only the named groups change its meaning.
_TRAIL = LazyPattern(
    rf"""[\ ,]*+(?:
      (?:in\ )?(?:(?-i:(?P<scale_money>{CURRENCY}))\ )?(?P<scale>{_LARGE})s\b
    | (?:in\ |of\ )?(?-i:(?P<money>{CURRENCY}))
    | {_PERIOD}
    | (?:per\ |/\ ?|an?\ )(?:(?:diluted\ |basic\ |common\ )?(?:{COUNTED}|sh)|year|yr|annum)\b
    | (?:per\ |/\ ?|an?\ )(?P<per>{any_of(MEASURES)})\b
    | annually\b | annuali[sz]ed\b | p\.a\b\.? | {_HEDGE} | rounded\b
    | (?:(?<=\()|(?<=rounded\ ))to\ (?:\d|one|two|three|four)\ (?:decimal(?:\ place)?s?|d\.?p\.?)
    | (?:(?:of|in)\ )?(?:{_PLAIN}|(?:{COUNTED})s?\b|outstanding\b)
    | \[\^?\d{{1,2}}(?:,\ ?\d{{1,2}})*\] | 【[^】]*】 | \[[\w\ -]*\]\(https?://[^\s)]*\) | [†‡✅✓✔]
    | (?<!\d)<sup>\d\d?</sup> | \[source\]
    | (?:(?<=%)|(?<=[bm]n)|(?<=llion)|(?<=\)))[⁰¹²³⁴-⁹]+
    | (?:source:\ |per\ |from\ |see\ )(?:the\ )?(?:{YEAR}\ )?
      (?:form\ )?(?:10-[KQ]|20-F|annual\ report)
    | [()] | [.!](?=\ ?[\[【]|$)
    )""",
    _FLAGS,
)
_DATE_OR_ODDS = LazyPattern(rf"{DATE} | 1\ in\ \d", _FLAGS)
_MULTIPLE = re.compile(r" ?(?:[x×]|times)(?!\w)")
_WRAPPED = re.compile(r"""\$+([^$]+)\$+|["“'‘](.*)["”'’]\.?""")


class Quantity(NamedTuple):
    value: Decimal
    currency: Currency = ()
    # What it measures, such as "day" or "/month". Empty if it is a count, or nothing is said.
    unit: str = ""
    # The power of ten with which it was written, such as -2 for a percentage.
    power: int = 0


def sole_quantity(text: str) -> Quantity | None:
    """None unless the text is one number with a sign, a scale and a unit that are all plain."""
    if len(text) > _LONGEST_ANSWER:
        return None
    if wrapped := _WRAPPED.fullmatch(text := text.strip().replace("\\$", "＄")):
        text = wrapped[1] or wrapped[2]
    text = " ".join(thousands_joined(tidied(text)).split())
    lead = found[0] if (found := _LEAD.compiled.match(text)) else ""
    text, is_negative = _unsigned(text[len(lead) :])
    numbers = numbers_in(text)
    if not numbers or numbers[0].span[0] or not numbers[0].is_clear:
        return None
    number = numbers[0]
    if number.digits.is_signed() or (is_negative and re.search(_RISE, lead, _FLAGS)):
        return None
    if _is_something_else(lead, text, number):
        return None
    value = number.value.copy_negate() if is_negative else number.value
    quantity = Quantity(value, number.currency, number.unit or "", number.power)
    end = number.span[1]
    if number.is_bare and (multiple := _MULTIPLE.match(text, end)):
        return _with_trail(quantity, text, multiple.end())
    return _with_trail(quantity, text, end) or _as_count(quantity, text, end)


def _as_count(quantity: Quantity, text: str, position: int) -> Quantity | None:
    if quantity.currency or quantity.unit or quantity.power < 0:
        return None
    end = end_of_things(text, position, is_one=quantity.value == 1)
    # What comes in fractions is measured and not counted, so its name is a unit.
    if quantity.value != quantity.value.to_integral_value():
        quantity = quantity._replace(unit=text[position:end].strip().lower())
    return _with_trail(quantity, text, end)


def _is_something_else(lead: str, text: str, number: WrittenNumber) -> bool:
    """Whether the digits belong to a date, to odds, or to a year that only says when."""
    digits, after = text[: number.span[1]], text[number.span[1] :]
    if _DATE_OR_ODDS.compiled.match(text):
        return True
    is_described = lead.endswith("of ") or any(map(str.isalpha, after))
    return bool(re.fullmatch(YEAR, digits)) and is_described


def _unsigned(text: str) -> tuple[str, bool]:
    """The text without its first sign, and whether that was a minus. Brackets are one too."""
    if sign := _SIGN.match(text):
        rest = (sign["money"] or "") + text[sign.end() :]
        return rest, sign["sign"].lower() not in ("+", "plus ")
    if not (brackets := _BRACKETS.match(text)):
        return text, False
    inside, after = brackets[2], text[brackets.end() :]
    # "(-5)" has its sign already, and "(about 5)" is a remark.
    if hedge := re.match(rf"{_HEDGE} ", inside):
        return brackets[1] + inside[hedge.end() :] + after, False
    # "(2023)" is more likely a year than a loss, and "(5% increase)" is no loss at all.
    figure = brackets[1] + inside.removeprefix("-")
    is_figure = [(each.span, each.unit) for each in numbers_in(figure)] == [
        ((0, len(figure)), None)
    ]
    return (figure + after, True) if is_figure and not re.fullmatch(YEAR, figure) else (text, False)


def _after_per_thing(text: str, position: int) -> int:
    """Where words such as "per widget" end. 0 if they do not start at this position."""
    start = position + len(" per")
    end = end_of_things(text, start, is_one=True)
    return end if text[position:start] == " per" and end > start else 0


def _with_trail(quantity: Quantity, text: str, position: int) -> Quantity | None:
    value, currency, unit, power = quantity
    is_rate = power < 0 and not currency
    while position < len(text):
        if not (found := _TRAIL.compiled.match(text, position)):
            if not (position := _after_per_thing(text, position)):
                return None
            continue
        position = found.end()
        if found["scale"]:
            if power:
                return None
            power = POWERS.get(found["scale"].casefold(), 0)
            value = value.scaleb(power, EXACT)
        if money := found["money"] or found["scale_money"]:
            if is_rate or not (common := common_currency(currency, currency_of(money))):
                return None
            currency = common
        if found["per"]:
            unit += f"/{MEASURES.get(found['per'].casefold())}"
    return Quantity(value, currency, unit, power)
