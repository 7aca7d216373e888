"""The earlier OpenTelemetry GenAI conventions, with an event for each message."""

from collections.abc import Iterable, Mapping
from typing import Any

from dfah_tracing.dialect import Dialect
from dfah_tracing.messages import Message, read_message, read_messages
from dfah_tracing.spans import Event, Span
from dfah_tracing.values import first, members

_MESSAGE_EVENTS = {
    f"gen_ai.{role}.message": role for role in ("system", "user", "assistant", "tool")
}


class GenAIEvents(Dialect):
    order = 50

    def given(self, span: Span) -> list[Message]:
        return given_in(span.events)

    def made(self, span: Span) -> list[Message]:
        return made_in(span.events)


def given_in(events: Iterable[Event]) -> list[Message]:
    return [
        read_message(_body(event), _MESSAGE_EVENTS[event.name])
        for event in events
        if event.name in _MESSAGE_EVENTS
    ]


def made_in(events: Iterable[Event]) -> list[Message]:
    chosen = [_chosen(_body(event)) for event in events if event.name == "gen_ai.choice"]
    return read_messages(chosen, "assistant")


def _body(event: Event) -> Mapping[str, Any]:
    return members(event.attributes.get("gen_ai.event.content")) or event.attributes


def _chosen(choice: Mapping[str, Any]) -> Any:
    message = first(choice, "message")
    parsed = members(message)
    return parsed if parsed.keys() & {"role", "content", "tool_calls"} else message
