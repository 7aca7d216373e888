"""What Pydantic AI adds to the GenAI conventions."""

from collections.abc import Sequence

from msgspec.structs import replace

from dfah_tracing.dialect import Dialect, Keys
from dfah_tracing.dialects.genai_events import given_in, made_in
from dfah_tracing.messages import Message, read_messages
from dfah_tracing.runs import TracedCall
from dfah_tracing.spans import Event, Span, SpanKind, raised
from dfah_tracing.values import as_arguments, as_traced, decoded, first_text, items, members

_SCOPE = "pydantic-ai"


class PydanticAI(Dialect):
    order = 20
    keys = Keys(
        agent_name=("agent_name",),
        tool_arguments=("tool_arguments",),
        tool_result=("tool_response",),
        cached_tokens=("gen_ai.usage.details.cache_read_tokens",),
        cache_write_tokens=(
            "gen_ai.usage.details.cache_write_tokens",
            "gen_ai.usage.details.cache_creation_input_tokens",
        ),
        reasoning_tokens=(
            "gen_ai.usage.details.reasoning_tokens",
            "gen_ai.usage.details.thoughts_tokens",
        ),
    )

    def implied_kind(self, span: Span) -> SpanKind | None:
        is_agent = "agent_name" in span.attributes and "model_name" in span.attributes
        return SpanKind.AGENT if is_agent else None

    def lists_hosted_calls(self, span: Span) -> bool:
        return span.scope == _SCOPE

    def is_paused(self, span: Span) -> bool:
        return "pydantic_ai.tool.deferral.name" in span.attributes or raised(
            span, "ApprovalRequired"
        )

    def given(self, span: Span) -> list[Message]:
        return given_in(_events(span))

    def made(self, span: Span) -> list[Message]:
        return made_in(_events(span))

    def corrected_call(self, call: TracedCall) -> TracedCall | None:
        """It names every call to a provider's MCP server after the server."""
        given, told = call.arguments or {}, members(call.result)
        if not (call.is_hosted and call.name.startswith("mcp_server:")):
            return call
        if given.get("action") == "list_tools":
            return None
        if (name := first_text(given, "tool_name")) is None:
            return call
        return replace(
            call,
            name=name,
            arguments=as_arguments(given.get("tool_args")),
            result=as_traced(told.get("output", call.result)),
            failed=call.failed or bool(told.get("error")),
        )

    def run_history(self, root: Span) -> list[Message]:
        listed = items(decoded(root.attributes.get("pydantic_ai.all_messages")))
        return read_messages(listed, "user")

    def run_output(self, root: Span) -> list[Message]:
        text = first_text(root.attributes, "final_result")
        return [Message("assistant", [text])] if text else []

    def is_output_tool(self, name: str, spans: Sequence[Span]) -> bool:
        if name != "final_result" and not name.startswith("final_result_"):
            return False
        # Only its model's client may be instrumented. A tool that then has a span is another's.
        has_span = any(name in span.attributes.values() for span in spans)
        return not has_span or any(span.scope == _SCOPE for span in spans)


def _events(span: Span) -> list[Event]:
    """Early releases kept their events in an attribute."""
    bodies = map(members, items(decoded(span.attributes.get("events"))))
    return [Event(first_text(body, "event.name") or "", body) for body in bodies]
