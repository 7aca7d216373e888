"""What our own kinds of agent return."""

from typing import Any, Literal

from dfah_protocol.records.episode import AgentResult

CutShort = Literal[
    "turn_limit",
    "token_limit",
    "cost_limit",
    "content_filter",
    "refusal",
    "malformed_tool_call",
    "left_recording",
]


class DetailedResult(AgentResult, frozen=True, kw_only=True):
    """A result with more than the public record holds."""

    # Why the model gave no complete answer. Raising instead would lose the tokens it was paid for.
    cut_short: CutShort | None = None
    # The ToolExchanges of an agent that runs its own tools. A tool session keeps its own.
    exchanges: Any = None
    # The decision came as a typed value, not from a line of text.
    is_typed: bool = False
    # Why the episode cannot be measured: a stable name, and what to tell the operator.
    problem: tuple[str, str] | None = None
    # From `part_hashes`, for a request that was observed rather than attested.
    request_parts: bytes | None = None
    # The answer as the user would get it, where `output_text` holds only its decision.
    reply: str | None = None
    # Time spent waiting for spans after the answer, which is no part of the agent's latency.
    waited_s: float = 0.0
