"""OpenInference, which flattens each message into numbered attributes."""

import json
from collections.abc import Mapping
from typing import Any

from msgspec import UNSET

from dfah_tracing.dialect import Dialect, Keys
from dfah_tracing.messages import Message, flattened, read_messages
from dfah_tracing.spans import Span, SpanKind
from dfah_tracing.values import (
    HIDDEN,
    CutShortError,
    decoded,
    first,
    first_text,
    items,
    members,
    parse_result,
    unflatten,
    whole,
)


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
        finish_reason=("llm.finish_reason",),
        input_tokens=("llm.token_count.prompt",),
        output_tokens=("llm.token_count.completion",),
        cached_tokens=("llm.token_count.prompt_details.cache_read",),
        reasoning_tokens=("llm.token_count.completion_details.reasoning",),
        cache_write_tokens=("llm.token_count.prompt_details.cache_write",),
        total_tokens=("llm.token_count.total",),
        usage_prefixes=("llm.token_count.",),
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

    def corrected_kind(self, span: Span, found: SpanKind) -> SpanKind:
        if "tool.name" in span.attributes:
            # Whatever LangChain runs under a name with "agent" in it is called an agent.
            return SpanKind.TOOL if found is SpanKind.AGENT else found
        # The Agents SDK adds a nameless tool span to a handoff, beside the model's own call.
        is_handoff = span.name.startswith("handoff") and "gen_ai.tool.name" not in span.attributes
        return SpanKind.OTHER if is_handoff and found is SpanKind.TOOL else found

    def implied_kind(self, span: Span) -> SpanKind | None:
        if "tool.name" in span.attributes:
            return SpanKind.TOOL
        # LangChain's chains list their messages too, but name no model.
        is_chain = "metadata" in span.attributes and "llm.model_name" not in span.attributes
        return SpanKind.AGENT if is_chain and "input.value" in span.attributes else None

    def given(self, span: Span) -> list[Message]:
        return read_messages(_listed(span, "llm.input_messages.", "llm.prompts."), "user")

    def made(self, span: Span) -> list[Message]:
        return read_messages(_listed(span, "llm.output_messages.", "llm.completions."), "assistant")

    def request_body(self, span: Span) -> Any:
        return _body(span, "input")

    def reply_body(self, span: Span) -> Any:
        return _body(span, "output")

    def request_settings(self, span: Span) -> Mapping[str, Any]:
        asked = members(span.attributes.get("llm.invocation_parameters"))
        return {**asked, "model": first_text(asked, "model", "model_name")}

    def tools_offered(self, span: Span) -> list[Any]:
        listed = unflatten(span.attributes, "llm.tools.")
        request = members(span.attributes.get("input.value")) if listed else {}
        return [
            *items(request.get("tools")),
            *items(self.request_settings(span).get("tools")),
            *(members(members(each).get("tool")).get("json_schema") for each in listed),
        ]


def _body(span: Span, side: str) -> Any:
    value = first(span.attributes, f"{side}.value")
    form = span.attributes.get(f"{side}.mime_type")
    # The listed messages alone may lack calls, so a body that was taken out is a loss.
    if form is not None and f"{side}.value" not in span.attributes:
        raise CutShortError
    # LiteLLM puts the text of the answer there, which may be any JSON.
    if value == span.attributes.get(f"llm.{side}_messages.0.message.content"):
        return UNSET
    body = decoded(value)
    if form != "application/json" or not isinstance(body, str) or not body.startswith(("{", "[")):
        return body
    try:
        return json.loads(body)  # Python writes NaN, which is not JSON.
    except ValueError:
        return whole(parse_result(body))


def _listed(span: Span, *prefixes: str) -> list[Any]:
    messages = flattened(span, *prefixes)
    if messages and any(
        key.endswith((".content", ".text")) and value != HIDDEN
        for key, value in span.attributes.items()
    ):
        for message in messages:
            _restore_empty_values(message)
    return messages


def _restore_empty_values(message: Any) -> None:
    """Flattening leaves out an empty result, and the arguments of a tool that takes none."""
    if isinstance(message, dict):
        if message.get("role") == "tool" and "contents" not in message:
            message.setdefault("content", "")
        for call in items(message.get("tool_calls")):
            if isinstance(call, dict) and isinstance(function := call.get("function", call), dict):
                function.setdefault("arguments", "")
