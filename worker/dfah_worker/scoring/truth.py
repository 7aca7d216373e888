"""A case's ground truth: read from its metadata, and kept from the agent."""

import re
from collections.abc import Callable, Collection, Sequence
from decimal import Decimal
from typing import Any, NamedTuple

from dfah_protocol.errors import ConfigurationError
from dfah_protocol.formats.plan import Scorer
from dfah_protocol.log import log
from dfah_protocol.records.suite import Case, Suite, normal_label, value_type
from dfah_protocol.scores import (
    ACCURACY,
    ANSWER_TYPE,
    EXPECTED,
    EXPECTED_TOOLS,
    RELATIVE_TOLERANCE,
    SCORE_DOUBTS,
    TOLERANCE,
    UNCLEAR_TOLERANCE,
    VALUE_TYPES,
)
from dfah_worker.answers.numbers import EXACT
from dfah_worker.answers.quantities import Quantity
from dfah_worker.answers.units import common_currency
from dfah_worker.answers.values import normal_value

# YAML reads these words as booleans, so a boolean stands for any of them.
_WORDS = {True: ("yes", "true", "on"), False: ("no", "false", "off")}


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


def _given(case: Case, key: str) -> Any:
    return None if (value := case.metadata.get(key)) == "" else value


def _number(case: Case, key: str) -> Quantity:
    given = _given(case, key)
    number = normal_value(str(0 if given is None else given), "number")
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


def _spellings(answer: object) -> tuple[str, ...]:
    return _WORDS[answer] if isinstance(answer, bool) else (str(answer),)


def expected_answer(case: Case, labels: Collection[str]) -> Expected | None:
    """None if the case has no expected answer. ValueError if no answer could meet it."""
    if case.metadata.get(ANSWER_TYPE) not in (None, "label", *VALUE_TYPES):
        raise ValueError(f"{ANSWER_TYPE} must be label, number or text")
    if (given := _given(case, EXPECTED)) is None:
        return None
    kind = value_type(case)
    choices = given if isinstance(given, (list, tuple)) and kind != "number" else [given]
    if not choices or not all(isinstance(each, (str, int, float)) for each in choices):
        raise ValueError(f"{EXPECTED} must be one number, or one or more labels or texts")
    if kind == "number":
        number = _number(case, EXPECTED)
        absolute, relative = _number(case, TOLERANCE), _number(case, RELATIVE_TOLERANCE)
        if min(absolute.value, relative.value) < 0:
            raise ValueError("a tolerance cannot be negative")
        tolerance = max(absolute.value, relative.value * abs(number.value))
        return Expected((number,), tolerance, _is_unclear(number, absolute, relative))
    words = [word for each in choices for word in _spellings(each)]
    if kind == "text":
        return Expected(tuple(normal_value(word, kind) or "" for word in words))
    if not (allowed := tuple(word for word in map(normal_label, words) if word in labels)):
        raise ValueError(
            f"{EXPECTED} is none of the suite's decisions; for a value, set {ANSWER_TYPE} to "
            "number or text"
        )
    return Expected(allowed)


def expected_tools(case: Case) -> frozenset[str] | None:
    if (given := _given(case, EXPECTED_TOOLS)) is None:
        return None
    names = re.findall(r"""[^\s,;|\[\]"']+""", given) if isinstance(given, str) else given
    if not isinstance(names, (list, tuple)) or not all(isinstance(name, str) for name in names):
        raise ValueError(f"{EXPECTED_TOOLS} must list the names of tools")
    return frozenset(names)


def check_truth(pins: Sequence[Scorer], suite: Suite) -> None:
    """Find a flaw in the ground truth now, and not after every episode has been paid for."""
    labels = set(map(normal_label, suite.decisions))
    if not pins and any(EXPECTED in case.metadata and not value_type(case) for case in suite.cases):
        hint = "with no scorer, an adapter can read it in case.metadata; add --scorers accuracy"
        log.warning("expected_not_scored", hint=hint)
    for pin in pins:
        if pin.name == ACCURACY:
            _require_some(pin, suite, EXPECTED, lambda case: expected_answer(case, labels))
            _warn_of_tolerances(suite, labels)
        elif pin.name in ("tool_precision", "tool_recall"):
            _require_some(pin, suite, EXPECTED_TOOLS, expected_tools)


def _warn_of_tolerances(suite: Suite, labels: Collection[str]) -> None:
    unclear = [
        case.effective_case_id
        for case in filter(value_type, suite.cases)
        if (expected := expected_answer(case, labels)) and expected.has_unclear_tolerance
    ]
    if unclear:
        hint = SCORE_DOUBTS[UNCLEAR_TOLERANCE]
        log.warning(UNCLEAR_TOLERANCE, cases=len(unclear), first=unclear[0], hint=hint)


def _require_some(pin: Scorer, suite: Suite, key: str, read: Callable[..., object]) -> None:
    has_truth = False
    for case in suite.cases:
        try:
            has_truth |= read(case) is not None
        except ValueError as error:
            raise ConfigurationError(f"case {case.effective_case_id!r}: {error}") from None
    if not has_truth:
        raise ConfigurationError(
            f"the scorer {pin.name} needs `{key}` in the metadata of a case, and none has it"
        )
