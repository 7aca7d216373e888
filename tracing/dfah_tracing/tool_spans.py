"""A tool call as its own span shows it."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from msgspec import UNSET

from dfah_tracing.dialect import ToolFields
from dfah_tracing.dialects import DIALECTS, KEYS
from dfah_tracing.messages import unwrap_blocks
from dfah_tracing.model_spans import ModelSpan
from dfah_tracing.spans import Span, SpanKind
from dfah_tracing.tree import Tree, encloses
from dfah_tracing.values import as_arguments, as_traced, first, first_text


class ToolSpan(NamedTuple):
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


def read_tool_spans(tree: Tree) -> list[ToolSpan]:
    """The run's own tool spans, each call once, although two instrumentations may see it."""
    found: list[ToolSpan] = []
    for span in tree.of_kind(SpanKind.TOOL):
        if not tree.is_nested(span):
            execution = _read(span)
            if not any(_is_same_call(each, execution) for each in found[-64:]):
                found.append(execution)
    return found


def _is_same_call(outer: ToolSpan, inner: ToolSpan) -> bool:
    return (
        outer.span.scope != inner.span.scope
        and encloses(outer.span, inner.span)
        and (outer.name, outer.arguments) == (inner.name, inner.arguments)
    )


def tool_name(attributes: Mapping[str, Any]) -> str | None:
    return first_text(attributes, *KEYS.tool_name)


def _read(span: Span) -> ToolSpan:
    attributes = span.attributes
    found = ToolFields(
        call_id=first_text(attributes, *KEYS.tool_call_id),
        arguments=first(attributes, *KEYS.tool_arguments),
        result=first(attributes, *KEYS.tool_result),
        failed=span.failed or "error.type" in attributes,
    )
    for dialect in DIALECTS:
        found = dialect.read_tool(span, found)
    call_id, arguments, result, failed = found
    if arguments is UNSET and result is UNSET:
        arguments, result = _from_messages(span)
    name = tool_name(attributes) or span.name.removeprefix("execute_tool ") or "unnamed"
    return ToolSpan(span, name, call_id, as_arguments(arguments), as_traced(result), failed)


def _from_messages(span: Span) -> tuple[Any, Any]:
    """A tool's span may tell of its call in the way that a model's span does."""
    told = ModelSpan.of(span)
    asked = [each.arguments for message in told.given for each in message.requests]
    results = [each.result for message in told.made for each in message.responses]
    return (
        asked[0] if asked and asked[0] is not None else UNSET,
        unwrap_blocks(results[0]) if results else UNSET,
    )
