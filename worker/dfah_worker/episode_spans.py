"""A span for each episode and each tool call. They hold no content, and no hash of any."""

from collections.abc import Awaitable, Callable
from contextlib import suppress
from contextvars import ContextVar
from typing import TYPE_CHECKING, Any

from dfah_protocol import telemetry
from dfah_protocol.errors import ConfigurationError
from dfah_protocol.outcome import Outcome
from dfah_protocol.recording import Recording, recording_of
from dfah_protocol.records.episode import ToolCall
from dfah_protocol.records.states import ChannelState, ToolExecutionState
from dfah_protocol.traces.spans import REPLAY_MARK
from dfah_worker.jobs import Job
from dfah_worker.replaying import current_run

if TYPE_CHECKING:
    from opentelemetry.trace import Link, Span, Tracer

    from dfah_worker.tools import ToolSession

_current: ContextVar["EpisodeSpan | None"] = ContextVar("dfah_episode_span", default=None)
# A model can make up a tool's name, and that could be any text at all.
_UNKNOWN_TOOL = "unknown"


class EpisodeSpan:
    """The root of a trace of its own, linked to its run and to the traffic that it replays."""

    def __init__(self, tracer: "Tracer", job: Job) -> None:
        from opentelemetry.context import Context

        self.tracer = tracer
        self.has_live_tool_spans = False
        self.tool_starts_ns: list[int | None] = []
        self._job = job
        recording = None
        with suppress(ConfigurationError):  # A malformed one is the episode's to report.
            recording = recording_of(job.case)
        self._span = tracer.start_span(
            "invoke_agent",
            Context(),
            links=_links(job, recording),
            attributes={
                "gen_ai.operation.name": "invoke_agent",
                **telemetry.run_attributes(
                    job.stage.run_name, job.stage.run_id, job.stage.manifest
                ),
                # A case made from traffic may be named after a hash of its input.
                **({} if recording else {"dfah.case.id": job.case.effective_case_id}),
                "dfah.episode.number": job.attempt.episode,
                "dfah.replay.index": job.replay_index,
                "dfah.attempt": job.attempt.number,
            },
        )

    def enter(self) -> None:
        """Make it the current span, for the rest of this context."""
        from opentelemetry import context, trace

        _current.set(self)
        context.attach(trace.set_span_in_context(self._span))

    def end(self, outcome: Outcome) -> None:
        span = self._span
        if span.is_recording():
            if not self.has_live_tool_spans:
                self._add_tool_spans(outcome)
            span.set_attributes(_outcome_attributes(outcome))
            if outcome.error_kind is not None:
                telemetry.mark_failed(span, outcome.error_kind)
        span.end()

    def _add_tool_spans(self, outcome: Outcome) -> None:
        """For calls that ran out of our sight: in a framework, or in another process."""
        from opentelemetry import trace

        parent, starts = trace.set_span_in_context(self._span), iter(self.tool_starts_ns)
        for step, name, latency_us in zip(
            outcome.steps(), tool_labels(self._job, outcome), outcome.tool_latencies_us, strict=True
        ):
            known_start = next(starts, None)
            start = known_start or outcome.started_us * 1000
            attributes = _tool_attributes(name, self._job.stage.run_id)
            span = self.tracer.start_span(
                f"execute_tool {name}", parent, attributes=attributes, start_time=start
            )
            if known_start is None:
                span.set_attribute("dfah.tool.start_known", False)
            _describe_call(span, step.execution_state, step.result_state)
            span.end(start + (latency_us or 0) * 1000)


def tool_labels(job: Job, outcome: Outcome) -> list[str]:
    """The name of each call, if it is known to be a real tool's."""
    return [
        step.name
        if step.name in job.stage.tool_specs or step.execution_state is ToolExecutionState.EXECUTED
        else _UNKNOWN_TOOL
        for step in outcome.steps()
    ]


def _links(job: Job, recording: Recording | None) -> list["Link"]:
    targets = {"run": job.traceparent}
    if recording and recording.trace_id and recording.span_id:
        targets["production"] = f"00-{recording.trace_id}-{recording.span_id}-01"
    links = (telemetry.link_to(target, {"dfah.link": kind}) for kind, target in targets.items())
    return [link for link in links if link is not None]


def _outcome_attributes(outcome: Outcome) -> dict[str, Any]:
    attributes: dict[str, Any] = {"dfah.episode.status": str(outcome.status)}
    if outcome.decision is not None:
        attributes["dfah.decision.label"] = outcome.decision
    if outcome.cost_known:
        attributes["dfah.cost_usd"] = outcome.cost_usd
    if outcome.tokens is not None and any(outcome.tokens):
        attributes["gen_ai.usage.input_tokens"] = outcome.tokens[0]
        attributes["gen_ai.usage.output_tokens"] = outcome.tokens[1]
    return attributes


def _tool_attributes(name: str, run_id: str | None) -> dict[str, Any]:
    return {
        "gen_ai.operation.name": "execute_tool",
        "gen_ai.tool.name": name,
        "gen_ai.tool.type": "function",
        REPLAY_MARK: run_id or "",
    }


def _describe_call(span: "Span", execution: ToolExecutionState, result: ChannelState) -> None:
    span.set_attribute("dfah.tool.execution_state", str(execution))
    span.set_attribute("dfah.tool.result_state", str(result))
    if execution is not ToolExecutionState.EXECUTED:
        telemetry.mark_failed(span, f"tool_{execution}")


def is_episode_traced() -> bool:
    return _current.get() is not None


def note_tool_starts(starts_ns: list[int | None]) -> None:
    if episode := _current.get():
        episode.tool_starts_ns = starts_ns


def with_tool_spans(session: "ToolSession") -> Callable[..., Awaitable[Any]]:
    """The session's `call`, with a span around each use."""
    from opentelemetry import trace

    call, episode = session.call, _current.get()
    tracer = episode.tracer if episode else trace.get_tracer(telemetry.SCOPE)
    if episode:
        episode.has_live_tool_spans = True

    async def traced_call(name: str, /, **arguments: Any) -> Any:
        shown = name if name in session._definitions else _UNKNOWN_TOOL
        position = len(session._calls)
        with tracer.start_as_current_span(
            f"execute_tool {shown}",
            attributes=_tool_attributes(shown, current_run.get()),
            # An exception's text may quote the arguments.
            record_exception=False,
            set_status_on_exception=False,
        ) as span:
            try:
                return await call(name, **arguments)
            finally:
                made = session._calls[position : position + 1]
                if made and isinstance(made[0], ToolCall):
                    _describe_call(span, made[0].execution_state, made[0].result_state)
                else:
                    _describe_call(span, ToolExecutionState.REQUESTED, ChannelState.UNAVAILABLE)

    return traced_call
