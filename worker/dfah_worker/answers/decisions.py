"""Reads the decision out of an agent's answer. It never guesses."""

import re
from collections.abc import Collection, Iterable

from dfah_protocol.records.episode import NO_PARSE, Decision, ParseProvenance, marker_parse
from dfah_protocol.records.suite import normal_label

_MARKER = re.compile(
    r"^[^\S\n]*DECISION\s*+:\s*+([A-Za-z][A-Za-z0-9_]*)[^\S\n]*+[.!]?[^\S\n]*$",
    re.IGNORECASE | re.MULTILINE,
)


def marked_label(text: str, labels: Collection[str]) -> str | None:
    markers = _MARKER.findall(text)
    if len(markers) == 1 and (label := str(markers[0]).lower()) in labels:
        return label
    return None


def parse_decision(
    text: str, allowed_labels: Iterable[str]
) -> tuple[Decision | None, ParseProvenance]:
    """The decision, if exactly one line reads `DECISION: label` and the label is allowed."""
    labels = set(map(normal_label, allowed_labels))
    if len(labels) < 2:
        raise ValueError("allowed_labels needs at least two distinct labels")
    label = marked_label(text, labels)
    if label is None:
        return None, NO_PARSE
    return Decision(label=label), marker_parse(label)
