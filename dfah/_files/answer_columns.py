"""Warns of a column that looks like the answer and would reach the agent."""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from functools import lru_cache
from pathlib import Path
from typing import Any

from dfah._files.text import normal_name
from dfah_protocol.log import log
from dfah_protocol.recording import RECORDING_KEY
from dfah_protocol.records.suite import Case, Suite, normal_label
from dfah_protocol.scores import ANSWER_TYPE, EXPECTED, TRUTH_KEYS

# These name an answer wherever they stand in a name.
_ALWAYS = r"answers?|solutions?|ground_?truths?|gold(en)?|ideal|rationales?|gt"
# These have other meanings beside other words: a target account, an expected date.
_ALONE = (
    r"targets?|labels?|references?|outputs?|completions?|responses?|truth|expected|correct"
    r"|explanation|justification|patch|verdict|decision|chosen|ans|class"
)
_BEFORE = r"(true|correct|expected|reference|target|final|best|right|human|test|mc\d|class)"
_AFTER = r"(key|idx|index|ids?|text|scores|value|letter|name|option|choice|results?|\d+)"
# What an agent should do.
_STEPS = r"calls?|tools?|tool_use|actions?|trajectory|steps|sql"
_ANSWER = re.compile(
    rf"(.*_)?({_ALWAYS})(_.*|\d+)?|({_BEFORE}_)*({_ALONE})(_{_AFTER}|\d+)*|correct_.*"
    rf"|(expected|reference)_(.*_)?({_STEPS})|evaluation_criteria|rubrics?"
)
# These say how to answer.
_HARMLESS = re.compile(r".*answer_(type|format|choices|options|units?|instructions?)")
# A column of these is as likely a fact about the case.
_TWO_WAY = {"yes", "no", "true", "false"}
_NOT_SHOWN = TRUTH_KEYS | {ANSWER_TYPE, RECORDING_KEY}
_DEEPEST = 3
_CASES_LOOKED_AT = 2000


@lru_cache(maxsize=1024)
def is_answer_name(name: str) -> bool:
    name = re.sub(r"\W+", "_", normal_name(name[:100])).strip("_")
    return bool(_ANSWER.fullmatch(name)) and not _HARMLESS.fullmatch(name)


def _members(value: Any, where: str, depth: int = 1) -> Iterator[tuple[str, str, Any]]:
    if isinstance(value, Mapping) and depth <= _DEEPEST:
        for key, member in value.items():
            yield f"{where}.{key}", key, member
            yield from _members(member, f"{where}.{key}", depth + 1)


def _shown(case: Case) -> Iterator[tuple[str, str, Any]]:
    """What an agent can read: where each value is, its key and the value."""
    yield from _members(case.input, "input")
    if case.metadata:
        visible = {key: value for key, value in case.metadata.items() if key not in _NOT_SHOWN}
        yield from _members(visible, "metadata")


def _holds_answers(values: Sequence[tuple[Any, Any]], labels: set[str]) -> bool:
    """Whether a column repeats the ground truth, or else holds nothing but decisions."""
    if not all(isinstance(value, (str, int, float)) for value, _ in values):
        return False
    seen = {normal_label(str(value)) for value, _ in values}
    known = [(value, truth) for value, truth in values if truth is not None]
    if known:
        return len(seen) > 1 and all(str(value) == str(truth) for value, truth in known)
    return len(seen) > 1 and seen <= labels - _TWO_WAY


def answer_columns(suite: Suite) -> list[str]:
    found: dict[str, None] = {}
    values: defaultdict[str, list[tuple[Any, Any]]] = defaultdict(list)
    for position, case in enumerate(suite.cases):
        for where, key, value in _shown(case):
            if value is None or value == "":
                continue
            if is_answer_name(key):
                found[where] = None
            elif position < _CASES_LOOKED_AT:
                values[where].append((value, case.metadata.get(EXPECTED)))
    labels = set(map(normal_label, suite.decisions))
    return [*found, *(where for where in values if _holds_answers(values[where], labels))]


def warn_of_answers(path: Path, suite: Suite) -> None:
    if columns := answer_columns(suite):
        hint = (
            "it looks like the answer, and the agent would see it; if it is, say which columns "
            "are what in the suite, as in `columns: {input: question, expected: answer}`"
        )
        names = ", ".join(columns[:20])
        log.warning("answer_reaches_agent", file=str(path), columns=names, hint=hint)
