"""Finds the label in a typed answer. It never guesses."""

from collections.abc import Mapping
from enum import Enum

from dfah_protocol.records.suite import normal_label
from dfah_tracing.values import decoded

_FIELDS = ("decision", "label")


def typed_label(answer: object) -> str | None:
    """The label that an answer is, or holds in a field `decision` or `label`, also as JSON text."""
    if isinstance(answer, str) and not isinstance(answer, Enum):
        parsed = decoded(answer)
        answer = parsed if isinstance(parsed, (str, Mapping)) else answer
    if (label := _bare(answer)) is not None:
        return label
    for name in _FIELDS:
        value = answer.get(name) if isinstance(answer, Mapping) else getattr(answer, name, None)
        if value is not None:
            return _bare(value)
    return None


def _bare(value: object) -> str | None:
    if isinstance(value, Enum):
        value = value.value if isinstance(value.value, str) else value.name
    if isinstance(value, (str, bool)) and (label := normal_label(str(value))).isidentifier():
        return label
    return None
