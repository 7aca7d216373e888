"""The objects of LangChain and LangGraph, which every instrumentation of them writes out."""

from typing import Any

from dfah_tracing.blocks import unwrap_blocks
from dfah_tracing.dialect import Dialect, ToolFields
from dfah_tracing.messages import Message, read_message
from dfah_tracing.spans import Span, raised
from dfah_tracing.values import decoded, first, first_text, items, members

# Text that starts like this is a repr, or JSON that was cut short.
_NOT_TEXT = ("{", "[", "<", "Command(")


class LangChain(Dialect):
    order = 70

    def read_tool(self, span: Span, found: ToolFields) -> ToolFields:
        """A tool's span holds the message that was made of its result."""
        envelope = members(found.result)
        message = members(first(envelope, "data", "kwargs")) or envelope
        if message.get("type") != "tool" or "tool_call_id" not in message:
            return found
        return found._replace(
            call_id=found.call_id or first_text(message, "tool_call_id"),
            failed=found.failed or message.get("status") == "error",
            result=unwrap_blocks(first(message, "content")),
        )

    def is_paused(self, span: Span) -> bool:
        return raised(span, "GraphInterrupt")

    def run_input(self, root: Span) -> list[Message]:
        return _state_messages(decoded(first(root.attributes, "input.value")), "user")

    def run_output(self, root: Span) -> list[Message]:
        state = decoded(first(root.attributes, "output.value"))
        return _state_messages(state, "assistant") if _has_messages(state) else []

    def has_typed_output(self, root: Span) -> bool:
        return "structured_response" in members(root.attributes.get("output.value"))


def _has_messages(state: Any) -> bool:
    return isinstance(state, dict) and "messages" in state


def _state_messages(state: Any, role: str) -> list[Message]:
    """The messages in a graph's state, or the one text that a chain took or gave."""
    if _has_messages(state):
        return [read_message(each) for each in items(state["messages"]) or [state["messages"]]]
    if isinstance(state, dict) and len(state) == 1:
        (state,) = state.values()
    is_text = isinstance(state, str) and state and not state.startswith(_NOT_TEXT)
    return [Message(role, [state])] if is_text else []
