"""Everything that one episode said and did. It is kept only on request, and is not evidence."""

from typing import Any, ClassVar

from msgspec import Struct

from dfah_protocol.states import EpisodeStatus

TRANSCRIPT_FORMAT = 1


class TranscriptCall(Struct, frozen=True):
    name: str
    arguments: Any
    result: Any
    error: str | None
    error_message: str


class TranscriptTurn(Struct, frozen=True):
    input: Any
    output_text: str
    # How many of the transcript's `tool_calls` had been made when the turn ended.
    calls_so_far: int


class Transcript(Struct, frozen=True, omit_defaults=True):
    _optional: ClassVar = ("history", "turns")

    format: int
    case_id: str
    replay: int
    attempt: int
    status: EpisodeStatus
    error_kind: str | None
    input: Any
    tool_calls: list[TranscriptCall] | None
    # What the model was sent and what it answered, in any API's form. Empty or None if unseen.
    messages: Any
    output_text: str | None
    # Of a conversation: the fixed messages before it, and the turns that were answered.
    history: tuple[Any, ...] = ()
    turns: tuple[TranscriptTurn, ...] = ()
