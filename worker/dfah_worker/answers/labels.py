"""Finds the label in a typed answer. It never guesses."""

from collections.abc import Collection, Iterable
from enum import Enum

from dfah_protocol.records.suite import normal_label
from dfah_tracing.values import decoded
from dfah_worker.answers.content import answer_text, json_fields, member
from dfah_worker.answers.reasoning import without_reasoning

_FIELDS = ("decision", "label")


def typed_label(answer: object, labels: Collection[str] = ()) -> str | None:
    """The label that an answer is, or holds in a field `decision` or `label`, also as JSON text."""
    if isinstance(answer, (Enum, bool)):
        return _bare(answer)
    fields: Iterable[tuple[str, object]] = [(name, member(answer, name)) for name in _FIELDS]
    if all(value is None for _, value in fields) and (text := answer_text(answer)) is not None:
        text = without_reasoning(text).strip()
        if not text.startswith("{"):
            return _bare(decoded(text) if text.startswith('"') else text)
        fields = json_fields(text)
    found = labels_in_fields(fields, labels)
    return found.pop() if len(found) == 1 else None


def labels_in_fields(
    fields: Iterable[tuple[str, object]], labels: Collection[str]
) -> set[str | None]:
    """Beside a `decision`, a `label` may mean something else, unless it is one of the labels."""
    given = [
        (name, _bare(value)) for name, value in fields if name in _FIELDS and value is not None
    ]
    has_decision = any(name == "decision" for name, _ in given)
    return {
        label for name, label in given if name == "decision" or not has_decision or label in labels
    }


def _bare(value: object) -> str | None:
    if isinstance(value, Enum):
        value = value.value if isinstance(value.value, str) else value.name
    if isinstance(value, (str, bool)) and (label := normal_label(str(value))).isidentifier():
        return label
    return None
