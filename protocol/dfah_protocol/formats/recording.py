"""The tool results that a case carries, so that its replays run no real tool."""

from typing import Annotated, Any, Literal

from msgspec import Meta

from dfah_protocol.formats.base import Stored


class RecordedError(Stored, frozen=True):
    type: str = ""
    message: str = ""


class RecordedCall(Stored, frozen=True):
    name: str
    arguments: dict[str, Any]
    result: Any = None
    error: RecordedError | None = None


class Recording(Stored, frozen=True, kw_only=True):
    format: Literal[1]
    calls: tuple[RecordedCall, ...]
    # The tools that may really run, for a call that the recording lacks.
    read_only: tuple[str, ...] = ()
    # Whether a call made more often than it was recorded gets its last result again.
    repeats: bool = False
    # All the tools that the agent is known to have.
    tools: tuple[str, ...] = ()

    # For a run in production: its decision, its trace, and how many runs the case stands for.
    decision: str | None = None
    trace_id: Annotated[str, Meta(pattern=r"^[0-9a-f]{32}\Z")] | None = None
    span_id: Annotated[str, Meta(pattern=r"^[0-9a-f]{16}\Z")] | None = None
    weight: Annotated[float, Meta(gt=0, le=1e15)] = 1.0
