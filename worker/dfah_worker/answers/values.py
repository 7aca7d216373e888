"""Answers that are a value, and not one of a suite's labels."""

import re
import unicodedata

from dfah_protocol.canonical import bytes_hash
from dfah_protocol.scores import VALUE_TYPES
from dfah_worker.answers.content import json_fields
from dfah_worker.answers.markup import LINE_START
from dfah_worker.answers.quantities import Quantity, sole_quantity
from dfah_worker.answers.reasoning import without_reasoning

_FLAGS = re.IGNORECASE | re.MULTILINE
# A value may have a line of its own, unless a bullet there could be taken for a minus.
_VALUE = r"[ \t*_`]*+:(?:[ \t\r*_`]*+\n\s*+(?![-+] )(?=.*\s*+\Z))?(.*)$"
_MARKER = re.compile(rf"^[ \t*_`#>]*+(?:ANSWER|DECISION){_VALUE}", _FLAGS)
_LOOSE_MARKER = re.compile(rf"^{LINE_START}[*_`]*+(?:FINAL[ _])?ANSWER{_VALUE}", _FLAGS)
_ANSWER_TAG = re.compile(r"</?(?:answer|final_answer)>", re.IGNORECASE)
_DECORATION = " *_`\"'“”‘’.!"
# Fields beside `answer` that would change what it means.
_QUALIFIER = re.compile(r"unit|scale|currency|magnitude|multiplier|sign|direction")


def normal_value(text: str, kind: str) -> Quantity | str | None:
    if kind == "number":
        return sole_quantity(text.strip(" \r*_`"))
    words = unicodedata.normalize("NFKC", text).casefold().split()
    return " ".join(words).strip(_DECORATION) or None


def marked_value(output: str, kind: str) -> Quantity | str | None:
    """The value on the one line that reads `ANSWER: value`, or in the JSON field `answer`."""
    text = _ANSWER_TAG.sub("\n", without_reasoning(output))
    if len(markers := _MARKER.findall(text)) > 1:
        return None
    others = _LOOSE_MARKER.findall(text)
    fields = list(json_fields(text))
    if not any(_QUALIFIER.search(name) for name, _ in fields):
        others += [value for name, value in fields if name == "answer" and isinstance(value, str)]
    values = [normal_value(each, kind) for each in dict.fromkeys(markers + others)]
    # Beside a marker, a looser line counts only if it gives another value.
    if markers:
        values[1:] = filter(None, values[1:])
    return values[0] if len({each and _identity(each) for each in values}) == 1 else None


def _identity(value: Quantity | str) -> str:
    if isinstance(value, str):
        return value
    # As a ratio, 1.20 and 1.2 are one value, and so are 0 and -0.
    ratio = "{:x}/{:x}".format(*value.value.as_integer_ratio())
    # Dollars go unmarked: stored runs hold one hash for `$5m` and `5m`, and may yet be continued.
    currency = [code for code in value.currency[:1] if code != "USD"]
    return " ".join(filter(None, [ratio, *currency, value.unit]))


def value_behind(decision: str, output: str) -> str | None:
    """The value as it was understood, if this output is one that gives the decision."""
    for kind in VALUE_TYPES:
        if value_decision(output, kind) == decision and (value := marked_value(output, kind)):
            if isinstance(value, str):
                return value
            return " ".join(filter(None, [f"{value.value:f}", *value.currency[:1], value.unit]))
    return None


def value_decision(output: str, kind: str) -> str | None:
    """A label for the value. It is a hash, since a value is content and evidence holds none."""
    if (value := marked_value(output, kind)) is None:
        return None
    return f"value_{bytes_hash(_identity(value).encode(errors='replace'))[:16]}"
