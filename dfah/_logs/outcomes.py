"""Turns a logged episode into an outcome, which holds hashes in place of its content."""

import json
from collections.abc import Sequence
from functools import lru_cache

import msgspec
from msgspec import UNSET
from msgspec.structs import replace

from dfah._logs.records import LoggedEpisode, printable
from dfah_protocol.canonical import bytes_hash
from dfah_protocol.formats.pack import NO_OUTCOME, Extras, Outcome
from dfah_protocol.paths import path_fields, reidentified
from dfah_protocol.records.episode import ToolCall
from dfah_protocol.states import ChannelState, EpisodeStatus
from dfah_protocol.trace_notes import TraceNotes
from dfah_tracing.runs import TracedCall
from dfah_worker.agents.observed import is_result_unseen, tool_call
from dfah_worker.tools.watched import overlaps_of

# A longer decision is an answer's text, and evidence holds no content.
_LONGEST_DECISION = 200


@lru_cache(maxsize=4096)
def _named_call(name: str) -> ToolCall:
    call = tool_call(TracedCall(name=name, arguments={}, may_hide_failure=True))
    return reidentified([call], ())[0]  # With its hash, which is then computed only once.


def _call(call: TracedCall | str) -> ToolCall:
    if isinstance(call, str):
        return _named_call(call)
    try:
        return tool_call(call)
    except ValueError:  # NaN and half of a surrogate pair have no canonical form.
        arguments = call.arguments and {"json": json.dumps(call.arguments, sort_keys=True)}
        result = UNSET if call.result is UNSET else json.dumps(call.result, sort_keys=True)
        name = printable(call.name)
        return tool_call(replace(call, name=name, call_id=None, arguments=arguments, result=result))


def _gaps(calls: Sequence[TracedCall | str]) -> str | None:
    notes = TraceNotes()
    for call in calls:
        notes.unseen_tool_results += isinstance(call, str) or is_result_unseen(call)
        notes.unflagged_tool_results += isinstance(call, str) or call.may_hide_failure
    return None if notes == TraceNotes() else msgspec.json.encode(notes).decode()


def _overlaps(calls: Sequence[TracedCall | str]) -> tuple[int, ...]:
    """Only messages show batches, and they never give a call by its name alone."""
    traced = [call for call in calls if not isinstance(call, str)]
    found = overlaps_of(traced) if len(traced) == len(calls) else []
    return tuple(found) if any(found) else ()


def stored_outcome(episode: LoggedEpisode) -> Outcome:
    """Its place in the plan is not known yet."""
    decision, error_kind, status = episode.decision, episode.error_kind, EpisodeStatus.VALID
    if error_kind is not None:
        status = EpisodeStatus.PROVIDER_ERROR
    elif decision is None:
        status, error_kind = EpisodeStatus.PARSE_FAILURE, NO_OUTCOME
    elif len(decision) > _LONGEST_DECISION:
        decision = f"sha256:{bytes_hash(decision.encode())}"
    if isinstance(calls := episode.calls, str):
        calls, state = (), ChannelState.UNAVAILABLE
    else:
        state = ChannelState.OBSERVED_NONEMPTY if calls else ChannelState.OBSERVED_EMPTY
    return Outcome(
        episode=0,
        attempt_number=0,
        status=status,
        started_us=0,
        latency_us=round((episode.latency_s or 0) * 1_000_000),
        cost_usd=episode.cost_usd or 0.0,
        cost_known=episode.cost_usd is not None,
        error_kind=error_kind,
        decision=decision,
        trajectory_state=state,
        tokens=episode.tokens,
        extras=Extras(
            provider_usage_json=_gaps(calls),
            typed_decision=decision is not None,
            scores={**episode.scores} or None,
            overlaps=_overlaps(calls),
        ),
        **path_fields([*map(_call, calls)]),
    )
