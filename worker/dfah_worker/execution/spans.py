"""A span for each episode. It holds no content, and no hash of any."""

from contextlib import suppress
from typing import TYPE_CHECKING, Any

from dfah_protocol.errors import ConfigurationError
from dfah_protocol.formats.pack import Outcome
from dfah_protocol.formats.recording import Recording
from dfah_protocol.recording import recording_of
from dfah_protocol.states import ToolExecutionState
from dfah_tracing import telemetry
from dfah_worker.execution.jobs import Job
from dfah_worker.tools.spans import (
    UNKNOWN_TOOL,
    ToolSpans,
    current_tool_spans,
    describe_call,
    tool_attributes,
)

if TYPE_CHECKING:
    from opentelemetry.trace import Link, Tracer


class EpisodeSpan:
    """The root of a trace of its own, linked to its run and to the traffic that it replays."""

    def __init__(self, tracer: "Tracer", job: Job) -> None:
        from opentelemetry.context import Context

        self.tracer = tracer
        self._tools = ToolSpans(tracer)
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
                    job.setup.run_name, job.setup.run_id, job.setup.manifest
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

        current_tool_spans.set(self._tools)
        context.attach(trace.set_span_in_context(self._span))

    def end(self, outcome: Outcome) -> None:
        span = self._span
        if span.is_recording():
            if not self._tools.are_live:
                self._add_tool_spans(outcome)
            span.set_attributes(_outcome_attributes(outcome))
            if outcome.error_kind is not None:
                telemetry.mark_failed(span, outcome.error_kind)
        span.end()

    def _add_tool_spans(self, outcome: Outcome) -> None:
        """For calls that ran out of our sight: in a framework, or in another process."""
        from opentelemetry import trace

        parent, starts = trace.set_span_in_context(self._span), iter(self._tools.starts_ns)
        for step, name, latency_us in zip(
            outcome.steps(), tool_labels(self._job, outcome), outcome.tool_latencies_us, strict=True
        ):
            known_start = next(starts, None)
            start = known_start or outcome.started_us * 1000
            attributes = tool_attributes(name, self._job.setup.run_id)
            span = self.tracer.start_span(
                f"execute_tool {name}", parent, attributes=attributes, start_time=start
            )
            if known_start is None:
                span.set_attribute("dfah.tool.start_known", False)
            describe_call(span, step.execution_state, step.result_state)
            span.end(start + (latency_us or 0) * 1000)


def tool_labels(job: Job, outcome: Outcome) -> list[str]:
    """The name of each call, if it is known to be a real tool's."""
    return [
        step.name
        if step.name in job.setup.tool_specs or step.execution_state is ToolExecutionState.EXECUTED
        else UNKNOWN_TOOL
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
