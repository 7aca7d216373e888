"""Expands stored outcomes into the public records."""

import json

from dfah_coordinator.measures.groups import Group
from dfah_protocol.formats.pack import Extras, Outcome
from dfah_protocol.records.episode import (
    NO_PARSE,
    Decision,
    Episode,
    EpisodeError,
    ParseProvenance,
    ToolCall,
    Trajectory,
    Usage,
    episode_id,
    marker_parse,
)
from dfah_protocol.records.manifest import Manifest, WireRequest
from dfah_protocol.records.report import CaseExplanation, ExplainedEpisode, ExplainedToolCall
from dfah_protocol.states import DispatchState
from dfah_protocol.waiting import moment


def _tool_calls(outcome: Outcome, identity: str) -> tuple[ToolCall, ...]:
    extras, calls = outcome.extras or Extras(), []
    for position, step in enumerate(outcome.steps()):
        latency_us = outcome.tool_latencies_us[position]
        calls.append(
            ToolCall(
                name=step.name,
                arguments_hash=step.arguments_hash,
                arguments_redacted=True,
                call_id=extras.call_ids[position]
                if extras.call_ids
                else f"{identity}-{position:04d}",
                output_hash=step.output_hash,
                result_state=step.result_state,
                execution_state=step.execution_state,
                latency_ms=None if latency_us is None else latency_us / 1000,
            )
        )
    return tuple(calls)


def _wire_request(manifest: Manifest, payload_hash: bytes) -> WireRequest:
    # The worker stores a payload's hash only after the rest of the request matched the manifest.
    return WireRequest(
        provider=manifest.provider,
        model=manifest.model,
        endpoint=manifest.endpoint,
        parameters=manifest.request_parameters,
        parameters_attested=not manifest.is_observed,
        payload_hash=payload_hash.hex(),
        adapter=manifest.adapter,
        adapter_version=manifest.adapter_version,
    )


def _usage(outcome: Outcome) -> Usage:
    input_tokens, output_tokens, cached, reasoning = outcome.tokens or (0, 0, 0, 0)
    provider_usage = outcome.extras and outcome.extras.provider_usage_json
    return Usage(
        input_tokens=input_tokens,
        output_tokens=output_tokens,
        cached_input_tokens=cached,
        reasoning_tokens=reasoning,
        provider_usage=json.loads(provider_usage) if provider_usage else {},
    )


def _parse(outcome: Outcome) -> ParseProvenance:
    if not outcome.decision:
        return NO_PARSE
    if outcome.extras and outcome.extras.typed_decision:
        return ParseProvenance(strategy="typed_output", confidence=1.0, accepted=True)
    return marker_parse(outcome.decision)


def _episode(manifest: Manifest, group: Group, replay_index: int, outcome: Outcome) -> Episode:
    identity = episode_id(manifest.hash, group.case_id, replay_index)
    answered = outcome.tokens is not None
    dispatch = DispatchState.RESPONDED if answered else DispatchState.UNKNOWN_AFTER_DISPATCH
    error = None
    if outcome.error_kind is not None:
        error = EpisodeError(
            kind=outcome.error_kind,
            message="the worker's log has the details",
            retryable=outcome.lost,
            dispatch_state=dispatch,
        )
    payload_hash = outcome.payload_hash
    return Episode(
        episode_id=identity,
        manifest_hash=manifest.hash,
        suite_id=manifest.suite_id,
        suite_version=manifest.suite_version,
        case_id=group.case_id,
        task=group.task,
        replay_index=replay_index,
        status=outcome.status,
        dispatch_state=DispatchState.COMPLETE if payload_hash else dispatch,
        decision=Decision(label=outcome.decision) if outcome.decision else None,
        parse=_parse(outcome),
        trajectory=Trajectory(
            state=outcome.trajectory_state,
            tool_calls=_tool_calls(outcome, identity),
            turn_ends=outcome.turn_ends,
        ),
        wire_request=_wire_request(manifest, payload_hash) if payload_hash else None,
        usage=_usage(outcome),
        cost_usd=outcome.cost_usd,
        latency_ms=outcome.latency_us / 1000,
        started_at=moment(outcome.started_us),
        ended_at=moment(outcome.started_us + outcome.latency_us),
        error=error,
    )


def episodes_of(manifest: Manifest, group: Group) -> list[Episode]:
    """The group's episodes, with arguments as hashes only."""
    return [
        _episode(manifest, group, replay_index, outcome)
        for replay_index, outcome in enumerate(group.replays)
        if outcome is not None
    ]


def explain(manifest: Manifest, group: Group) -> CaseExplanation:
    return CaseExplanation(
        suite_id=manifest.suite_id,
        suite_version=manifest.suite_version,
        case_id=group.case_id,
        task=group.task,
        episodes=tuple(
            ExplainedEpisode(
                replay_index=episode.replay_index,
                status=episode.status,
                decision=episode.decision.label if episode.decision else None,
                turn_ends=episode.trajectory.turn_ends,
                tool_sequence=tuple(call.name for call in episode.trajectory.tool_calls),
                tool_calls=tuple(
                    ExplainedToolCall(
                        name=call.name,
                        call_id=call.call_id,
                        arguments_hash=call.argument_hash,
                        output_hash=call.output_hash,
                        execution_state=call.execution_state,
                        result_state=call.result_state,
                    )
                    for call in episode.trajectory.tool_calls
                ),
            )
            for episode in episodes_of(manifest, group)
        ),
    )
