"""Reads the decision out of an agent's answer. It never guesses."""

import re
from collections.abc import Collection, Iterable

from dfah_protocol.records.episode import NO_PARSE, Decision, ParseProvenance, marker_parse
from dfah_protocol.records.suite import normal_label
from dfah_worker.answers.content import json_fields
from dfah_worker.answers.labels import labels_in_fields, typed_label
from dfah_worker.answers.markup import LINE_START, without_markup
from dfah_worker.answers.reasoning import without_reasoning

_MARKER = re.compile(
    r"^[^\S\n]*DECISION\s*+:\s*+([A-Za-z][A-Za-z0-9_]*)[^\S\n]*+[.!]?[^\S\n]*$",
    re.IGNORECASE | re.MULTILINE,
)
_LABEL = r"""["'“‘\[]?(?P<label>[a-z][a-z0-9_]*+)["'”’\]]?"""
_LINE_END = r"[^\S\n]*+[.!]?[^\S\n]*+[#✅✓✔🚨⚠]*+[^\S\n]*+$"
_NAME = r"(?:(?:my|the) )?(?:(?:final|revised|updated|corrected) )?decision[^\S\n]*+"
_FLAGS = re.IGNORECASE | re.MULTILINE
_DECORATED = re.compile(rf"^{LINE_START}{_NAME}[:：]\s*+{_LABEL}(?P<whole>{_LINE_END})?", _FLAGS)
_UNDER_HEADING = re.compile(rf"^#++ {_NAME}\n\s*+{_LABEL}{_LINE_END}", _FLAGS)
_ALONE = re.compile(rf"{LINE_START}{_LABEL}{_LINE_END}", re.IGNORECASE)
_TAGGED = re.compile(rf"<decision>\s*+{_LABEL}\s*+</decision>", re.IGNORECASE)
# A marker that is the answer's last sentence, on the line of the one before it.
_LAST_SENTENCE = re.compile(rf"[.!] ++(?-i:DECISION): *+{_LABEL}[.!]?\s*+\Z", re.IGNORECASE)
# The only marker of a line, at its end. A line with two is repeating the instructions.
_AFTERTHOUGHT = re.compile(rf"^(?>.*?(?-i:DECISION):) *+{_LABEL}{_LINE_END}", _FLAGS)


def marked_label(text: str, labels: Collection[str], *, decorated: bool = False) -> str | None:
    """The one decision that an answer gives outside its reasoning, if it is among the labels."""
    text = without_reasoning(text)
    strict = _strict_label(text, labels)
    # The usual answer has one plain marker, and nothing that could contradict it.
    if strict and text.lower().count("decision") == 1 and "{" not in text:
        return strict
    plain = without_markup(text)
    markers = [(found["label"].lower(), found["whole"]) for found in _DECORATED.finditer(plain)]
    stated: set[str | None] = {label for label, whole in markers if whole is not None}
    if not decorated:
        return strict if stated.intersection(labels) <= {strict} else None
    stated |= labels_in_fields(json_fields(text), labels)
    for form in (_UNDER_HEADING, _TAGGED, _LAST_SENTENCE):
        stated |= set(map(str.lower, form.findall(plain))).intersection(labels)
    if not stated:
        alone = _ALONE.fullmatch(plain.strip())
        stated = {alone["label"].lower() if alone else typed_label(text, labels)}
    # These are too loose to be the decision, but they can contradict it.
    hinted = {label for label, _ in markers} | set(map(str.lower, _AFTERTHOUGHT.findall(plain)))
    if len(stated | hinted.intersection(labels)) == 1 and (label := stated.pop()) in labels:
        return label
    return None


def _strict_label(text: str, labels: Collection[str]) -> str | None:
    markers = _MARKER.findall(text)
    if len(markers) == 1 and (label := str(markers[0]).lower()) in labels:
        return label
    return None


def parse_decision(
    text: str, allowed_labels: Iterable[str]
) -> tuple[Decision | None, ParseProvenance]:
    """The decision, if exactly one line outside the reasoning reads `DECISION: allowed_label`."""
    labels = set(map(normal_label, allowed_labels))
    if len(labels) < 2:
        raise ValueError("allowed_labels needs at least two distinct labels")
    label = _strict_label(without_reasoning(text), labels)
    if label is None:
        return None, NO_PARSE
    return Decision(label=label), marker_parse(label)
