"""The tokens in a usage object that comes without its reply."""

import re
from collections.abc import Mapping
from typing import Any

from dfah_protocol.tokens import Tokens, reconciled
from dfah_tracing.apis.anthropic import AnthropicReply
from dfah_tracing.apis.chat.usage import tokens_in
from dfah_tracing.apis.gemini import GeminiReply
from dfah_tracing.apis.reply import count_at
from dfah_tracing.apis.responses import ResponsesReply

_ANTHROPIC = ("cache_read_input_tokens", "cache_creation_input_tokens")
_OF_CACHE = re.compile("(?<!no)(?<!un)cache(?!.*miss)", re.IGNORECASE)
# Where LangChain, the Vercel AI SDK, Pydantic AI and Bedrock put each count of `Tokens`.
_OF_FRAMEWORKS = (
    ("input_tokens", "inputTokens", "promptTokens"),
    ("output_tokens", "outputTokens", "completionTokens"),
    (
        *("input_token_details.cache_read", "inputTokenDetails.cacheReadTokens"),
        *("cachedInputTokens", "cacheReadInputTokens", "cache_read_tokens"),
    ),
    ("output_token_details.reasoning", "outputTokenDetails.reasoningTokens", "reasoningTokens"),
    (
        *("input_token_details.cache_creation", "inputTokenDetails.cacheWriteTokens"),
        *("cacheWriteInputTokens", "cache_write_tokens"),
    ),
)


def tokens_of(usage: Mapping[str, Any]) -> Tokens | None:
    """None if the counts are missing, or do not add up."""
    counts = dict(usage)
    if "prompt_tokens" in counts:
        return tokens_in(counts)
    if "promptTokenCount" in counts:
        gemini = GeminiReply()
        gemini.absorb({"usageMetadata": counts, "candidates": [{"finishReason": "STOP"}]})
        return gemini.tokens
    if not count_at(counts, *_OF_FRAMEWORKS[1]):
        return None
    if "input_tokens_details" in counts or not counts.keys().isdisjoint(_ANTHROPIC):
        reply = ResponsesReply() if "input_tokens_details" in counts else AnthropicReply()
        reply.absorb({"usage": counts, "output": [], "content": [], "stop_reason": "end_turn"})
        return reply.tokens
    reported = Tokens(*(count_at(counts, *paths) for paths in _OF_FRAMEWORKS))
    if not (reported.cached or reported.cache_write) and _counts_cache(counts):
        return None  # Under a name that is not known, and so they would get the full price.
    return reconciled(reported, count_at(counts, "total_tokens", "totalTokens"))


def _counts_cache(value: Any, name: str = "") -> bool:
    if isinstance(value, Mapping):
        return any(_counts_cache(each, f"{name}.{key}") for key, each in value.items())
    if isinstance(value, list):
        return any(_counts_cache(each, name) for each in value)
    return bool(value and _OF_CACHE.search(name))
