"""What an episode's tokens cost, at the price that its plan pins."""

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
FIRST_TOKEN_MS = "time_to_first_token_ms"


def priced_usd(price: Price, usage: Usage) -> float | None:
    """None when no tokens were reported, which is not the same as a free call."""
    if not usage.total_tokens or usage.provider_usage.get(OTHER_MODELS):
        return None
    largest = usage.provider_usage.get(LARGEST_INPUT)
    size = largest if isinstance(largest, int) else usage.input_tokens
    rates = price.tiers[sum(size > tier.above_input_tokens for tier in price.tiers[1:])]
    cached = min(usage.cached_input_tokens, usage.input_tokens)
    micros = (
        (usage.input_tokens - cached) * rates.input
        + cached * rates.cached_input
        + usage.output_tokens * rates.output
    )
    return float(micros / 1_000_000)
