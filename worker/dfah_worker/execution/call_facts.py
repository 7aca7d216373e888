"""Adds to an outcome what is known of its calls, and its path does not say."""

from collections.abc import Sequence
from typing import Any

from msgspec.structs import replace

from dfah_protocol.formats.pack import Extras, Outcome
from dfah_protocol.records.episode import AgentResult, ToolCall
from dfah_protocol.states import ToolExecutionState
from dfah_worker.execution.classify import storable_name
from dfah_worker.execution.jobs import Job
from dfah_worker.tools.session import ToolSession
from dfah_worker.tools.watched import WatchedCalls


def with_call_facts(
    outcome: Outcome,
    job: Job,
    result: object,
    session: ToolSession | None,
    watched: WatchedCalls | None,
    injected_faults: int,
) -> Outcome:
    has_path = outcome.trajectory_state.observed
    has_facts = injected_faults or (session and (session._overlaps or session._failure_causes))
    if has_path and watched is None and not has_facts:
        return outcome
    facts: dict[str, Any] = {"injected_faults": injected_faults}
    if has_path and session is not None:
        facts["failure_causes"] = tuple(sorted(session._failure_causes))
    seen: list[tuple[str, bool]] = []
    overlaps: list[int] = []
    if watched is not None:
        calls, overlaps = watched.close()
        seen = [(call.name, not call.failed) for call in calls]
        facts["nested_tools"] = _stored_names(job, watched.nested_tools)
        facts["offered_tools"] = _stored_names(job, watched.offered_tools - {*job.setup.tool_specs})
    elif session is not None:
        seen = _seen(session.calls)
        overlaps = [session._overlaps.get(at, 0) for at in range(len(seen))]
    elif isinstance(result, AgentResult):
        seen = _seen(result.trajectory.tool_calls)
    most = job.setup.design.max_tool_calls
    if any(overlaps):
        facts["overlaps"] = tuple(overlaps[:most])
    if not has_path:
        facts["seen_calls"] = tuple((storable_name(job, name), ok) for name, ok in seen[:most])
    if not any(facts.values()):
        return outcome
    return replace(outcome, extras=replace(outcome.extras or Extras(), **facts))


def _seen(calls: Sequence[ToolCall]) -> list[tuple[str, bool]]:
    return [(call.name, call.execution_state is ToolExecutionState.EXECUTED) for call in calls]


def _stored_names(job: Job, names: set[str]) -> tuple[str, ...]:
    return tuple(sorted(storable_name(job, name) for name in names))
