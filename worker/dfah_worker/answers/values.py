"""Answers that are a value, and not one of a suite's labels."""

import re
import unicodedata
from decimal import Decimal

from dfah_protocol.canonical import bytes_hash
from dfah_worker.answers.numbers import sole_number
from dfah_worker.answers.reasoning import without_reasoning

_MARKER = re.compile(
    r"^[ \t*_`#>]*(?:ANSWER|DECISION)[ \t*_`]*:(.*)$", re.IGNORECASE | re.MULTILINE
)
_DECORATION = " *_`\"'“”‘’.!"


def normal_value(text: str, kind: str) -> Decimal | str | None:
    if kind == "number":
        return sole_number(text.strip(" \r*_`"))
    words = unicodedata.normalize("NFKC", text).casefold().split()
    return " ".join(words).strip(_DECORATION) or None


def marked_value(output: str, kind: str) -> Decimal | str | None:
    """The value on the one line that reads `ANSWER: value`."""
    markers = _MARKER.findall(without_reasoning(output))
    return normal_value(markers[0], kind) if len(markers) == 1 else None


def value_decision(output: str, kind: str) -> str | None:
    """A label for the value. It is a hash, since a value is content and evidence holds none."""
    if (value := marked_value(output, kind)) is None:
        return None
    # As a ratio, 1.20 and 1.2 are one value, and so are 0 and -0.
    text = value if isinstance(value, str) else "{:x}/{:x}".format(*value.as_integer_ratio())
    return f"value_{bytes_hash(text.encode(errors='replace'))[:16]}"
