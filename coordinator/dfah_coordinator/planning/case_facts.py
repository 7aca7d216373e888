"""What a plan keeps of its cases' metadata: the expected label, and the fields to slice by."""

import json
import re
from collections.abc import Mapping, Sequence
from difflib import get_close_matches
from typing import Any

from dfah_protocol.errors import ConfigurationError
from dfah_protocol.formats.slices import SliceField
from dfah_protocol.records.suite import Case, Suite, is_free_text, normal_label, value_type
from dfah_protocol.redaction import has_secret
from dfah_protocol.scores import EXPECTED, spellings

MOST_SLICES = 200
LONGEST_SLICE = 80


def expected_labels(suite: Suite, cases: Sequence[Case]) -> tuple[str | None, ...]:
    """Empty if no case has one."""
    labels = set(map(normal_label, suite.decisions))

    def label_of(case: Case) -> str | None:
        given = case.metadata.get(EXPECTED)
        if not isinstance(given, (str, int)) or value_type(case) or is_free_text(case):
            return None
        return next((w for w in map(normal_label, spellings(given)) if w in labels), None)

    found = tuple(map(label_of, cases))
    return found if any(found) else ()


def slice_fields(suite: Suite, cases: Sequence[Case]) -> tuple[SliceField, ...]:
    if not suite.slice_by:
        return ()
    keys = sorted({key for case in suite.cases for key in _fields(case)})
    return tuple(_slice_field(name, _keys_for(name, keys), cases) for name in suite.slice_by)


def _fields(case: Case) -> Mapping[str, Any]:
    """A table with no `input` column gives all its columns to the input."""
    return {**case.input, **case.metadata} if isinstance(case.input, Mapping) else case.metadata


def _loose(name: str) -> str:
    """A table's heading `Risk Tier` becomes the key `risk_tier`, and either may be named."""
    return re.sub(r"[\W_]+", "", name).casefold()


def _keys_for(name: str, keys: list[str]) -> list[str]:
    if found := [key for key in keys if _loose(key) == _loose(name)]:
        return sorted(found, key=lambda key: key != name)
    close = get_close_matches(name, keys, 1)
    remedy = f"is {close[0]!r} meant?" if close else "put it under `metadata`, or take it out"
    raise ConfigurationError(f"slice_by names {name!r}, which no case has; {remedy}")


def _slice_field(name: str, keys: list[str], cases: Sequence[Case]) -> SliceField:
    values = tuple(_slice_of(case, name, keys) for case in cases)
    distinct = set(filter(None, values))
    if len(distinct) > MOST_SLICES:
        raise ConfigurationError(
            f"slice_by names {name!r}, which has {len(distinct):,} values; "
            f"group them into at most {MOST_SLICES}"
        )
    if any(map(has_secret, distinct)):
        raise ConfigurationError(
            f"a value of {name!r} looks like a credential, and would be stored; "
            "take the field out of slice_by"
        )
    return SliceField(name, values)


def _slice_of(case: Case, name: str, keys: list[str]) -> str | None:
    fields = _fields(case)
    value = next((fields[key] for key in keys if key in fields), None)
    if value is None:
        return None
    if isinstance(value, (str, int, float)):
        text = value.strip() if isinstance(value, str) else json.dumps(value)
        if len(text) <= LONGEST_SLICE:
            return text or None
    raise ConfigurationError(
        f"case {case.effective_case_id!r}: slice_by names {name!r}, which must be one number, "
        f"true, false, or text of at most {LONGEST_SLICE} characters"
    )
