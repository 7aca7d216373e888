"""Finds the numbers in text as people write them: $1.2bn, 12.5%, 1,234,000, SEK 450 m."""

import re
from decimal import MAX_EMAX, MAX_PREC, MIN_EMIN, Context, Decimal
from typing import NamedTuple

from dfah_worker.answers.markup import without_markup
from dfah_worker.answers.patterns import LazyPattern
from dfah_worker.answers.units import (
    COUNTED,
    CURRENCY,
    CURRENCY_SIGN,
    DECIMAL_COMMA,
    MEASURES,
    POWERS,
    Currency,
    any_of,
    common_currency,
    currency_of,
)

# The default context would round to 28 digits.
EXACT = Context(prec=MAX_PREC, Emax=MAX_EMAX, Emin=MIN_EMIN)
_RAND = r"R(?=\ ?\d+(?:[,.\ ]\d|\d\d|\ ?[mb]))"
_NUMBER = LazyPattern(
    rf"""
    (?: (?<![\w.)%]) (?P<minus> - | (?i:minus|negative)\  ) )?
    (?: (?<![A-Za-z]) (?P<money> {CURRENCY_SIGN} | {_RAND} ) (?P<dollar>\ ?\$)? \ ?
        (?P<inner_minus>-)? | (?<![A-Za-z\d_]) ) (?<!\d\.)
    (?: (?P<grouped> [1-9]\d{{0,2}} (?: (?:,\d\d){{0,9}}(?:,\d{{3}})+ | (?:['’_]\d{{3}})+ )
            (?!\d) (?:\.\d+)? )
      | (?P<continental> [1-9]\d{{0,2}} (?:\.\d{{3}})+ ,\d+
            | [1-9]\d{{0,2}} (?:\.\d{{3}}){{2,}} (?!\d)
            | (?<!\d,) (?: \d+,\d\d? | 0,\d+ ) (?!,?\d) )
      | (?P<plain> (?:\d+(?:\.\d+)? | (?<!\.)\.\d+) (?:[eE][-+]?\d{{1,3}}(?!\d))? ) )
    (?: (?P<gap>[\ -])? (?ai: (?P<scale>{any_of(POWERS)}) (?:(?<=[a-z]{{2}})s)? )
        (?: (?<![A-Za-z]) | (?![A-Za-z\d&]) | (?={CURRENCY}) )
        (?: (?<=Mio|Mrd|Tsd) \. )? )?
    (?: \ ? (?: (?P<money_after>{CURRENCY}) (?!\ ?\d)
              | (?P<cents> (?:cents?|pence|(?<!\ )p)\b | ¢ )
              | (?ai: (?P<measure>{any_of(MEASURES)})s? | (?P<counted>{COUNTED})s? ) \b
                (?! -\w | \ (?:over|on|to)\ (?:year|quarter|month|date) ) ) )?
    """,
    re.VERBOSE,
)
_SPACED_THOUSANDS = re.compile(r"(?<![\w.,])R?[1-9]\d{0,2}(?: \d{3})+(?!\d)")
_LATEX = re.compile(r"\\(?:boxed|text|textbf|mathrm|mathbf)\{((?:[^{}]|\{[^{}]*\})*+)\}")
_ESCAPES = re.compile(r"\\(?=[%$])|\{(?=,\})|(?<=\{,)\}|\\[()\[\]!]")
_TIMES_TEN = re.compile(r"(?<=\d) ?(?:[x×*·]|\\times) ?10(?:\^\{?([-+]?\d{1,3})\}?|(⁻?[⁰¹²³⁴-⁹]+))")
_RAISED = str.maketrans("⁻⁰¹²³⁴⁵⁶⁷⁸⁹", "-0123456789")
# With markup simply taken out, 5*3 would be 53.
_PRODUCT = re.compile(r"(?<=\d)(?:[*`]+|[ ]\*+[ ]?|\*[ ])(?=\d)")
_CHARACTERS = str.maketrans(
    dict.fromkeys("−–‐‑‒﹣－", "-")
    | dict.fromkeys("\t\u00a0\u2007\u2009\u200a\u202f\u3000", " ")
    | dict(zip("０１２３４５６７８９％＄￥￡．＋（）٪", "0123456789%$¥£.+()%", strict=True))
)
_CONTINENTAL_SCALES = ("tsd", "mio", "millionen", "mrd", "mld", "milliard", "milliarden")
_THREE_PLACES = re.compile(r"[1-9]\d{0,2}([.,])\d{3}")
# Up to this many digits, zeros at the end are taken as exact: 2020 is a year, not about 2024.
_LONGEST_EXACT_INTEGER = 4


class WrittenNumber(NamedTuple):
    digits: Decimal
    # The power of ten that its scale word or percent sign stands for.
    power: int
    # The most by which rounding to these digits can have changed it.
    slack: Decimal
    span: tuple[int, int]
    currency: Currency = ()
    # What it measures, such as "day". Empty for a count, and None if nothing is said.
    unit: str | None = None
    # False if it has another reading, as `5 m` and `1.234 €` have.
    is_clear: bool = True

    @property
    def value(self) -> Decimal:
        return self.digits.scaleb(self.power, EXACT)

    @property
    def is_rate(self) -> bool:
        return self.power < 0 and not self.currency

    @property
    def is_bare(self) -> bool:
        return not self.power and not self.currency and self.unit is None


def _digits(found: re.Match[str]) -> tuple[Decimal, Decimal]:
    if found["continental"]:
        text = found["continental"].replace(".", "").replace(",", ".")
    else:
        text = found["plain"] or re.sub(r"[^\d.]", "", found["grouped"])
    digits = Decimal(text)
    last_place = int(digits.as_tuple().exponent)
    if text.isdigit() and (len(text) > _LONGEST_EXACT_INTEGER or not found["plain"]):
        # 1,200,000 may be rounded, but is taken to have at least two significant digits.
        last_place = len(text) - max(2, len(text.rstrip("0")))
    if found["minus"] or found["inner_minus"]:
        digits = digits.copy_negate()
    return digits, Decimal(5).scaleb(last_place - 1, EXACT)


def _is_scale(found: re.Match[str], currency: Currency) -> bool:
    """Whether the letters after a number can only be its scale. `5 m` may be a length."""
    scale = found["scale"]
    if len(scale) == 1 and found["gap"] == "-":  # As in 10-K.
        return False
    if scale.lower() == "cr":  # In accounts it is also a credit.
        return "INR" in currency
    if scale.lower() == "mil":  # In Spanish and Portuguese it is a thousand.
        return not currency or currency[0] not in DECIMAL_COMMA | {"MXN"}
    if scale in ("mm", "t") or (found["gap"] and scale in ("m", "b")):
        return bool(currency or found["counted"])
    return True


def _has_clear_separator(found: re.Match[str], currency: Currency) -> bool:
    if not (three := _THREE_PLACES.fullmatch(found["plain"] or found["grouped"] or "")):
        return True
    if found["scale"]:
        return found["scale"].lower() not in _CONTINENTAL_SCALES
    return three[1] == "," or not currency or currency[0] not in DECIMAL_COMMA


def _written(found: re.Match[str]) -> WrittenNumber:
    before = ("ZAR",) if found["money"] == "R" else currency_of(found["money"] or "")
    after = currency_of(found["money_after"] or "")
    currency = common_currency(before, after)
    is_clear = currency is not None and not (found["minus"] and found["inner_minus"])
    currency, power = currency or before, 0
    if found["scale"]:
        if _is_scale(found, currency):
            power = POWERS[found["scale"].lower()]
        else:
            is_clear = False
    unit = MEASURES[found["measure"].lower()] if found["measure"] else found["counted"] and ""
    if power < 0 and (currency or unit):
        is_clear = False
    if found["cents"]:
        is_clear &= not currency and not power
        currency, power = ("GBP",) if found["cents"][0] == "p" else (*currency_of("$"), "EUR"), -2
    is_clear &= _has_clear_separator(found, currency)
    digits, slack = _digits(found)
    return WrittenNumber(digits, power, slack, found.span(), currency, unit, is_clear)


def numbers_in(text: str) -> list[WrittenNumber]:
    return [_written(found) for found in _NUMBER.compiled.finditer(text)]


def tidied(text: str) -> str:
    """Without markup, and with one kind of space, minus and digit."""
    text = text.translate(_CHARACTERS).replace("\\,", " ").replace("\\ ", " ")
    text = _ESCAPES.sub("", _LATEX.sub(r"\1", _LATEX.sub(r"\1", text)))
    text = _TIMES_TEN.sub(lambda found: f"e{found[1] or found[2].translate(_RAISED)}", text)
    return without_markup(_PRODUCT.sub(" × ", text))


def thousands_joined(text: str) -> str:
    return _SPACED_THOUSANDS.sub(lambda found: found[0].replace(" ", ""), text)
