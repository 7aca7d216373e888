"""A case's ground truth: read from its metadata, and kept from the agent."""

import re
from collections.abc import Collection
from decimal import Decimal
from typing import Any, NamedTuple

from dfah_protocol.records.suite import Case, normal_label, value_type
from dfah_protocol.scores import (
    ANSWER_TYPE,
    EXPECTED,
    EXPECTED_TOOLS,
    RELATIVE_TOLERANCE,
    TOLERANCE,
    TRUTH_KEYS,
    VALUE_TYPES,
)
from dfah_worker.scoring.values import normal_value

# YAML reads these words as booleans, so a boolean stands for any of them.
_WORDS = {True: ("yes", "true", "on"), False: ("no", "false", "off")}


class Expected(NamedTuple):
    answers: tuple[Decimal | str, ...]
    tolerance: Decimal = Decimal(0)

    def is_met_by(self, answer: Decimal | str | None) -> bool:
        if isinstance(answer, Decimal) and isinstance(self.answers[0], Decimal):
            return abs(answer - self.answers[0]) <= self.tolerance
        return answer in self.answers


def without_truth(case: Case) -> Case:
    if TRUTH_KEYS.isdisjoint(case.metadata):
        return case
    metadata = {key: value for key, value in case.metadata.items() if key not in TRUTH_KEYS}
    return case.model_copy(update={"metadata": metadata})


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
