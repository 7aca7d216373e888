"""What Strands Agents adds to the GenAI conventions."""

from msgspec import UNSET

from dfah_tracing.blocks import unwrap_blocks
from dfah_tracing.dialect import Dialect, ToolFields
from dfah_tracing.spans import Span
from dfah_tracing.values import first


class Strands(Dialect):
    order = 60

    def read_tool(self, span: Span, found: ToolFields) -> ToolFields:
        """It tells of a tool call in the events that it also uses for a model call."""
        if (status := first(span.attributes, "gen_ai.tool.status", "tool.status")) is not UNSET:
            found = found._replace(failed=found.failed or status == "error")
        if status is not UNSET or span.scope.startswith("strands"):
            found = found._replace(result=unwrap_blocks(found.result))
        events = {event.name: event.attributes for event in span.events}
        is_unread = found.arguments is UNSET and found.result is UNSET
        if not is_unread or "gen_ai.tool.message" not in events:
            return found
        return found._replace(
            arguments=first(events["gen_ai.tool.message"], "content"),
            result=unwrap_blocks(first(events.get("gen_ai.choice", {}), "message")),
        )
