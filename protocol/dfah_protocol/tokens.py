"""Token counts in one convention, whichever convention the provider used."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from dfah_protocol.price import CACHE_WRITES, LARGEST_INPUT, LONG_CACHE_WRITES, MODEL_CALLS
from dfah_protocol.records.episode import Usage

# A key of `Usage.provider_usage`: model calls whose counts were missing or did not add up.
UNCOUNTED_CALLS = "uncounted_model_calls"
_MOST_TOKENS = 2**48


class Tokens(NamedTuple):
    """Of one model call. Cache reads and writes are part of the input, reasoning of the output."""

    input: int
    output: int
    cached: int = 0
    reasoning: int = 0
    cache_write: int = 0
    # The part of `cache_write` that is kept for an hour, which costs more.
    long_cache_write: int = 0


def reconciled(reported: Tokens, total: int | None = None) -> Tokens | None:
    """The counts with every part inside its whole, or None if they cannot be made to add up.

    Anthropic and Bedrock count the cache beside the input. Gemini and Grok count reasoning beside
    the output, and may show it only in the total.
    """
    given, made, cached, reasoning, written, long_written = reported
    if min(reported) < 0 or max(*reported, total or 0) >= _MOST_TOKENS or long_written > written:
        return None
    cache = cached + written
    # Some frameworks write 0 for a count that they were not given.
    rest = total - given - made if total else 0
    if rest < 0:
        return None
    if rest:
        # Reasoning is tried first. It costs more, so a coincidence cannot understate the cost.
        splits = ((0, reasoning), (cache, 0), (cache, reasoning), (written, 0))
        split = next((each for each in splits if sum(each) == rest), None)
        if split is None and not reasoning and cache <= given:
            split, reasoning = (0, rest), rest
        if split is None:
            return None
        given, made = given + split[0], made + split[1]
        if cache > given or reasoning > made:
            return None
    # A part that is larger than its whole was counted beside it.
    given += cache if cache > given else 0
    made += reasoning if reasoning > made else 0
    # No call has an empty prompt.
    return Tokens(given, made, cached, reasoning, written, long_written) if given else None


def summed_usage(calls: Sequence[Tokens | None], details: Mapping[str, Any]) -> Usage:
    """The usage of an episode's model calls. `details` are more keys for `provider_usage`."""
    facts = {MODEL_CALLS: len(calls), **details}
    counted = [tokens for tokens in calls if tokens is not None]
    if uncounted := len(calls) - len(counted):
        # The sum of some calls would pass for the whole, and understate the cost.
        return Usage(provider_usage=facts | {UNCOUNTED_CALLS: uncounted})
    if not counted:
        return Usage(provider_usage=facts)
    total = Tokens(*map(sum, zip(*counted, strict=True)))
    facts[LARGEST_INPUT] = max(tokens.input for tokens in counted)
    if total.cache_write:
        facts[CACHE_WRITES] = total.cache_write
    if total.long_cache_write:
        facts[LONG_CACHE_WRITES] = total.long_cache_write
    return Usage(
        input_tokens=total.input,
        output_tokens=total.output,
        cached_input_tokens=total.cached,
        reasoning_tokens=total.reasoning,
        provider_usage=facts,
    )
