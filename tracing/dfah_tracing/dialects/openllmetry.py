"""OpenLLMetry, by Traceloop."""

from typing import Any

from dfah_tracing.dialect import Dialect, Keys, ToolFields
from dfah_tracing.messages import Message, flattened, read_messages
from dfah_tracing.spans import Span, SpanKind
from dfah_tracing.values import members, unflatten


class OpenLLMetry(Dialect):
    order = 40
    keys = Keys(
        tool_name=("traceloop.entity.name",),
        tool_arguments=("traceloop.entity.input",),
        tool_result=("traceloop.entity.output",),
        reasoning_tokens=("llm.usage.reasoning_tokens",),
        total_tokens=("llm.usage.total_tokens",),
        usage_prefixes=("llm.usage.",),
    )
    kinds = {
        "traceloop.span.kind": {
            "tool": SpanKind.TOOL,
            "agent": SpanKind.AGENT,
            "workflow": SpanKind.AGENT,
        },
        "llm.request.type": {
            "chat": SpanKind.MODEL,
            "completion": SpanKind.MODEL,
            "embedding": SpanKind.OTHER,
        },
    }

    def given(self, span: Span) -> list[Message]:
        return read_messages(flattened(span, "gen_ai.prompt."), "user")

    def made(self, span: Span) -> list[Message]:
        return read_messages(flattened(span, "gen_ai.completion."), "assistant")

    def tools_offered(self, span: Span) -> list[Any]:
        return unflatten(span.attributes, "llm.request.functions.")

    def read_tool(self, span: Span, found: ToolFields) -> ToolFields:
        if "traceloop.entity.input" not in span.attributes:
            return found
        given, made = members(found.arguments), members(found.result)
        if "input_str" in given:
            found = found._replace(arguments=given.get("inputs") or given["input_str"])
        elif given.keys() == {"args", "kwargs"}:
            positional = {"args": given["args"]} if given["args"] else {}
            found = found._replace(arguments={**positional, **members(given["kwargs"])})
        is_wrapped = made.keys() == {"output", "kwargs"}
        return found._replace(result=made["output"]) if is_wrapped else found

    def is_call_id(self, call_id: str) -> bool:
        # In the Responses API a call is also an item, and the item's id is given instead.
        return not call_id.startswith("fc_")
