"""What an episode's tokens cost, at the price that its plan pins."""

import json

from dfah_protocol.formats.pack import Outcome
from dfah_protocol.formats.plan import Price
from dfah_protocol.records.episode import Usage

USER_TABLE = "user table"
# Keys of `Usage.provider_usage` that have a meaning here.
MODEL_CALLS = "model_calls"
LARGEST_INPUT = "largest_input_tokens"
# Calls to another model than the manifest's, to which its price does not apply.
OTHER_MODELS = "other_model_calls"
# Input tokens that were written to the provider's cache, and those of them kept for an hour.
CACHE_WRITES = "cache_write_tokens"
LONG_CACHE_WRITES = "cache_write_1h_tokens"
# Model calls whose counts were missing or did not add up.
UNCOUNTED_CALLS = "uncounted_model_calls"
FIRST_TOKEN_MS = "time_to_first_token_ms"


def priced_usd(price: Price, usage: Usage) -> float | None:
    """None unless every token was counted and has a rate. No tokens is not a free call."""
    details = usage.provider_usage
    if not usage.total_tokens or details.get(OTHER_MODELS) or details.get(UNCOUNTED_CALLS):
        return None
    largest = details.get(LARGEST_INPUT)
    size = largest if isinstance(largest, int) else usage.input_tokens
    rates = price.tiers[sum(size > tier.above_input_tokens for tier in price.tiers[1:])]
    written, long_written = details.get(CACHE_WRITES) or 0, details.get(LONG_CACHE_WRITES) or 0
    if type(written) is not int or type(long_written) is not int:
        return None
    charges = (
        (usage.input_tokens - usage.cached_input_tokens - written, rates.input),
        (usage.cached_input_tokens, rates.cached_input),
        (written - long_written, rates.cache_write),
        (long_written, rates.cache_write_1h),
        (usage.output_tokens, rates.output),
    )
    if any(count < 0 or (count and rate is None) for count, rate in charges):
        return None
    return float(sum(count * rate for count, rate in charges if rate) / 1_000_000)


def why_unpriced(price: Price | None, outcome: Outcome) -> str:
    """Why an outcome's cost is unknown, and what to do about it."""
    if outcome.tokens is None:
        return "the episode ended before the agent could report its usage"
    details = json.loads((outcome.extras and outcome.extras.provider_usage_json) or "{}")
    if details.get(UNCOUNTED_CALLS):
        return (
            "a model call's token counts were missing or did not add up to their total; "
            "have the provider report its usage, in streams too"
        )
    if not any(outcome.tokens) and outcome.error_kind:
        return "the episode failed, and showed neither tokens nor a cost"
    if not any(outcome.tokens):
        return "the agent reported neither tokens nor a cost; return `usage` or `cost_usd`"
    if price is None:
        return "the model has no price; give one with --prices"
    if details.get(OTHER_MODELS):
        return "the agent also called another model, to which the price does not apply"
    rate = "cache_write_1h" if details.get(LONG_CACHE_WRITES) else "cache_write"
    return f"the price has no rate for writing to the cache; give `{rate}` with --prices"
