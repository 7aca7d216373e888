"""A right answer, and how near to it another must be."""

from collections.abc import Mapping
from decimal import Decimal
from typing import Any, NamedTuple

from dfah_protocol.scores import RELATIVE_TOLERANCE, TOLERANCE
from dfah_worker.answers.numbers import EXACT
from dfah_worker.answers.quantities import Quantity
from dfah_worker.answers.units import common_currency
from dfah_worker.answers.values import normal_value


class Expected(NamedTuple):
    answers: tuple[Quantity | str, ...]
    tolerance: Decimal = Decimal(0)
    has_unclear_tolerance: bool = False

    def is_met_by(self, answer: Quantity | str | None) -> bool:
        right = self.answers[0]
        if not isinstance(answer, Quantity) or not isinstance(right, Quantity):
            return answer in self.answers
        # A currency or unit that only one of them states contradicts nothing.
        return (
            common_currency(answer.currency, right.currency) is not None
            and (answer.unit == right.unit or not answer.unit or not right.unit)
            and EXACT.subtract(answer.value, right.value).copy_abs() <= self.tolerance
        )


def _number(fields: Mapping[str, Any], key: str) -> Quantity:
    given = fields.get(key)
    number = normal_value(str(0 if given in (None, "") else given), "number")
    if not isinstance(number, Quantity):
        raise ValueError(
            f"{key} must be one number with a plain sign, scale and unit, such as -1250.5, "
            "12.5% or $4.2bn"
        )
    return number


def _is_unclear(right: Quantity, absolute: Quantity, relative: Quantity) -> bool:
    """Whether a tolerance was probably meant in another unit than the one that it is read in."""
    if relative.value >= 1 and not relative.power:
        return True
    if not absolute.value:
        return False
    if absolute.power:  # 2% beside 1,234 is read as 0.02.
        return absolute.power < 0 <= right.power and not absolute.currency and abs(right.value) > 1
    if right.power < 0:  # 0.5 beside 12.5% is read as 50 points.
        return absolute.value > Decimal(1).scaleb(right.power)
    if right.power > 0:  # 0.1 beside $4.2bn is read as ten cents.
        return absolute.value < 1
    return 0 < abs(right.value) < min(Decimal(1), absolute.value)


def expected_number(fields: Mapping[str, Any], key: str) -> Expected:
    """The number under this key, with the tolerances beside it."""
    number = _number(fields, key)
    absolute, relative = _number(fields, TOLERANCE), _number(fields, RELATIVE_TOLERANCE)
    if min(absolute.value, relative.value) < 0:
        raise ValueError("a tolerance cannot be negative")
    tolerance = max(absolute.value, relative.value * abs(number.value))
    return Expected((number,), tolerance, _is_unclear(number, absolute, relative))
