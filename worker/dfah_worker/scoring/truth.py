"""A case's ground truth: read from its metadata, and kept from the agent."""

import re
from collections.abc import Callable, Collection, Sequence
from decimal import Decimal
from typing import Any, NamedTuple

from dfah_protocol.errors import ConfigurationError
from dfah_protocol.formats.plan import Scorer
from dfah_protocol.records.suite import Case, Suite, normal_label, value_type
from dfah_protocol.scores import (
    ACCURACY,
    ANSWER_TYPE,
    EXPECTED,
    EXPECTED_TOOLS,
    RELATIVE_TOLERANCE,
    TOLERANCE,
    VALUE_TYPES,
)
from dfah_worker.answers.values import normal_value

# YAML reads these words as booleans, so a boolean stands for any of them.
_WORDS = {True: ("yes", "true", "on"), False: ("no", "false", "off")}


class Expected(NamedTuple):
    answers: tuple[Decimal | str, ...]
    tolerance: Decimal = Decimal(0)

    def is_met_by(self, answer: Decimal | str | None) -> bool:
        if isinstance(answer, Decimal) and isinstance(self.answers[0], Decimal):
            return abs(answer - self.answers[0]) <= self.tolerance
        return answer in self.answers


def _given(case: Case, key: str) -> Any:
    return None if (value := case.metadata.get(key)) == "" else value


def _number(case: Case, key: str) -> Decimal:
    given = _given(case, key)
    number = normal_value(str(0 if given is None else given), "number")
    if not isinstance(number, Decimal):
        raise ValueError(f"{key} must be one number")
    return number


def expected_answer(case: Case, labels: Collection[str]) -> Expected | None:
    """None if the case has no expected answer. ValueError if no answer could meet it."""
    if case.metadata.get(ANSWER_TYPE) not in (None, "label", *VALUE_TYPES):
        raise ValueError(f"{ANSWER_TYPE} must be label, number or text")
    if (given := _given(case, EXPECTED)) is None:
        return None
    if not isinstance(given, (str, int, float)):
        raise ValueError(f"{EXPECTED} must be one label, number or text")
    kind = value_type(case)
    if kind == "number":
        number = _number(case, EXPECTED)
        absolute, relative = _number(case, TOLERANCE), _number(case, RELATIVE_TOLERANCE)
        if min(absolute, relative) < 0:
            raise ValueError("a tolerance cannot be negative")
        return Expected((number,), max(absolute, relative * abs(number)))
    words = _WORDS[given] if isinstance(given, bool) else (str(given),)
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
    for pin in pins:
        if pin.name == ACCURACY:
            _require_some(pin, suite, EXPECTED, lambda case: expected_answer(case, labels))
        elif pin.name in ("tool_precision", "tool_recall"):
            _require_some(pin, suite, EXPECTED_TOOLS, expected_tools)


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
