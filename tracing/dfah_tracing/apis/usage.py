"""The tokens in a usage object that comes without its reply."""

from collections.abc import Mapping
from typing import Any

from dfah_protocol.tokens import Tokens, reconciled
from dfah_tracing.apis.anthropic import AnthropicReply
from dfah_tracing.apis.chat.usage import tokens_in
from dfah_tracing.apis.gemini import GeminiReply
from dfah_tracing.apis.reply import count_at
from dfah_tracing.apis.responses import ResponsesReply

_ANTHROPIC = ("cache_read_input_tokens", "cache_creation_input_tokens")
# Where LangChain, the Vercel AI SDK and Bedrock put each count, in the order of `Tokens`.
_OF_FRAMEWORKS = (
    ("input_tokens", "inputTokens", "promptTokens"),
    ("output_tokens", "outputTokens", "completionTokens"),
    (
        *("input_token_details.cache_read", "inputTokenDetails.cacheReadTokens"),
        *("cachedInputTokens", "cacheReadInputTokens"),
    ),
    ("output_token_details.reasoning", "outputTokenDetails.reasoningTokens", "reasoningTokens"),
    (
        *("input_token_details.cache_creation", "inputTokenDetails.cacheWriteTokens"),
        "cacheWriteInputTokens",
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
    return reconciled(reported, count_at(counts, "total_tokens", "totalTokens"))
