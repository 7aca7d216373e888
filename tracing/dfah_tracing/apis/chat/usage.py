"""Reads the token counts of a Chat Completions answer, wherever its server put them."""

from typing import Any

from dfah_protocol.tokens import Tokens, reconciled
from dfah_tracing.apis.reply import count_at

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


def audio_counts(usage: dict[str, Any]) -> list[str]:
    paths = (f"{_INPUT}.audio_tokens", f"{_OUTPUT}.audio_tokens")
    return [path for path in paths if count_at(usage, path)]


def tokens_in(usage: dict[str, Any]) -> Tokens | None:
    """None if the counts are missing, or do not add up."""
    total = count_at(usage, "total_tokens")
    reported = Tokens(
        count_at(usage, "prompt_tokens"),
        count_at(usage, "completion_tokens"),
        *(count_at(usage, *paths) for paths in (_CACHED, _THOUGHT, _WRITTEN, _WRITTEN_LONG)),
    )
    unknown = [usage[name] for name in unknown_counts(usage)]
    # Only the total can show that a count is missing, or that an unknown one is in the others.
    if not total and (unknown or usage.get("completion_tokens") is None):
        return None
    if unknown and total != reported.input + reported.output and not reported.reasoning:
        return None
    if any(isinstance(count, int) and count > total for count in unknown):
        return None
    return reconciled(reported, total) if usage.get("prompt_tokens") is not None else None
