"""Token counts in one convention, whichever convention the provider used."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from dfah_protocol.price import (
    CACHE_WRITES,
    LARGEST_INPUT,
    LONG_CACHE_WRITES,
    MODEL_CALLS,
    UNCOUNTED_CALLS,
)
from dfah_protocol.records.episode import Usage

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

    def fits(more_input: int, more_output: int) -> bool:
        return cache <= given + more_input and reasoning <= made + more_output

    if rest:
        # Reasoning is tried first. It costs more, so a coincidence cannot understate the cost.
        splits = ((0, reasoning), (cache, 0), (cache, reasoning), (written, 0))
        split = next((each for each in splits if sum(each) == rest and fits(*each)), None)
        if split is None and not reasoning and cache <= given:
            split, reasoning = (0, rest), rest
        if split is None:
            return None
        given, made = given + split[0], made + split[1]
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


def reconciled_usage(usage: Usage) -> Usage:
    """An adapter's usage, checked against itself and the provider's counts that came with it."""
    details = usage.provider_usage
    written = details.get(CACHE_WRITES) or details.get("cache_creation_input_tokens") or 0
    long_written, total = details.get(LONG_CACHE_WRITES) or 0, details.get("total_tokens") or 0
    given, cached = usage.input_tokens, usage.cached_input_tokens
    if all(type(count) is int for count in (written, long_written, total)):
        if "cache_creation_input_tokens" in details and details.get("input_tokens") == given:
            # These are Anthropic's own counts, in which the input leaves out the cache.
            cached = cached or _count(details.get("cache_read_input_tokens"))
            given += cached + written
        reported = Tokens(
            given, usage.output_tokens, cached, usage.reasoning_tokens, written, long_written
        )
        if not (total or cached or written or usage.reasoning_tokens) or not usage.total_tokens:
            return usage
        # A smaller total is that of only one of the episode's calls.
        tokens = reconciled(reported, total if total > given + usage.output_tokens else None)
    else:
        tokens = None
    if tokens is None:
        return usage.model_copy(update={"provider_usage": {**details, UNCOUNTED_CALLS: 1}})
    unchanged = (usage.input_tokens, usage.output_tokens, usage.cached_input_tokens)
    if tokens[:3] == unchanged and written == details.get(CACHE_WRITES, 0):
        return usage
    return Usage(
        input_tokens=tokens.input,
        output_tokens=tokens.output,
        cached_input_tokens=tokens.cached,
        reasoning_tokens=tokens.reasoning,
        provider_usage={**details, CACHE_WRITES: written} if written else details,
    )


def _count(value: Any) -> int:
    return value if type(value) is int else 0
