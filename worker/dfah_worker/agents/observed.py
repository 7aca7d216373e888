"""Turns an answer, and the run that its spans show, into an agent's result."""

import re
from typing import Any

from msgspec import UNSET, to_builtins
from msgspec.structs import replace

from dfah_protocol.canonical import content_hash, encode_plain
from dfah_protocol.conversations import as_text
from dfah_protocol.errors import AgentContractError
from dfah_protocol.price import OTHER_MODELS
from dfah_protocol.records.episode import ToolCall, Trajectory, Usage
from dfah_protocol.records.manifest import Manifest, WireRequest
from dfah_protocol.records.suite import Case, is_free_text
from dfah_protocol.states import ChannelState, ToolExecutionState
from dfah_protocol.tokens import summed_usage
from dfah_protocol.trace_notes import TraceNotes
from dfah_protocol.unrecorded import output_hash_of
from dfah_tracing.runs import AgentRun, ModelCall, TracedCall, Unavailable
from dfah_worker.agents.interface import RunContext
from dfah_worker.agents.results import DetailedResult
from dfah_worker.answers.content import answer_text
from dfah_worker.answers.labels import typed_label
from dfah_worker.tools.exchanges import ToolExchange
from dfah_worker.tools.watched import note_run

UNSPECIFIED = "unspecified"
# As in -2024-07-18, -0613, -001 and -05-20. But claude-opus-4-5 is no release of claude-opus-4.
_RELEASE = r"(?:-\d{3,}(?:-\d+)*|-\d\d-\d{2,4})?"
_EMPTY_RESULTS: tuple[object, ...] = (None, "", [], {})
_UNREADABLE_ARGUMENTS = content_hash("arguments with no JSON form")


def needs_decision(case: Case, context: RunContext) -> bool:
    """Free text holds none, and a conversation's is in its last answer."""
    conversation = context._conversation
    return not is_free_text(case) and (conversation is None or conversation.is_last)


def observed_result(
    manifest: Manifest, answer: object, run: AgentRun | Unavailable, needs_decision: bool = True
) -> DetailedResult:
    note_run(run)
    if needs_decision:
        text, label = answer_text(answer), typed_label(answer, manifest.decision_ontology)
    else:
        text, label = _whole_reply(answer), None
    if label is None and text is None:
        raise AgentContractError(
            f"the function returned {type(answer).__name__}; return the answer's text or content "
            "blocks, a label, an Enum member, or an object with one decision in a field "
            "`decision` or `label`"
        )
    problem = _problem(manifest, run)
    seen = run if isinstance(run, AgentRun) else None
    calls = tuple(map(tool_call, seen.calls or ())) if seen and not problem else ()
    state = ChannelState.OBSERVED_NONEMPTY if calls else ChannelState.OBSERVED_EMPTY
    return DetailedResult(
        output_text=(text or "") if label is None else f"DECISION: {label}",
        is_typed=label is not None,
        reply=None if label is None else _whole_reply(answer),
        trajectory=Trajectory(
            state=ChannelState.UNAVAILABLE if problem else state, tool_calls=calls
        ),
        wire_request=WireRequest(
            provider=manifest.provider,
            model=manifest.model,
            adapter=manifest.adapter,
            payload_hash=(seen and seen.request_hash) or content_hash(None),
        ),
        usage=_usage(manifest, seen) if seen else Usage(),
        cost_usd=None,
        problem=problem,
        request_parts=(seen and seen.request_parts) or None,
        exchanges=None if problem else tuple(map(_exchange, (seen and seen.calls) or ())),
    )


def with_notes(result: DetailedResult, notes: TraceNotes) -> DetailedResult:
    noted = {**result.usage.provider_usage, **to_builtins(notes)}
    return replace(result, usage=result.usage.model_copy(update={"provider_usage": noted}))


def _whole_reply(answer: object) -> str | None:
    """An answer as the user would get it: its text, or else its JSON. None if it has neither."""
    try:
        text = answer_text(answer)
        return text if text is not None or answer is None else as_text(answer)
    except (ValueError, RecursionError):
        return None


def is_result_unseen(call: TracedCall) -> bool:
    """A provider may keep a result to itself, and a list of messages may leave out an empty one."""
    return call.result is UNSET and not call.failed and (call.is_hosted or call.may_hide_failure)


def _result(call: TracedCall) -> Any:
    return None if is_result_unseen(call) else call.result


def _exchange(call: TracedCall) -> ToolExchange:
    exchange = ToolExchange(call.name, call.arguments)
    if call.arguments is None:
        exchange.error = ToolExecutionState.REJECTED
    elif call.failed:
        exchange.error, exchange.error_message = (
            call.error_type or "Exception",
            call.error_message or "",
        )
    elif _result(call) is UNSET:
        exchange.error = ToolExecutionState.REQUESTED
    else:
        exchange.result = _result(call)
    return exchange


def _problem(manifest: Manifest, run: AgentRun | Unavailable) -> tuple[str, str] | None:
    if gap := (run if isinstance(run, Unavailable) else _path_gap(run)):
        kinds = ", ".join(map(repr, run.unknown[:5])) if isinstance(run, AgentRun) else ""
        unread = f" Not understood: {kinds}." if kinds else ""
        return f"trace_{gap}", f"the tool path is unavailable. {gap.remedy}{unread}"
    named = [call for call in run.model_calls if call.model] if isinstance(run, AgentRun) else []
    if (
        manifest.model != UNSPECIFIED
        and named
        and not any(is_pinned_model(manifest, c) for c in named)
    ):
        return "trace_other_model", (
            f"the agent called the model {named[0].model!r}, but dfah was given "
            f"model={manifest.model!r}; name the model that the agent calls"
        )
    return None


def _path_gap(run: AgentRun) -> Unavailable | None:
    if run.calls is None:
        return run.missing["path"]
    # With content on, a call that never ran and has no readable arguments is the model's doing.
    if "arguments" in run.missing and any(
        call.arguments is None and (run.input is None or not _was_refused(call))
        for call in run.calls
    ):
        return run.missing["arguments"]
    gap = run.missing.get("results")
    has_content = gap is Unavailable.NO_CONTENT and run.input is not None
    if has_content and all(call.failed or _result(call) is not UNSET for call in run.calls):
        return None
    return None if gap in (Unavailable.PARTIAL_RUN, Unavailable.RUN_FAILED) else gap


def _was_refused(call: TracedCall) -> bool:
    return call.failed or (call.started_ns is None and not call.is_hosted)


def is_pinned_model(manifest: Manifest, call: ModelCall) -> bool:
    """Gateways put a prefix before a model's name, and providers a date after it."""
    pinned = manifest.model.lower().rpartition("/")[2]
    for seen in filter(None, (call.model, call.response_model)):
        name = seen.lower().rpartition("/")[2]
        if re.fullmatch(re.escape(pinned) + _RELEASE, name):
            return True
    return False


def tool_call(call: TracedCall) -> ToolCall:
    execution, result, output_hash = ToolExecutionState.ERROR, ChannelState.MALFORMED, None
    returned = _result(call)
    if call.arguments is None:
        execution = ToolExecutionState.REJECTED
    elif not call.failed and returned is UNSET:
        execution, result = ToolExecutionState.REQUESTED, ChannelState.UNAVAILABLE
    elif not call.failed:
        is_empty = returned in _EMPTY_RESULTS
        execution, output_hash = ToolExecutionState.EXECUTED, output_hash_of(encode_plain(returned))
        result = ChannelState.OBSERVED_EMPTY if is_empty else ChannelState.OBSERVED_NONEMPTY
    return ToolCall(
        name=call.name,
        arguments=call.arguments or {},
        arguments_hash=_UNREADABLE_ARGUMENTS if call.arguments is None else None,
        arguments_redacted=call.arguments is None,
        call_id=call.call_id,
        output_hash=output_hash,
        result_state=result,
        execution_state=execution,
        latency_ms=call.latency_ms,
    )


def _usage(manifest: Manifest, run: AgentRun) -> Usage:
    calls = run.calls or ()
    notes = TraceNotes(
        tools_offered=len(run.tools_offered),
        provider_tool_calls=sum(call.is_hosted for call in calls),
        unseen_tool_results=sum(map(is_result_unseen, calls)),
        unflagged_tool_results=sum(call.may_hide_failure for call in calls),
        unknown_token_counts=sorted({k for c in run.model_calls for k in c.unknown_counts})[:8],
        usage_unavailable=str(run.missing.get("tokens", "")),
    )
    details = to_builtins(notes)
    if others := sum(
        bool(call.model) and not is_pinned_model(manifest, call) for call in run.model_calls
    ):
        details[OTHER_MODELS] = others
    counts = [call.tokens for call in run.model_calls]
    if "tokens" in run.missing and all(counts):
        counts.append(None)  # It stands for the model calls that have no span.
    return summed_usage(counts, details)
