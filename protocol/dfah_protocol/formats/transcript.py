"""Everything that one episode said and did. It is kept only on request, and is not evidence."""

from typing import Any

from msgspec import Struct

from dfah_protocol.states import EpisodeStatus

TRANSCRIPT_FORMAT = 1


class TranscriptCall(Struct, frozen=True):
    name: str
    arguments: Any
    result: Any
    error: str | None
    error_message: str


class Transcript(Struct, frozen=True, omit_defaults=True):
    format: int
    case_id: str
    replay: int
    attempt: int
    status: EpisodeStatus
    error_kind: str | None
    input: Any
    tool_calls: list[TranscriptCall] | None
    messages: Any
    output_text: str | None
