"""Reads the token counts of a Chat Completions answer, wherever its server put them."""

from typing import Any

import msgspec

from dfah_protocol.tokens import Tokens, reconciled

# Where servers put each count. The first that is not zero is taken.
_INPUT, _OUTPUT = "prompt_tokens_details", "completion_tokens_details"
_CACHED = (
    f"{_INPUT}.cached_tokens",
    *("cache_read_input_tokens", "prompt_cache_hit_tokens", "cached_tokens", "num_cached_tokens"),
)
_THOUGHT = (f"{_OUTPUT}.reasoning_tokens", "reasoning_tokens")
_WRITTEN = (
    f"{_INPUT}.cache_write_tokens",
    f"{_INPUT}.cache_creation_tokens",
    f"{_INPUT}.cache_creation_input_tokens",
    *("cache_creation_input_tokens", "cache_write_tokens"),
)
_WRITTEN_LONG = (
    "cache_creation.ephemeral_1h_input_tokens",
    f"{_INPUT}.cache_creation_token_details.ephemeral_1h_input_tokens",
)
_KNOWN_COUNTS = {
    *("prompt_tokens", "completion_tokens", "total_tokens", "prompt_cache_miss_tokens"),
    *(*_CACHED, *_THOUGHT, *_WRITTEN),
}


def unknown_counts(usage: dict[str, Any]) -> list[str]:
    return [n for n in usage if n.endswith("_tokens") and n not in _KNOWN_COUNTS and usage[n]]


def tokens_in(usage: dict[str, Any]) -> Tokens | None:
    """None if the counts are missing, or do not add up."""
    try:
        total = _count(usage, "total_tokens")
        reported = Tokens(
            _count(usage, "prompt_tokens"),
            _count(usage, "completion_tokens"),
            *(_count(usage, *paths) for paths in (_CACHED, _THOUGHT, _WRITTEN, _WRITTEN_LONG)),
        )
    except msgspec.ValidationError:
        return None
    unknown = [usage[name] for name in unknown_counts(usage)]
    # Only the total can show that a count is missing, or that an unknown one is in the others.
    if not total and (unknown or usage.get("completion_tokens") is None):
        return None
    if unknown and total != reported.input + reported.output and not reported.reasoning:
        return None
    if any(isinstance(count, int) and count > total for count in unknown):
        return None
    return reconciled(reported, total) if usage.get("prompt_tokens") is not None else None


def _count(usage: dict[str, Any], *paths: str) -> int:
    for path in paths:
        value: Any = usage
        for name in path.split("."):
            value = value.get(name) if isinstance(value, dict) else None
        if value:
            return msgspec.convert(value, int, strict=False)
    return 0
