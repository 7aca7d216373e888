"""OpenInference, which flattens each message into numbered attributes."""

from collections.abc import Mapping
from typing import Any

from dfah_tracing.dialect import Dialect, Keys
from dfah_tracing.messages import Message, flattened, read_messages
from dfah_tracing.spans import Span, SpanKind
from dfah_tracing.values import first_text, items, members, unflatten


class OpenInference(Dialect):
    order = 30
    keys = Keys(
        agent_name=("agent.name",),
        tool_name=("tool.name",),
        tool_call_id=("tool.id", "tool_call.id"),
        tool_arguments=("input.value",),
        tool_result=("output.value",),
        provider=("llm.provider", "llm.system"),
        response_model=("llm.model_name",),
        input_tokens=("llm.token_count.prompt",),
        output_tokens=("llm.token_count.completion",),
        cached_tokens=("llm.token_count.prompt_details.cache_read",),
        reasoning_tokens=("llm.token_count.completion_details.reasoning",),
        model_call_prefixes=("llm.input_messages.", "llm.output_messages."),
    )
    kinds = {
        "openinference.span.kind": {
            "llm": SpanKind.MODEL,
            "tool": SpanKind.TOOL,
            "agent": SpanKind.AGENT,
            "chain": SpanKind.AGENT,
            "embedding": SpanKind.OTHER,
        }
    }

    def corrected_kind(self, span: Span, declared: SpanKind) -> SpanKind:
        # The Agents SDK adds a nameless tool span to a handoff, beside the model's own call.
        is_handoff = span.name.startswith("handoff") and "tool.name" not in span.attributes
        return SpanKind.OTHER if is_handoff else declared

    def given(self, span: Span) -> list[Message]:
        return read_messages(flattened(span, "llm.input_messages.", "llm.prompts."), "user")

    def made(self, span: Span) -> list[Message]:
        listed = flattened(span, "llm.output_messages.", "llm.completions.")
        return read_messages(listed, "assistant")

    def request_settings(self, span: Span) -> Mapping[str, Any]:
        asked = members(span.attributes.get("llm.invocation_parameters"))
        return {**asked, "model": first_text(asked, "model", "model_name")}

    def tools_offered(self, span: Span) -> list[Any]:
        listed = unflatten(span.attributes, "llm.tools.")
        return [
            *items(self.request_settings(span).get("tools")),
            *(members(members(each).get("tool")).get("json_schema") for each in listed),
        ]
