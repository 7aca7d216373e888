"""A tool call as its own span shows it."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from msgspec import UNSET

from dfah_protocol.traces.messages import unwrap_blocks
from dfah_protocol.traces.spans import Span
from dfah_protocol.traces.tree import Kind, Tree, encloses
from dfah_protocol.traces.turns import Turn
from dfah_protocol.traces.values import as_arguments, as_traced, first, first_text, members

_NAME = ("gen_ai.tool.name", "tool.name", "traceloop.entity.name")
_CALL_ID = ("gen_ai.tool.call.id", "tool.id", "tool_call.id")
_ARGUMENTS = (
    "gen_ai.tool.call.arguments",
    "tool_arguments",
    "input.value",
    "traceloop.entity.input",
)
_RESULT = ("gen_ai.tool.call.result", "tool_response", "output.value", "traceloop.entity.output")


class Execution(NamedTuple):
    span: Span
    name: str
    call_id: str | None
    arguments: Mapping[str, Any] | None
    result: Any
    failed: bool

    @property
    def error(self) -> tuple[str | None, str | None]:
        """The type and the message of the exception, where the span has them."""
        raised = [event.attributes for event in self.span.events if event.name == "exception"]
        found = {**self.span.attributes, **(raised[-1] if raised else {})}
        kind = first_text(found, "exception.type", "error.type")
        return kind, first_text(found, "exception.message")


def read_executions(tree: Tree) -> list[Execution]:
    """The run's own tool spans, each call once, although two instrumentations may see it."""
    found: list[Execution] = []
    for span in tree.of_kind(Kind.TOOL):
        if not tree.is_nested(span):
            execution = _read(span)
            if not any(_is_same_call(each, execution) for each in found[-64:]):
                found.append(execution)
    return found


def _is_same_call(outer: Execution, inner: Execution) -> bool:
    return (
        outer.span.scope != inner.span.scope
        and encloses(outer.span, inner.span)
        and (outer.name, outer.arguments) == (inner.name, inner.arguments)
    )


def tool_name(attributes: Mapping[str, Any]) -> str | None:
    return first_text(attributes, *_NAME)


def _read(span: Span) -> Execution:
    attributes = span.attributes
    call_id = first_text(attributes, *_CALL_ID)
    failed = span.failed or "error.type" in attributes
    arguments, result = first(attributes, *_ARGUMENTS), first(attributes, *_RESULT)
    if "traceloop.entity.input" in attributes:
        arguments, result = _without_traceloop_envelopes(arguments, result)
    if arguments is UNSET and result is UNSET:
        arguments, result = _from_messages(span)
    # LangChain reports the message that it made of the result.
    envelope = members(result)
    message = members(first(envelope, "data", "kwargs")) or envelope
    if message.get("type") == "tool" and "tool_call_id" in message:
        call_id = call_id or first_text(message, "tool_call_id")
        failed = failed or message.get("status") == "error"
        result = first(message, "content")
    name = tool_name(attributes) or span.name.removeprefix("execute_tool ") or "unnamed"
    return Execution(span, name, call_id, as_arguments(arguments), as_traced(result), failed)


def _without_traceloop_envelopes(arguments: Any, result: Any) -> tuple[Any, Any]:
    given, made = members(arguments), members(result)
    if "input_str" in given:
        arguments = given.get("inputs") or given["input_str"]
    elif given.keys() == {"args", "kwargs"}:
        positional = {"args": given["args"]} if given["args"] else {}
        arguments = {**positional, **members(given["kwargs"])}
    return arguments, made["output"] if made.keys() == {"output", "kwargs"} else result


def _from_messages(span: Span) -> tuple[Any, Any]:
    """Strands tells of a tool call in the events that it also uses for a model call."""
    events = {event.name: event.attributes for event in span.events}
    if "gen_ai.tool.message" in events:
        told = first(events.get("gen_ai.choice", {}), "message")
        return first(events["gen_ai.tool.message"], "content"), unwrap_blocks(told)
    turn = Turn.of(span)
    asked = [each.arguments for message in turn.given for each in message.requests]
    results = [each.result for message in turn.made for each in message.responses]
    return (
        asked[0] if asked and asked[0] is not None else UNSET,
        unwrap_blocks(results[0]) if results else UNSET,
    )
