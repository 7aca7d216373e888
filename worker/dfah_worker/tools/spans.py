"""A span for each tool call. It holds no content, and no hash of any."""

from contextlib import AbstractContextManager
from contextvars import ContextVar
from typing import TYPE_CHECKING, Any

from dfah_protocol.states import ChannelState, ToolExecutionState
from dfah_tracing import telemetry
from dfah_tracing.replays import REPLAY_MARK, SCOPE, current_run

if TYPE_CHECKING:
    from opentelemetry.trace import Span, Tracer

# A model can make up a tool's name, and that could be any text at all.
UNKNOWN_TOOL = "unknown"


class ToolSpans:
    """What an episode's span and its tool calls know of each other."""

    def __init__(self, tracer: "Tracer") -> None:
        self.tracer = tracer
        # Whether the calls make their own spans as they happen.
        self.are_live = False
        self.starts_ns: list[int | None] = []


current_tool_spans: ContextVar[ToolSpans | None] = ContextVar("dfah_tool_spans", default=None)


def note_tool_starts(starts_ns: list[int | None]) -> None:
    if spans := current_tool_spans.get():
        spans.starts_ns += starts_ns


def tracer_for_live_spans() -> "Tracer":
    from opentelemetry import trace

    if (spans := current_tool_spans.get()) is None:
        return trace.get_tracer(SCOPE)
    spans.are_live = True
    return spans.tracer


def tool_span(tracer: "Tracer", name: str) -> AbstractContextManager["Span"]:
    return tracer.start_as_current_span(
        f"execute_tool {name}",
        attributes=tool_attributes(name, current_run.get()),
        # An exception's text may quote the arguments.
        record_exception=False,
        set_status_on_exception=False,
    )


def tool_attributes(name: str, run_id: str | None) -> dict[str, Any]:
    return {
        "gen_ai.operation.name": "execute_tool",
        "gen_ai.tool.name": name,
        "gen_ai.tool.type": "function",
        REPLAY_MARK: run_id or "",
    }


def describe_call(span: "Span", execution: ToolExecutionState, result: ChannelState) -> None:
    span.set_attribute("dfah.tool.execution_state", str(execution))
    span.set_attribute("dfah.tool.result_state", str(result))
    if execution is not ToolExecutionState.EXECUTED:
        telemetry.mark_failed(span, f"tool_{execution}")
