"""A pack holds outcomes. An outcome is the result of one attempt, without what the plan says.

Outcomes are stored as arrays, so a new field goes last, with a default, or into `Extras`.
"""

from collections.abc import Iterator
from itertools import product
from typing import NamedTuple

import msgspec
from msgspec import Struct

from dfah_protocol.formats.plan import Attempt
from dfah_protocol.scores import Scores
from dfah_protocol.states import ChannelState, EpisodeStatus, ToolExecutionState

PACK_FORMAT = 1

TIMED_OUT = "episode_timeout"
TOO_MANY_CALLS = "tool_call_limit"
INTERRUPTED = "unknown_after_dispatch"
RATE_LIMITED = "rate_limited"
PROVIDER_UNAVAILABLE = "provider_unavailable"
SETUP_FAILED = "setup_failed"
TOOL_SERVER_LOST = "tool_server_lost"
# Of imported episodes: an error, one that the log's own figures leave out, and a missing outcome.
LOGGED_ERROR = "logged_error"
HARNESS_ERROR = "harness_error"
NO_OUTCOME = "no_outcome"
# Failures that say nothing about the agent's behaviour. Only these are ever refilled.
LOST_TO_INFRASTRUCTURE = frozenset(
    {INTERRUPTED, RATE_LIMITED, PROVIDER_UNAVAILABLE, SETUP_FAILED, TOOL_SERVER_LOST}
)

# A call's identity is 65 bytes: a state code, the arguments' hash, and the result's hash.
IDENTITY_BYTES = 65
_NO_HASH = bytes(32)
_STATES = list(
    product(
        map(ToolExecutionState, ("executed", "error", "rejected", "requested")),
        map(ChannelState, ("observed_nonempty", "observed_empty", "malformed", "unavailable")),
    )
)
_STATE_CODES = {states: bytes([code]) for code, states in enumerate(_STATES)}


class Extras(Struct, frozen=True, omit_defaults=True, gc=False):
    """Fields that most episodes leave empty. They are stored by name, and only when set."""

    arguments_json: tuple[str | None, ...] | None = None
    call_ids: tuple[str | None, ...] | None = None
    provider_usage_json: str | None = None
    # The decision came as a typed value, not from a line of text.
    typed_decision: bool = False
    # The pause that a provider asked for, or the status with which it refused the account.
    retry_after_s: float | None = None
    refused_status: int | None = None
    scores: Scores | None = None
    # Only on its way to the committer, which stores it apart from the evidence.
    transcript: bytes | None = None
    # Short hashes of the parts of the first request. See `request_parts`.
    request_parts: bytes | None = None
    # Why its scores may mislead: keys of `SCORE_DOUBTS`.
    score_doubts: tuple[str, ...] = ()
    # In a conversation, the number of calls that had been made when each turn ended.
    turn_ends: tuple[int, ...] = ()
    # Its case asks for no decision.
    free_text: bool = False
    # For each call, how many of the next were made without its result. Empty if that is 0 for all.
    overlaps: tuple[int, ...] = ()
    # If the path is unavailable, the calls that were seen, and whether each may have succeeded.
    seen_calls: tuple[tuple[str, bool], ...] = ()
    # Tools that were called inside other tools, as by a sub-agent. Such calls are in no path.
    nested_tools: tuple[str, ...] = ()
    # Tools that the model was offered, and that the suite does not declare.
    offered_tools: tuple[str, ...] = ()
    # Its state may be left over, for later episodes to find.
    teardown_failed: bool = False
    # The tool and the cause, for each failed call of the code tool.
    failure_causes: tuple[tuple[str, str], ...] = ()
    # How many of its calls got one of the design's `tool_faults`.
    injected_faults: int = 0
    # The agent's own part of the outcome's cost, if the rest went to a judge.
    agent_cost_usd: float | None = None


class Step(NamedTuple):
    """One tool call of a stored path."""

    name: str
    arguments_hash: str
    output_hash: str | None
    execution_state: ToolExecutionState
    result_state: ChannelState


class Outcome(Struct, frozen=True, array_like=True, gc=False):
    episode: int
    attempt_number: int
    status: EpisodeStatus
    started_us: int
    latency_us: int
    # What the budget was charged: the reported cost or, when that is unknown, the reservation.
    cost_usd: float
    cost_known: bool
    error_kind: str | None = None
    decision: str | None = None
    trajectory_state: ChannelState = ChannelState.UNAVAILABLE
    tool_names: tuple[str, ...] = ()
    tool_identities: bytes = b""
    tool_latencies_us: tuple[int | None, ...] = ()
    payload_hash: bytes | None = None
    # Input, output, cached input, reasoning. None when the agent reported nothing.
    tokens: tuple[int, int, int, int] | None = None
    extras: Extras | None = None

    @property
    def attempt(self) -> Attempt:
        return Attempt(self.episode, self.attempt_number)

    @property
    def lost(self) -> bool:
        return self.error_kind in LOST_TO_INFRASTRUCTURE or self.refused_status is not None

    @property
    def is_timed(self) -> bool:
        """An interrupted attempt has no latency, and a log may give none."""
        return bool(self.started_us or self.latency_us)

    @property
    def refused_status(self) -> int | None:
        return None if self.extras is None else self.extras.refused_status

    @property
    def agent_cost_usd(self) -> float:
        own = None if self.extras is None else self.extras.agent_cost_usd
        return self.cost_usd if own is None else own

    @property
    def turn_ends(self) -> tuple[int, ...]:
        return () if self.extras is None else self.extras.turn_ends

    @property
    def is_free_text(self) -> bool:
        return self.extras is not None and self.extras.free_text

    def steps(self) -> Iterator[Step]:
        for position, name in enumerate(self.tool_names):
            start = position * IDENTITY_BYTES
            identity = self.tool_identities[start : start + IDENTITY_BYTES]
            output = identity[33:]
            output_hash = None if output == _NO_HASH else output.hex()
            execution_state, result_state = _STATES[identity[0]]
            if execution_state is ToolExecutionState.EXECUTED:
                output_hash = output.hex()
            yield Step(name, identity[1:33].hex(), output_hash, execution_state, result_state)


def call_identity(
    execution: ToolExecutionState,
    result: ChannelState,
    arguments_hash: str,
    output_hash: str | None,
) -> bytes:
    output = bytes.fromhex(output_hash) if output_hash else _NO_HASH
    return _STATE_CODES[execution, result] + bytes.fromhex(arguments_hash) + output


class PackContents(msgspec.Struct, array_like=True):
    format: int
    run_id: str
    outcomes: list[Outcome]
