"""The OpenTelemetry GenAI conventions, with messages as JSON in an attribute."""

from collections.abc import Mapping
from typing import Any

from dfah_tracing.dialect import Dialect, Keys
from dfah_tracing.messages import Message, read_messages
from dfah_tracing.spans import Span, SpanKind
from dfah_tracing.values import decoded, first, items, members, whole

_DETAIL_EVENTS = (
    "gen_ai.client.inference.operation.details",
    "gen_ai.content.prompt",
    "gen_ai.content.completion",
)
_SETTINGS = ("model", "temperature", "top_p", "top_k", "max_tokens", "seed")


class GenAI(Dialect):
    order = 10
    keys = Keys(
        agent_name=("gen_ai.agent.name",),
        tool_name=("gen_ai.tool.name",),
        tool_call_id=("gen_ai.tool.call.id",),
        tool_arguments=("gen_ai.tool.call.arguments",),
        tool_result=("gen_ai.tool.call.result",),
        provider=("gen_ai.provider.name", "gen_ai.system"),
        response_model=("gen_ai.response.model",),
        instructions=("gen_ai.system_instructions",),
        finish_reason=("gen_ai.response.finish_reasons", "gen_ai.response.finish_reason"),
        input_tokens=("gen_ai.usage.input_tokens", "gen_ai.usage.prompt_tokens"),
        output_tokens=("gen_ai.usage.output_tokens", "gen_ai.usage.completion_tokens"),
        cached_tokens=(
            "gen_ai.usage.cache_read.input_tokens",
            "gen_ai.usage.cache_read_input_tokens",
            "gen_ai.usage.cached_tokens",
            "gen_ai.usage.input_tokens.cached",
        ),
        cache_write_tokens=(
            "gen_ai.usage.cache_creation.input_tokens",
            "gen_ai.usage.cache_creation_input_tokens",
            "gen_ai.usage.cache_write.input_tokens",
            "gen_ai.usage.cache_write_input_tokens",
        ),
        total_tokens=("gen_ai.usage.total_tokens",),
        usage_prefixes=("gen_ai.usage.",),
        reasoning_tokens=("gen_ai.usage.reasoning.output_tokens", "gen_ai.usage.reasoning_tokens"),
        model_call_prefixes=(
            "gen_ai.prompt",
            "gen_ai.completion",
            "gen_ai.input.messages",
            "gen_ai.output.messages",
        ),
    )
    kinds = {
        "gen_ai.operation.name": {
            "chat": SpanKind.MODEL,
            "text_completion": SpanKind.MODEL,
            "generate_content": SpanKind.MODEL,
            "execute_tool": SpanKind.TOOL,
            "invoke_agent": SpanKind.AGENT,
            "invoke_workflow": SpanKind.AGENT,
            "embeddings": SpanKind.OTHER,
        }
    }

    def implied_kind(self, span: Span) -> SpanKind | None:
        return SpanKind.TOOL if "gen_ai.tool.name" in span.attributes else None

    def given(self, span: Span) -> list[Message]:
        return read_messages(_listed(span, "gen_ai.input.messages", "gen_ai.prompt"), "user")

    def made(self, span: Span) -> list[Message]:
        listed = _listed(span, "gen_ai.output.messages", "gen_ai.completion")
        return read_messages(listed, "assistant")

    def request_settings(self, span: Span) -> Mapping[str, Any]:
        return {name: span.attributes.get(f"gen_ai.request.{name}") for name in _SETTINGS}

    def tools_offered(self, span: Span) -> list[Any]:
        listed = first(span.attributes, "gen_ai.tool.definitions", "gen_ai.agent.tools")
        return items(decoded(listed))


def _listed(span: Span, key: str, older_key: str) -> list[Any]:
    details = [event.attributes for event in span.events if event.name in _DETAIL_EVENTS]
    found: list[Any] = []
    for attributes in (span.attributes, *details):
        value = whole(first(attributes, key, older_key))
        if value:
            found += map(_decoded_object, items(value) or [value])
        if found and attributes is span.attributes:
            break
    return found


def _decoded_object(value: Any) -> Any:
    return members(value) or value
