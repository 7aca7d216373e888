"""The figures in a tool's result, each with what the result says of its unit."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from decimal import Decimal
from functools import lru_cache
from math import isfinite
from typing import Any, NamedTuple

from dfah_tracing.values import parse_result
from dfah_worker.answers.numbers import numbers_in, thousands_joined
from dfah_worker.answers.units import POWERS, Currency, currency_of
from dfah_worker.scoring.claims import is_year, quantities_only

_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+|[%$€£¥₹]|\d+[a-z]*")
_DIGIT = re.compile(r"\d")
_AMOUNTS = frozenset(
    {"price", "prices", "close", "closes", "closing", "open", "high", "low", "adj", "volume"}
    | {"revenue", "sales", "amount", "balance", "shares"}
)
_COUNTS = frozenset({"count", "headcount", "employees", "staff", "stores", "users", "customers"})
_DATE_PARTS = frozenset({"date", "day", "month", "quarter", "hour", "minute", "timestamp"})
_UNIT_FIELDS = frozenset({"unit", "units", "scale", "currency", "ccy", "denomination"})
# A scale that stands apart from the figures, as in "in USD thousands" or a column's name.
_SCALE_APART = re.compile(
    r"(?<!\d)(?<!\d[ -])(thousand|million|billion|(?<![a-z])(?:mm|mn|bn)(?![a-z])|(?<=_)[km]\b)",
    re.IGNORECASE | re.ASCII,
)
# The name in `spread_bps: 25`, when that is part of a text.
_NAME_BEFORE = re.compile(r"""([A-Za-z][\w ()%$]*?)["']? ?[:=] ?["']?\Z""")
_LOOK_BACK = 40
_CELL_BORDER = re.compile(r"[|\t;,]")


class Unit(NamedTuple):
    # The power of ten that the figure is said to have. None if nothing is said.
    power: int | None = None
    # A power that is said of the figures around it, and so may hold for this one too.
    nearby_power: int | None = None
    currency: Currency = ()
    measure: str | None = None
    # A price or a count, which cannot stand for a percentage.
    is_amount: bool = False
    is_year: bool = False


def scale_apart(text: str) -> int | None:
    found = _SCALE_APART.search(text)
    return POWERS[found[1].lower()] if found else None


@lru_cache(maxsize=1024)
def _named(name: str, outer: Unit) -> Unit | None:
    """The unit of the figures under a field's name. None if they are parts of a date."""
    words = [word.lower() for word in _WORD.findall(name)]
    if not any(word.isalpha() or word == "%" for word in words):
        return outer
    if _DATE_PARTS.issuperset(words):
        return None
    power: int | None = None
    currency: Currency = ()
    for place, word in enumerate(words):
        currency = currency or currency_of(word.upper())
        singular = "percent" if word == "percentage" else word.removesuffix("s")
        # One letter is a scale only at the end of a longer name, and `ms` is no plural of it.
        if len(singular) > 1 or word == "%" or (word in "kmb" and 0 < place == len(words) - 1):
            power = POWERS.get(singular, power)
        if word == "basis" and "points" in words:
            power = POWERS["bp"]
        if word in ("cents", "pence"):
            power, currency = -2, currency or (*currency_of("$"), "EUR", "GBP")
    is_rate = power is not None and power < 0 and not {"cents", "pence"}.intersection(words)
    return Unit(
        power=outer.power if power is None else power,
        nearby_power=outer.nearby_power,
        currency=() if is_rate else currency or outer.currency,
        measure="" if words[-1] in _COUNTS else None,
        is_amount=not is_rate and (_AMOUNTS.issuperset(words) or bool(currency)),
        is_year=words[-1] in ("year", "fy") and len(words) <= 2,
    )


def _said_by_fields(fields: Mapping[Any, Any], unit: Unit) -> Unit:
    """What fields such as `unit` and `currency` say of the figures beside them."""
    for name, text in fields.items():
        if isinstance(text, Mapping) and name in ("meta", "metadata"):
            unit = _said_by_fields(text, unit)
        elif isinstance(text, str) and str(name).lower() in _UNIT_FIELDS:
            said = _named(f"in {text[:_LOOK_BACK]}", Unit()) or Unit()
            unit = unit._replace(
                nearby_power=said.power or unit.nearby_power,
                currency=said.currency or unit.currency,
            )
        elif isinstance(text, str) and (power := scale_apart(text)):
            unit = unit._replace(nearby_power=unit.nearby_power or power)
    return unit


def _rows(text: str) -> list[dict[str, str]] | None:
    """A table's rows by the names of its columns, if the text is a table."""
    head, *lines = text.strip().splitlines()
    if not lines or not (border := _CELL_BORDER.search(head)):
        return None
    names, *rows = (line.split(border[0]) for line in (head, *lines))
    if len(set(filter(None, names))) < len(list(filter(None, names))):
        return None
    if any(len(row) != len(names) for row in rows) or _DIGIT.search(head):
        return None
    return [dict(zip(names, row, strict=True)) for row in rows]


def _in_text(text: str, unit: Unit) -> Iterator[tuple[Unit, Decimal]]:
    unit = unit._replace(nearby_power=scale_apart(text) or unit.nearby_power)
    readings = {thousands_joined(plain := quantities_only(text)), plain}
    # A comma may as well part the cells of a row, and a space the thousands.
    if plain.count(",") > 1:
        readings.add(re.sub(r"(?<![\w$€£¥₹,.])\d+(?:[,.]\d+){2,}", _cells, plain))
    for reading in readings:
        for number in numbers_in(reading):
            start = number.span[0]
            name = _NAME_BEFORE.search(reading, max(0, start - _LOOK_BACK), start)
            if (own := _named(name[1], unit) if name else unit) is None:
                continue
            if number.power:
                own = Unit(number.power, currency=() if number.is_rate else own.currency)
            own = own._replace(
                currency=number.currency or own.currency,
                measure=own.measure if number.unit is None else number.unit,
                is_amount=own.is_amount or bool(number.currency),
                is_year=is_year(reading, number) and (own.is_year or not (name or text.isdigit())),
            )
            yield own, number.digits.copy_abs()


def _cells(row: re.Match[str]) -> str:
    return row[0].replace(",", ";")


def _figures(value: Any, unit: Unit) -> Iterator[tuple[Unit, Decimal]]:
    if isinstance(value, str):
        if not _DIGIT.search(value):
            return
        parsed = parse_result(value) if value.startswith(("{", "[")) else _rows(value)
        if isinstance(parsed, (Mapping, list)):
            yield from _figures(parsed, unit)
        else:
            yield from _in_text(value, unit)
    elif isinstance(value, Mapping):
        unit = _said_by_fields(value, unit)
        for name, member in value.items():
            yield from _figures(str(name), Unit())
            if (inner := _named(str(name), unit)) is not None:
                yield from _figures(member, inner)
            elif isinstance(member, Mapping):
                yield from _figures(member, unit)
    elif isinstance(value, Sequence):
        for item in value:
            yield from _figures(item, unit)
    elif type(value) is int or (isinstance(value, float) and isfinite(value)):
        yield unit, Decimal(value if isinstance(value, int) else str(value)).copy_abs()


def figures_in(results: Iterable[Any]) -> dict[Unit, list[Decimal]]:
    """The digits of every figure, in order, by unit. Signs are left out: "a loss of 5" is -5."""
    by_unit = defaultdict(set)
    for result in results:
        for unit, digits in _figures(result, Unit()):
            by_unit[unit].add(digits)
    return {unit: sorted(digits) for unit, digits in by_unit.items()}
