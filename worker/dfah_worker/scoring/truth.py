"""A case's ground truth: read from its metadata, and kept from the agent."""

import re
from collections.abc import Callable, Collection, Sequence
from typing import Any

from dfah_protocol.errors import ConfigurationError
from dfah_protocol.formats.plan import Scorer
from dfah_protocol.log import log
from dfah_protocol.records.suite import Case, Suite, is_free_text, normal_label, value_type
from dfah_protocol.scores import (
    ACCURACY,
    ANSWER_TYPE,
    EXPECTED,
    EXPECTED_FACTS,
    EXPECTED_TOOLS,
    FREE_TEXT,
    RETENTION,
    SCORE_DOUBTS,
    TOOL_PRECISION,
    TOOL_RECALL,
    UNCLEAR_TOLERANCE,
    VALUE_TYPES,
)
from dfah_worker.answers.values import normal_value
from dfah_worker.scoring.expected import Expected, expected_number
from dfah_worker.scoring.facts import expected_facts

# YAML reads these words as booleans, so a boolean stands for any of them.
_WORDS = {True: ("yes", "true", "on"), False: ("no", "false", "off")}


def _given(case: Case, key: str) -> Any:
    return None if (value := case.metadata.get(key)) == "" else value


def _spellings(answer: object) -> tuple[str, ...]:
    return _WORDS[answer] if isinstance(answer, bool) else (str(answer),)


def expected_answer(case: Case, labels: Collection[str]) -> Expected | None:
    """None if the case has no expected answer. ValueError if no answer could meet it."""
    if case.metadata.get(ANSWER_TYPE) not in (None, "label", FREE_TEXT, *VALUE_TYPES):
        raise ValueError(f"{ANSWER_TYPE} must be label, number, text or free_text")
    if is_free_text(case) or (given := _given(case, EXPECTED)) is None:
        return None
    kind = value_type(case)
    choices = given if isinstance(given, (list, tuple)) and kind != "number" else [given]
    if not choices or not all(isinstance(each, (str, int, float)) for each in choices):
        raise ValueError(f"{EXPECTED} must be one number, or one or more labels or texts")
    if kind == "number":
        return expected_number(case.metadata, EXPECTED)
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
        hint = "with no scorer, an adapter can read it in case.metadata; add --scorer accuracy"
        log.warning("expected_not_scored", hint=hint)
    if all(pin.name != RETENTION for pin in pins) and any(
        case.turns and EXPECTED_FACTS in case.metadata for case in suite.cases
    ):
        log.warning("facts_not_scored", hint=f"add --scorer {RETENTION}")
    for pin in pins:
        if pin.tasks and (unknown := set(pin.tasks) - {case.task for case in suite.cases}):
            raise ConfigurationError(
                f"the rubric lists the task {min(unknown)!r}, which no case of the suite has"
            )
        if pin.name == ACCURACY:
            _require_some(pin, suite, EXPECTED, lambda case: expected_answer(case, labels))
            _warn_of_tolerances(suite, labels)
        elif pin.name == RETENTION:
            _require_some(pin, suite, EXPECTED_FACTS, lambda case: expected_facts(case) or None)
        elif pin.name in (TOOL_PRECISION, TOOL_RECALL):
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
