"""Reports a worker's episodes as spans and figures, if anyone is listening."""

from contextvars import copy_context
from functools import partial

from dfah_protocol.formats.pack import Outcome
from dfah_tracing import telemetry
from dfah_tracing.telemetry import instruments
from dfah_worker.execution.jobs import Finish, Job, Runner
from dfah_worker.execution.spans import EpisodeSpan, tool_labels


class EpisodeTelemetry:
    def __init__(self) -> None:
        self._tracer = telemetry.tracer()
        self._has_reported = False

    def start(self, runner: Runner, job: Job, finish: Finish) -> None:
        if self._tracer is None and job.traceparent is not None:
            # The run is traced, and the agent's module may have set a provider up.
            self._tracer = telemetry.users_tracer()
        if self._tracer is None and not instruments.sinks:
            runner.start(job, finish)
            return
        instruments.record(instruments.ACTIVE_EPISODES, 1, {})
        span = None
        if self._tracer is not None and telemetry.takes_episode(self._tracer):
            span = EpisodeSpan(self._tracer, job)
        copy_context().run(_start_under, span, runner, job, partial(self._finish, span, finish))

    def _finish(self, span: EpisodeSpan | None, finish: Finish, job: Job, outcome: Outcome) -> None:
        finish(job, outcome)
        if span is not None:
            span.end(outcome)
        if instruments.sinks:
            _count(job, outcome)
        if not self._has_reported:
            self._has_reported = True
            telemetry.try_collectors()


def _start_under(span: EpisodeSpan | None, runner: Runner, job: Job, finish: Finish) -> None:
    if span is not None:
        span.enter()
    runner.start(job, finish)


def _count(job: Job, outcome: Outcome) -> None:
    manifest, record = job.setup.manifest, instruments.record
    agent = {"gen_ai.provider.name": manifest.provider, "gen_ai.request.model": manifest.model}
    ending = {**agent, "dfah.episode.status": str(outcome.status)}
    if outcome.error_kind is not None:
        ending["error.type"] = outcome.error_kind
        record(instruments.FAILURES, 1, ending)
    record(instruments.ACTIVE_EPISODES, -1, {})
    record(instruments.EPISODES, 1, ending)
    record(instruments.EPISODE_DURATION, outcome.latency_us / 1e6, ending)
    basis = "reported" if outcome.cost_known else "reservation"
    record(instruments.SPEND, outcome.cost_usd, {**agent, "dfah.cost.basis": basis})
    if outcome.tokens is not None and any(outcome.tokens):
        record(instruments.INPUT_TOKENS, outcome.tokens[0], agent)
        record(instruments.OUTPUT_TOKENS, outcome.tokens[1], agent)
    for name, latency_us in zip(tool_labels(job, outcome), outcome.tool_latencies_us, strict=True):
        if latency_us is not None:
            record(instruments.TOOL_DURATION, latency_us / 1e6, {"gen_ai.tool.name": name})
