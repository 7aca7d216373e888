"""A tool call as its own span shows it."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from msgspec import UNSET

from dfah_tracing.blocks import ToolRequest, may_be_same, reports_error, unwrap_blocks
from dfah_tracing.dialect import Dialect, ToolFields
from dfah_tracing.dialects import KEYS, overrides
from dfah_tracing.mcp_requests import failed_mcp_calls, is_among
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
    # False when `name` is only the name of the span, which may be that of a class or a step.
    is_named: bool
    # A framework wrapped the arguments, so the span is not one that the user wrote and named.
    is_wrapped: bool

    @property
    def request(self) -> ToolRequest:
        return ToolRequest(self.name, self.call_id, self.arguments)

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
    flagged = failed_mcp_calls(tree)
    for span in tree.of_kind(SpanKind.TOOL):
        if not tree.is_nested(span):
            execution = _read(span)
            if is_among(execution.name, flagged.get(id(span), ())):
                execution = execution._replace(failed=True)
            if not any(_is_same_call(each, execution) for each in found[-64:]):
                found.append(execution)
    return _without_paused(tree, found)


def is_paused(span: Span) -> bool:
    return any(says(span) for says in overrides(Dialect.is_paused))


def _without_paused(tree: Tree, executions: list[ToolSpan]) -> list[ToolSpan]:
    """A step that paused runs again from its start, with the calls that it had finished."""
    paused = {id(span) for span in tree.spans if is_paused(span)}
    if not paused:
        return executions

    def runs_again(at: int, call: ToolSpan) -> bool:
        step = next((each for each in tree.ancestors(call.span) if id(each) in paused), None)
        return step is not None and any(
            later.span.start_ns >= step.end_ns and may_be_same(call.request, later.request)
            for later in executions[at + 1 : at + 257]
        )

    return [
        call
        for at, call in enumerate(executions)
        if id(call.span) not in paused and not runs_again(at, call)
    ]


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
    as_written = found.arguments
    for read in overrides(Dialect.read_tool):
        found = read(span, found)
    call_id, arguments, result, failed = found
    if arguments is UNSET and result is UNSET:
        arguments, result = _from_messages(span)
    name, result = tool_name(attributes), as_traced(result)
    return ToolSpan(
        span,
        name or span.name.removeprefix("execute_tool ") or "unnamed",
        call_id,
        as_arguments(arguments),
        result,
        failed or reports_error(result),
        is_named=name is not None or span.name.startswith("execute_tool "),
        is_wrapped=arguments is not as_written,
    )


def _from_messages(span: Span) -> tuple[Any, Any]:
    """A tool's span may tell of its call in the way that a model's span does."""
    told = ModelSpan.as_listed(span)
    asked = [each.arguments for message in told.given for each in message.requests]
    results = [each.result for message in told.made for each in message.responses]
    return (
        asked[0] if asked and asked[0] is not None else UNSET,
        unwrap_blocks(results[0]) if results else UNSET,
    )
