"""Turns what an agent returned or raised into an outcome. No exception text gets through."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from msgspec.structs import replace

from dfah_protocol.agent_kinds import FIRST_RELEASE
from dfah_protocol.canonical import canonical_json, to_plain
from dfah_protocol.errors import AgentContractError, SetupError, ToolExecutionError
from dfah_protocol.formats.pack import (
    LOST_TO_INFRASTRUCTURE,
    SETUP_FAILED,
    TIMED_OUT,
    TOO_MANY_CALLS,
    Extras,
    Outcome,
)
from dfah_protocol.formats.plan import Price
from dfah_protocol.money import to_usd
from dfah_protocol.paths import path_fields, reidentified
from dfah_protocol.price import priced_usd
from dfah_protocol.records.episode import OMITTED_COST, AgentResult, ToolCall, Usage
from dfah_protocol.records.manifest import attested_parts
from dfah_protocol.records.suite import is_free_text, value_type
from dfah_protocol.redaction import has_secret, redact
from dfah_protocol.scores import MIXED_READERS
from dfah_protocol.states import OBSERVED_STATES, ChannelState, EpisodeStatus, ToolExecutionState
from dfah_protocol.tokens import reconciled_usage
from dfah_worker.agents.results import DetailedResult
from dfah_worker.answers.decisions import marked_label
from dfah_worker.answers.reasoning import without_reasoning
from dfah_worker.answers.values import value_decision
from dfah_worker.execution.jobs import Job
from dfah_worker.provider_errors import provider_failure
from dfah_worker.tools.call_limit import ToolCallLimitReached

_LONGEST_UNKNOWN_NAME = 128
# The calls that may be steps of a path, by the plan's `tool_errors_as_steps`.
_STEP_STATES = {
    False: {ToolExecutionState.EXECUTED},
    True: {ToolExecutionState.EXECUTED, ToolExecutionState.ERROR, ToolExecutionState.REJECTED},
}


class EndedAttempt(NamedTuple):
    """An attempt that has ended. `calls` is None when the agent has no tool registry."""

    job: Job
    started_us: int
    latency_us: int
    calls: tuple[ToolCall, ...] | None
    # What the finished turns of a conversation are known to have cost.
    spent_usd: float = 0.0


def raised(ended: EndedAttempt, error: BaseException) -> Outcome:
    """The outcome of an agent that raised. Its cost is unknown, so it pays the reservation."""
    status, kind = EpisodeStatus.PROVIDER_ERROR, type(error).__name__
    if isinstance(error, SetupError):
        unplayed = _outcome(ended, status, None, error_kind=SETUP_FAILED)
        return replace(unplayed, cost_usd=0.0, cost_known=True)
    # A client's own kind of TimeoutError may mean that it never reached the provider.
    if type(error) is TimeoutError or (
        isinstance(error, TimeoutError) and not provider_failure(error)
    ):
        kind = TIMED_OUT
    elif isinstance(error, ToolCallLimitReached):
        status, kind = EpisodeStatus.TOOL_ERROR, TOO_MANY_CALLS
    elif isinstance(error, ToolExecutionError):
        status = EpisodeStatus.TOOL_ERROR
    elif isinstance(error, AgentContractError):
        status = EpisodeStatus.CONTRACT_ERROR
    elif trouble := provider_failure(error):
        outcome = _outcome(ended, status, ended.calls, error_kind=trouble.kind or kind)
        extras = replace(
            outcome.extras or Extras(),
            retry_after_s=trouble.retry_after_s,
            refused_status=trouble.refused_status,
        )
        return replace(outcome, extras=extras)
    return _outcome(ended, status, ended.calls, error_kind=kind)


def returned(ended: EndedAttempt, result: object) -> tuple[Outcome, Exception | None]:
    """The outcome of an agent that returned and, if it broke its contract, the explanation."""
    if not isinstance(result, AgentResult):
        breach = AgentContractError(f"the agent returned {type(result).__name__}, not AgentResult")
        return raised(ended, breach), breach
    manifest = ended.job.setup.manifest
    detailed = result if isinstance(result, DetailedResult) else None
    if detailed is not None and detailed.waited_s:
        ended = ended._replace(latency_us=max(0, ended.latency_us - int(detailed.waited_s * 1e6)))
    if detailed is not None and detailed.problem is not None:
        kind, explanation = detailed.problem
        if kind in LOST_TO_INFRASTRUCTURE:
            lost = _outcome(ended, EpisodeStatus.PROVIDER_ERROR, None, result, error_kind=kind)
            return lost, ConnectionError(explanation)
        unusable = _outcome(ended, EpisodeStatus.CONTRACT_ERROR, None, result, error_kind=kind)
        return unusable, AgentContractError(explanation)
    try:
        if detailed is None or not ended.job.setup.abilities.is_observed:
            manifest.validate_wire_request(result.wire_request)
            _check_trajectory(ended, result)
    except (ValueError, AgentContractError) as error:
        kind = type(error).__name__
        return _outcome(ended, EpisodeStatus.CONTRACT_ERROR, None, result, error_kind=kind), error
    calls = result.trajectory.tool_calls
    has_decision = not is_free_text(ended.job.case)
    if not has_decision:
        decision = None
    elif value_kind := value_type(ended.job.case):
        decision = value_decision(result.output_text, value_kind)
    else:
        decorated = ended.job.setup.abilities.reads_decorated_answers
        decision = marked_label(result.output_text, manifest.decision_ontology, decorated=decorated)
    status, error_kind = EpisodeStatus.VALID, None
    design = ended.job.setup.design
    step_states = _STEP_STATES[design.tool_errors_as_steps]
    if len(calls) > design.max_tool_calls:
        status, error_kind = EpisodeStatus.TOOL_ERROR, TOO_MANY_CALLS
        calls = calls[: design.max_tool_calls]
    elif detailed is not None and detailed.cut_short:
        status, error_kind, decision = EpisodeStatus.PARSE_FAILURE, detailed.cut_short, None
    elif any(call.execution_state not in step_states for call in calls):
        status, error_kind = EpisodeStatus.TOOL_ERROR, "tool_capture_incomplete"
    elif has_decision and decision is None:
        status, error_kind = EpisodeStatus.PARSE_FAILURE, "parse_failure"
    elif not has_decision and not without_reasoning(result.output_text).strip():
        status, error_kind = EpisodeStatus.PARSE_FAILURE, "empty_answer"
    outcome = _outcome(
        ended,
        status,
        calls,
        result,
        error_kind=error_kind,
        decision=decision,
        payload_hash=bytes.fromhex(result.wire_request.payload_hash),
    )
    return outcome, None


def _check_trajectory(ended: EndedAttempt, result: AgentResult) -> None:
    trajectory = result.trajectory
    if trajectory.state not in OBSERVED_STATES:
        raise AgentContractError(f"the trajectory is {trajectory.state}, so no path was observed")
    if ended.calls is not None:
        if trajectory.tool_calls != ended.calls:
            raise AgentContractError("return context.tools.trajectory(), after the last tool call")
        return
    errors_are_steps = ended.job.setup.design.tool_errors_as_steps
    for call in trajectory.tool_calls:
        if errors_are_steps and call.execution_state is not ToolExecutionState.EXECUTED:
            continue
        spec = ended.job.setup.tool_specs.get(call.name)
        if spec is None:
            raise AgentContractError(f"the suite declares no tool named {call.name!r}")
        if call.arguments_redacted:
            raise AgentContractError("without a ToolRegistry, each call must carry its arguments")
        if problem := spec.argument_problem(to_plain(call.arguments)):
            raise AgentContractError(f"tool {call.name!r}: {problem}")


def _outcome(
    ended: EndedAttempt,
    status: EpisodeStatus,
    calls: Sequence[ToolCall] | None,
    result: AgentResult | None = None,
    **fields: Any,
) -> Outcome:
    job = ended.job
    cost_usd, usage = (None, None) if result is None else spent(result, job.setup.price)
    if calls:
        ignored = job.setup.design.ignore_arguments
        fields |= path_fields(reidentified(calls, ignored) if ignored else calls)
        fields["trajectory_state"] = ChannelState.OBSERVED_NONEMPTY
        if not job.setup.tool_specs.keys() >= set(fields["tool_names"]):
            fields["tool_names"] = tuple(storable_name(job, call.name) for call in calls)
    elif calls is not None:
        fields["trajectory_state"] = ChannelState.OBSERVED_EMPTY
    if usage is not None:
        fields["tokens"] = (
            usage.input_tokens,
            usage.output_tokens,
            usage.cached_input_tokens,
            usage.reasoning_tokens,
        )
    return Outcome(
        job.attempt.episode,
        job.attempt.number,
        status,
        ended.started_us,
        ended.latency_us,
        max(to_usd(job.reservation_micros), ended.spent_usd) if cost_usd is None else cost_usd,
        cost_usd is not None,
        extras=_extras(ended, calls or (), result, usage),
        **fields,
    )


def spent(result: AgentResult, price: Price | None) -> tuple[float | None, Usage]:
    """The cost, or None if it is unknown, and the usage that it stands for."""
    cost_usd, usage = result.cost_usd, result.usage
    if cost_usd is not None and cost_usd is not OMITTED_COST:
        return cost_usd, usage
    if price is not None:
        usage = reconciled_usage(usage)
        return priced_usd(price, usage), usage
    # With no tokens and no priced model, nothing suggests that the agent pays for anything.
    return None if usage.total_tokens else cost_usd, usage


def storable_name(job: Job, name: str) -> str:
    if name in job.setup.tool_specs:
        return name
    # A model made this name up, so it could be any text at all.
    return str(redact(name))[:_LONGEST_UNKNOWN_NAME].encode(errors="replace").decode()


def _clean_json(value: Any) -> str:
    text = canonical_json(value).decode()
    return canonical_json(redact(value)).decode() if has_secret(text) else text


def _extras(
    ended: EndedAttempt, calls: Sequence[ToolCall], result: AgentResult | None, usage: Usage | None
) -> Extras | None:
    fields: dict[str, Any] = {}
    if calls and ended.job.setup.design.capture_tool_arguments:
        fields["arguments_json"] = tuple(
            None if call.arguments_redacted else _clean_json(call.arguments) for call in calls
        )
    if calls and ended.calls is None:
        fields["call_ids"] = tuple(redact(call.call_id) for call in calls)
    if usage is not None and usage.provider_usage:
        fields["provider_usage_json"] = _clean_json(usage.provider_usage)
    if isinstance(result, DetailedResult) and result.is_typed:
        fields["typed_decision"] = True
    if is_free_text(ended.job.case):
        fields["free_text"] = True
    if result is not None:
        if len(ended.job.case.turns) > 1:
            # A path that is too long was cut.
            fields["turn_ends"] = tuple(min(end, len(calls)) for end in result.trajectory.turn_ends)
        began_with = ended.job.setup.manifest.library_version
        if began_with == FIRST_RELEASE and value_type(ended.job.case) == "number":
            fields["score_doubts"] = (MIXED_READERS,)
        observed = result.request_parts if isinstance(result, DetailedResult) else None
        if parts := observed or attested_parts(result.wire_request):
            fields["request_parts"] = parts
    return Extras(**fields) if fields else None
