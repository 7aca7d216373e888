"""The input and output of an observation in a Langfuse export, where no attribute has them."""

from collections.abc import Mapping
from typing import Any

from msgspec import UNSET

from dfah_tracing.blocks import unwrap_blocks
from dfah_tracing.dialect import Dialect, Keys, ToolFields
from dfah_tracing.messages import Message, read_messages
from dfah_tracing.spans import Span, SpanKind
from dfah_tracing.values import decoded, first, items, members, whole

# `exports/langfuse.py` sets these. The live spans of Langfuse's SDKs have other names, and are left
# alone, because they repeat what the framework's own instrumentation says.
TYPE, MODEL = "langfuse.export.type", "langfuse.export.model"
INPUT, OUTPUT = "langfuse.export.input", "langfuse.export.output"
CALLS = "langfuse.export.tool_calls"
_KINDS = {
    "generation": SpanKind.MODEL,
    "tool": SpanKind.TOOL,
    "agent": SpanKind.AGENT,
    "chain": SpanKind.AGENT,
}


class Langfuse(Dialect):
    order = 200
    keys = Keys(tool_arguments=(INPUT,), tool_result=(OUTPUT,), response_model=(MODEL,))

    def implied_kind(self, span: Span) -> SpanKind | None:
        # Releases with no type for an embedding call it a generation.
        is_embedding = "embed" in span.attributes.get(MODEL, "")
        return None if is_embedding else _KINDS.get(span.attributes.get(TYPE, ""))

    def given(self, span: Span) -> list[Message]:
        if INPUT not in span.attributes:
            return []
        value = _content(span, INPUT)
        if isinstance(value, str):
            return [Message("user", [value])] if _is_model_call(span) else []
        listed = first(value, "messages") if isinstance(value, Mapping) else value
        return _messages([each for each in items(listed) if not _definition(each)], "user")

    def made(self, span: Span) -> list[Message]:
        if OUTPUT not in span.attributes:
            return []
        value = _content(span, OUTPUT)
        if not _is_model_call(span):
            return _messages(items(value), "assistant")
        if isinstance(value, (str, int, float)):
            return [Message("assistant", [span.attributes[OUTPUT]])]
        return [] if _is_body(value) else _messages(items(value) or [value], "assistant")

    def request_body(self, span: Span) -> Any:
        value = members(span.attributes.get(INPUT))
        return value if value and not self.given(span) else UNSET

    def reply_body(self, span: Span) -> Any:
        value = members(span.attributes.get(OUTPUT))
        return value if _is_body(value) else UNSET

    def tools_offered(self, span: Span) -> list[Any]:
        value = decoded(span.attributes.get(INPUT)) if _is_model_call(span) else None
        return [*filter(None, map(_definition, items(value))), *items(members(value).get("tools"))]

    def read_tool(self, span: Span, found: ToolFields) -> ToolFields:
        made = members(found.result) if TYPE in span.attributes else {}
        if made.keys() == {"message", "id"}:  # The events of a span that has no such attributes.
            asked = next(iter(items(decoded(found.arguments))), None)
            return found._replace(
                arguments=first(members(asked), "content"),
                result=unwrap_blocks(decoded(made["message"])),
            )
        told = items(decoded(found.result)) if TYPE in span.attributes else []
        if any(message.responses for message in _messages(told, "tool")):
            # Events again. They are whole messages, which the model's spans hold too.
            return found._replace(arguments=UNSET, result=UNSET)
        # The `observe` decorator writes a function's arguments as it received them.
        given = members(found.arguments) if INPUT in span.attributes else {}
        if given.keys() != {"args", "kwargs"}:
            return found
        positional = {"args": given["args"]} if given["args"] else {}
        return found._replace(arguments={**positional, **members(given["kwargs"])})


def _is_model_call(span: Span) -> bool:
    return span.attributes.get(TYPE) == "generation"


def _content(span: Span, key: str) -> Any:
    return (whole if _is_model_call(span) else decoded)(span.attributes[key])


def _is_body(value: Any) -> bool:
    """A provider's whole reply, and not just the message in it."""
    if not isinstance(value, Mapping) or not value:
        return False
    return "stop_reason" in value or value.keys().isdisjoint(("role", "message", "type"))


def _definition(message: Any) -> Any:
    """LangChain's handler lists each tool on offer as a message."""
    raw = message if isinstance(message, Mapping) else {}
    is_odd = raw.get("role") == "tool" and raw.keys() == {"role", "content"}
    tool = members(raw["content"]) if is_odd else {}
    return tool if "function" in tool or "input_schema" in tool else None


def _messages(listed: list[Any], role: str) -> list[Message]:
    found = list(map(_message, listed))
    return read_messages(found, role) if all(found) else []


def _message(raw: Any) -> Mapping[str, Any] | None:
    if not isinstance(raw, Mapping):
        return None
    if "message" in raw and "role" not in raw:  # A choice, or OpenInference's wrapper.
        inner = decoded(raw["message"])
        raw = {**raw, **(inner if isinstance(inner, Mapping) else {"content": inner})}
        raw = {"role": "assistant", **raw}
    if raw.keys().isdisjoint(("role", "type")):
        return None
    extra = members(raw.get("additional_kwargs"))
    calls = decoded(raw.get("tool_calls") or extra.get("tool_calls"))
    unwrapped = [members(call).get("tool_call", call) for call in items(calls)]
    return {
        **raw,
        "tool_calls": unwrapped or calls,
        "function_call": raw.get("function_call") or extra.get("function_call"),
    }
