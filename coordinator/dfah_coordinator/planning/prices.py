"""Finds the price that a plan pins: in the user's table, or else in the offline price list."""

import re
from collections.abc import Mapping
from datetime import UTC, datetime
from decimal import Decimal
from functools import lru_cache
from typing import TYPE_CHECKING

from dfah_protocol.formats.plan import Price, Rates
from dfah_protocol.records.manifest import Manifest

if TYPE_CHECKING:
    from genai_prices.types import ModelPrice, TieredPrices

# Loading the list takes longer than a small run, so it is done only where it could have a price.
# Any other provider in it is found by its https endpoint.
_LISTED_PROVIDER = re.compile(
    r"anthropic|arcee|avian|aws|amazon|bedrock|azure|baseten|cerebras|cloudflare|cohere|copilot|"
    r"databricks|deepseek|fireworks|gemini|google|vertex|groq|huggingface|minimax|mistral|modal|"
    r"moonshot|novita|openai|openrouter|ovhcloud|perplexity|together|x-?ai|zai|zhipuai"
)
# Provider names of the OpenTelemetry conventions and of frameworks, which the list lacks or
# would take for OpenAI itself.
_ALIASES = {"x_ai": "x-ai", "together_ai": "together"}
# Charges that a count of tokens does not show. Leaving them out would understate the cost.
_UNCOUNTED_CHARGES = ("requests_kcount", "output_reasoning_mtok")


def price_of(manifest: Manifest, table: Mapping[str, Price]) -> Price | None:
    return price_of_model(manifest.provider, manifest.model, manifest.endpoint, table)


def price_of_model(
    provider: str, model: str, endpoint: str | None, table: Mapping[str, Price]
) -> Price | None:
    for name in (f"{provider}/{model}", model):
        if name in table:
            return table[name]
    return _list_price(_provider_id(provider), model, endpoint)


def _provider_id(provider: str) -> str | None:
    name = provider.lower()
    name = "azure" if "azure" in name else _ALIASES.get(name, name)
    # An endpoint that only speaks OpenAI's protocol does not charge OpenAI's prices.
    return name if _LISTED_PROVIDER.search(name) and "compat" not in name else None


@lru_cache(maxsize=64)
def _list_price(provider_id: str | None, model: str, endpoint: str | None) -> Price | None:
    url = endpoint if endpoint and endpoint.startswith("https://") else None
    if provider_id is None and url is None:
        return None
    import genai_prices

    snapshot = genai_prices.data_snapshot.get_snapshot()
    try:
        provider, listed = snapshot.find_provider_model(model, None, provider_id, url)
    except LookupError:
        return None
    # Some prices fall at night. The day's highest keeps a budget safe, and a plan reproducible.
    today = datetime.now(UTC).replace(minute=0, second=0, microsecond=0)
    hourly = [_tiers(listed.get_prices(today.replace(hour=hour))) for hour in range(24)]
    if not all(hourly):
        return None
    return Price(
        source=f"genai-prices {genai_prices.__version__}: {provider.id}/{listed.id}",
        tiers=max(hourly, key=lambda tiers: tiers[0].output),
    )


def _tiers(listed: "ModelPrice") -> tuple[Rates, ...]:
    fresh, cached, output = listed.input_mtok, listed.cache_read_mtok, listed.output_mtok
    if fresh is None or output is None or any(getattr(listed, key) for key in _UNCOUNTED_CHARGES):
        return ()
    rates = {"input": fresh, "output": output, "cached_input": fresh if cached is None else cached}
    # In the list, a missing rate means that there is no surcharge. Older lists have no hourly one.
    written, long_written = listed.cache_write_mtok, getattr(listed, "cache_write_1h_mtok", None)
    rates["cache_write"] = fresh if written is None else written
    if long_written is not None:
        rates["cache_write_1h"] = long_written
    starts = {tier.start for rate in rates.values() for tier in getattr(rate, "tiers", ())}
    return tuple(
        Rates(
            **{name: _rate_above(rate, start) for name, rate in rates.items()},
            above_input_tokens=start,
        )
        for start in sorted({0, *starts})
    )


def _rate_above(rate: "Decimal | TieredPrices", start: int) -> Decimal:
    if isinstance(rate, Decimal):
        return rate
    return [rate.base, *(tier.price for tier in rate.tiers if tier.start <= start)][-1]
