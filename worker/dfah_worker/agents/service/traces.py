"""Waits until the spans of a request are whole, or until it is too late."""

import asyncio
from collections.abc import Callable
from typing import NamedTuple

from dfah_tracing.completeness import is_connected, path_doubt
from dfah_tracing.reader import read_episode
from dfah_tracing.runs import AgentRun, Unavailable
from dfah_worker.agents.service.settings import SpanSettings
from dfah_worker.agents.span_inbox import ArrivingTrace, SpanInbox
from dfah_worker.deadlines import current_deadline

# The wait ends this long before the episode's timeout, which would blame the agent.
_MARGIN_S = 0.5
# More spans would not mend these.
_LASTING = (
    Unavailable.NO_CONTENT,
    Unavailable.DROPPED_ATTRIBUTES,
    Unavailable.UNKNOWN_CONTENT,
    Unavailable.UNSEEN_HOSTED_CALLS,
)


class ReadTrace(NamedTuple):
    run: AgentRun | Unavailable
    # The `service.version` of the process that took the request.
    version: str | None = None
    # Only `assume_complete` lets it count.
    is_assumed: bool = False


class TraceReader:
    def __init__(self, settings: SpanSettings, inbox: SpanInbox) -> None:
        self._settings = settings
        self._inbox = inbox
        self._has_tool_spans = False

    async def read(
        self, trace: ArrivingTrace, caller_id: str, gave_answer: Callable[[str], bool]
    ) -> ReadTrace:
        """Call it when the reply has come. Spans are judged only once they have stopped coming."""
        now, wait_s = asyncio.get_running_loop().time, self._settings.wait_s
        if (deadline := current_deadline.get()) is not None:
            wait_s = min(wait_s, deadline.remaining_s() - _MARGIN_S)
        replied_at = now()
        read = ReadTrace(Unavailable.SPANS_MISSING)
        while True:
            left_s = replied_at + wait_s - now()
            if (unsettled_s := max(trace.heard_at, replied_at) + self._settle_s() - now()) > 0:
                read, left_s = ReadTrace(Unavailable.SPANS_MISSING), min(left_s, unsettled_s)
            else:
                read = self._judge(trace, caller_id, gave_answer)
                if isinstance(read.run, AgentRun):
                    trace.is_counted = read.run.calls is not None
                    return read
            if left_s <= 0:
                return read
            await trace.changed.wait(left_s)

    def _settle_s(self) -> float:
        """It grows when spans prove later, but one outage of a Collector must not end all waits."""
        seen_s = min(1.5 * self._inbox.longest_silence_s, self._settings.wait_s / 2)
        return max(self._settings.settle_s, seen_s)

    def _judge(
        self, trace: ArrivingTrace, caller_id: str, gave_answer: Callable[[str], bool]
    ) -> ReadTrace:
        spans = list(trace.spans.values())
        if trace.parcels or not is_connected(spans, caller_id):
            return ReadTrace(Unavailable.SPANS_MISSING)
        if isinstance(run := read_episode(spans), Unavailable):
            return ReadTrace(run)
        if run.calls is None:
            gap = run.missing["path"]
            return ReadTrace(run if gap in _LASTING else gap)
        self._has_tool_spans |= any(call.started_ns is not None for call in run.calls)
        doubt = path_doubt(spans, run, gave_answer, self._has_tool_spans)
        if doubt and not (doubt is Unavailable.UNCONFIRMED and self._settings.assume_complete):
            return ReadTrace(doubt)
        # A proxy before the service has a version of its own, so ask whoever called the model.
        first = min(
            (span for span in spans if span.start_ns >= run.started_ns),
            key=lambda span: (span.start_ns, -span.end_ns),
        )
        version = first.resource.get("service.version")
        return ReadTrace(run, None if version is None else str(version), doubt is not None)
