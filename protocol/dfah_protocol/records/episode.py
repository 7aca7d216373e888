"""One replay: what the agent returned, and what was concluded from it."""

from datetime import datetime
from typing import ClassVar, Literal

from msgspec import field

from dfah_protocol.canonical import canonical_json, content_hash
from dfah_protocol.frozen import no_members
from dfah_protocol.records.base import Amount, Count, JsonObject, Record, Sha256, Share, Text
from dfah_protocol.records.manifest import WireRequest
from dfah_protocol.redaction import has_secret
from dfah_protocol.states import (
    OBSERVED_STATES,
    ChannelState,
    DispatchState,
    EpisodeStatus,
    ToolExecutionState,
)

_NEVER_RAN = frozenset({ToolExecutionState.REQUESTED, ToolExecutionState.REJECTED})


class Usage(Record, frozen=True, kw_only=True):
    """Tokens. Cached tokens are part of the input, and reasoning tokens part of the output."""

    input_tokens: Count = 0
    output_tokens: Count = 0
    cached_input_tokens: Count = 0
    reasoning_tokens: Count = 0
    provider_usage: JsonObject = field(default_factory=no_members)

    @property
    def total_tokens(self) -> int:
        return self.input_tokens + self.output_tokens


_NO_USAGE = Usage()


class ToolCall(Record, frozen=True, kw_only=True):
    name: Text
    arguments: JsonObject = field(default_factory=no_members)
    arguments_hash: Sha256 | None = None
    arguments_redacted: bool = False
    call_id: str | None = None
    output_hash: Sha256 | None = None
    result_state: ChannelState = ChannelState.UNAVAILABLE
    execution_state: ToolExecutionState = ToolExecutionState.EXECUTED
    latency_ms: Amount | None = None

    def _check(self) -> None:
        if self.execution_state is ToolExecutionState.EXECUTED:
            if self.result_state not in OBSERVED_STATES or self.output_hash is None:
                raise ValueError("an executed call needs an observed result_state and output_hash")
        elif self.execution_state in _NEVER_RAN and self.output_hash is not None:
            raise ValueError(f"a {self.execution_state} call has no output_hash")
        if self.arguments_redacted:
            if self.arguments_hash is None or self.arguments:
                raise ValueError("a redacted call needs arguments_hash and empty arguments")
        elif self.arguments_hash not in (None, content_hash(self.arguments)):
            raise ValueError("arguments_hash is not the hash of arguments")

    @property
    def argument_hash(self) -> str:
        return self.arguments_hash or content_hash(self.arguments)


class Trajectory(Record, frozen=True, kw_only=True):
    """The tool calls of an episode, in the order they were requested."""

    _optional: ClassVar = ("turn_ends",)

    state: ChannelState
    tool_calls: tuple[ToolCall, ...] = ()
    # In a conversation, the number of calls that had been made when each turn ended.
    turn_ends: tuple[Count, ...] = ()

    def _check(self) -> None:
        if bool(self.tool_calls) != (self.state is ChannelState.OBSERVED_NONEMPTY):
            raise ValueError("tool_calls must be present exactly when state is observed_nonempty")
        ends = self.turn_ends
        if ends and (ends[-1] != len(self.tool_calls) or list(ends) != sorted(ends)):
            raise ValueError("turn_ends must never fall, and must end at the number of tool_calls")


# An omitted cost reads as 0.0, as in dfah-bench. Only its identity tells it from a free call.
OMITTED_COST = float("0")


class AgentResult(Record, frozen=True, kw_only=True):
    """What an agent returns. A `cost_usd` that is omitted or None is priced from the tokens."""

    output_text: str
    trajectory: Trajectory
    wire_request: WireRequest
    usage: Usage = field(default_factory=lambda: _NO_USAGE)
    cost_usd: Amount | None = OMITTED_COST
    provider_response_id: str | None = None
    raw_capture_hash: Sha256 | None = None

    def __reduce__(self) -> tuple[object, ...]:
        """An omitted cost stays omitted, when a result comes back from another process."""
        fields = {name: value for name, value in self if value is not OMITTED_COST}
        return type(self).model_validate, (fields,)


class Decision(Record, frozen=True, kw_only=True):
    label: Text
    confidence: Share | None = None


class ParseProvenance(Record, frozen=True, kw_only=True):
    strategy: Literal["strict_marker", "typed_output", "none"]
    raw_span: str | None = None
    confidence: Share | None = None
    fallback: bool = False
    accepted: bool = False

    def _check(self) -> None:
        if not self.accepted and self.strategy != "none":
            raise ValueError('a parse that was not accepted has the strategy "none"')


NO_PARSE = ParseProvenance(strategy="none", fallback=True)


def marker_parse(label: str) -> ParseProvenance:
    return ParseProvenance(
        strategy="strict_marker",
        raw_span=f"DECISION: {label.upper()}",
        confidence=1.0,
        accepted=True,
    )


class EpisodeError(Record, frozen=True, kw_only=True):
    kind: Text
    message: str
    retryable: bool = False
    dispatch_state: DispatchState


class Episode(Record, frozen=True, kw_only=True):
    episode_id: Text
    manifest_hash: Sha256
    suite_id: Text
    suite_version: Text
    case_id: Text
    task: Text
    replay_index: Count
    status: EpisodeStatus
    dispatch_state: DispatchState = DispatchState.COMPLETE
    decision: Decision | None = None
    parse: ParseProvenance
    trajectory: Trajectory
    wire_request: WireRequest | None = None
    usage: Usage = field(default_factory=lambda: _NO_USAGE)
    cost_usd: Amount = 0.0
    latency_ms: Amount = 0.0
    started_at: datetime
    ended_at: datetime
    error: EpisodeError | None = None

    def _check(self) -> None:
        if has_secret(canonical_json(self).decode()):
            raise ValueError("a field holds what looks like a credential")

    @property
    def key(self) -> tuple[str, str, int]:
        return self.manifest_hash, self.case_id, self.replay_index


def episode_id(manifest_hash: str, case_id: str, replay_index: int) -> str:
    key = {"manifest_hash": manifest_hash, "case_id": case_id, "replay_index": replay_index}
    return content_hash(key)[:32]
