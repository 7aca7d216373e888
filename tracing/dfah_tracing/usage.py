"""The tokens that a model call's span reports."""

import re
from collections.abc import Mapping
from typing import Any

from msgspec import UNSET

from dfah_protocol.tokens import Tokens, reconciled
from dfah_tracing.dialects import KEYS
from dfah_tracing.values import first

_KNOWN = frozenset(
    KEYS.input_tokens
    + KEYS.output_tokens
    + KEYS.cached_tokens
    + KEYS.cache_write_tokens
    + KEYS.reasoning_tokens
    + KEYS.total_tokens
)
# Shares of a known count that are priced like the rest of it.
_PLAIN_SHARE = re.compile(
    r"text|no_?cache|uncached|cache_?miss|accepted|rejected|details\.input_tokens$", re.IGNORECASE
)
_OWN_PRICE = re.compile(r"audio|image|video|1h", re.IGNORECASE)


def _count(attributes: Mapping[str, Any], *keys: str) -> int | None:
    value = first(attributes, *keys)
    try:
        count = -1 if value is UNSET else int(value)
    except (TypeError, ValueError, OverflowError):
        return None
    return count if 0 <= count < 2**48 else None


def reported_tokens(attributes: Mapping[str, Any]) -> Tokens | None:
    given, made = _count(attributes, *KEYS.input_tokens), _count(attributes, *KEYS.output_tokens)
    cached = _count(attributes, *KEYS.cached_tokens) or 0
    written = _count(attributes, *KEYS.cache_write_tokens) or 0
    # No call has an empty prompt: some frameworks write 0 when the provider reported nothing.
    if given is None or made is None or not given + cached + written:
        return None
    return Tokens(given, made, cached, _count(attributes, *KEYS.reasoning_tokens) or 0, written)


def read_tokens(attributes: Mapping[str, Any]) -> Tokens | None:
    """None if there are none, or if the parts cannot be squared with the total."""
    reported = reported_tokens(attributes)
    return reported and reconciled(reported, _count(attributes, *KEYS.total_tokens) or None)


def unknown_counts(attributes: Mapping[str, Any]) -> list[str]:
    """The attributes that count tokens of a kind that is not told apart, such as audio.

    One that repeats a known count is taken for another spelling of it.
    """
    counts = {
        key: _count(attributes, key) for key in attributes if key.startswith(KEYS.usage_prefixes)
    }
    known = {count for key, count in counts.items() if key in _KNOWN}
    return [
        key
        for key, count in counts.items()
        if count
        and (count not in known or _OWN_PRICE.search(key))
        and "token" in key.lower()
        and not _PLAIN_SHARE.search(key)
    ]
