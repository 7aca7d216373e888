"""The Vercel AI SDK's own spans, whose attributes start with `ai.`."""

from typing import Any

from dfah_tracing.dialect import Dialect, Keys
from dfah_tracing.messages import Message, read_message, read_messages
from dfah_tracing.spans import Span, SpanKind
from dfah_tracing.values import decoded, first, first_text, items, members, whole

_OPERATIONS = {
    "ai.generatetext": SpanKind.AGENT,
    "ai.streamtext": SpanKind.AGENT,
    "ai.generateobject": SpanKind.AGENT,
    "ai.streamobject": SpanKind.AGENT,
    "ai.generatetext.dogenerate": SpanKind.MODEL,
    "ai.streamtext.dostream": SpanKind.MODEL,
    "ai.generateobject.dogenerate": SpanKind.MODEL,
    "ai.streamobject.dostream": SpanKind.MODEL,
    "ai.toolcall": SpanKind.TOOL,
}
_TEXT = ("ai.response.text", "ai.response.object", "ai.result.text", "ai.result.object")
_CALLS = ("ai.response.toolCalls", "ai.result.toolCalls")


class VercelAI(Dialect):
    order = 55
    keys = Keys(
        tool_name=("ai.toolCall.name",),
        tool_call_id=("ai.toolCall.id",),
        tool_arguments=("ai.toolCall.args", "ai.toolCall.input"),
        tool_result=("ai.toolCall.result", "ai.toolCall.output"),
        provider=("ai.model.provider",),
        response_model=("ai.response.model", "ai.model.id"),
        finish_reason=("ai.response.finishReason",),
        input_tokens=("ai.usage.inputTokens", "ai.usage.promptTokens"),
        output_tokens=("ai.usage.outputTokens", "ai.usage.completionTokens"),
        cached_tokens=("ai.usage.inputTokenDetails.cacheReadTokens", "ai.usage.cachedInputTokens"),
        cache_write_tokens=("ai.usage.inputTokenDetails.cacheWriteTokens",),
        reasoning_tokens=(
            "ai.usage.outputTokenDetails.reasoningTokens",
            "ai.usage.reasoningTokens",
        ),
        total_tokens=("ai.usage.totalTokens",),
        usage_prefixes=("ai.usage.",),
    )
    kinds = {"ai.operationId": _OPERATIONS}

    def implied_kind(self, span: Span) -> SpanKind | None:
        return _OPERATIONS.get(span.name.lower())

    def given(self, span: Span) -> list[Message]:
        return read_messages(items(whole(first(span.attributes, "ai.prompt.messages"))), "user")

    def made(self, span: Span) -> list[Message]:
        text, calls = first_text(span.attributes, *_TEXT), whole(first(span.attributes, *_CALLS))
        # The run's own span lists the calls of every step, beside the last step's text.
        calls = [] if "ai.prompt" in span.attributes else items(calls)
        if not calls and span.attributes.keys().isdisjoint(_TEXT):
            return []
        return [read_message({"content": text, "tool_calls": calls}, "assistant")]

    def tools_offered(self, span: Span) -> list[Any]:
        return items(decoded(span.attributes.get("ai.prompt.tools")))

    def lists_hosted_calls(self, span: Span) -> bool:
        return span.scope in ("ai", "gen_ai")

    def run_input(self, root: Span) -> list[Message]:
        prompt = first(members(root.attributes.get("ai.prompt")), "messages", "prompt")
        return read_messages(items(prompt) or [prompt], "user")
