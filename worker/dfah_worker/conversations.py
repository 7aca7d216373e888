"""The content of an episode. Scorers and transcripts use it; the evidence never holds it."""

from dataclasses import dataclass
from typing import Any, Literal

from dfah_protocol.records.base import Json
from dfah_protocol.records.episode import AgentResult
from dfah_protocol.redaction import mask

CutShort = Literal["turn_limit", "token_limit", "left_recording"]


@dataclass(slots=True)
class Exchange:
    """A tool call as plain JSON. `error` is the class that it raised, or its unfinished state."""

    name: str
    arguments: Any
    result: Any = None
    error: str | None = None
    error_message: str = ""

    def succeed(self, result: Any) -> None:
        self.result, self.error = result, None

    def fail(self, error: Exception) -> None:
        self.error = f"{type(error).__module__}.{type(error).__name__}"
        self.error_message = mask(str(error))


class Conversation(AgentResult, frozen=True, kw_only=True):
    """The result of an adapter of our own, which knows more than an AgentResult holds."""

    # Why the model gave no complete answer. Raising instead would lose the tokens it was paid for.
    cut_short: CutShort | None = None
    messages: Json = ()
    # The Exchanges of an agent that runs its own tools. A tool session keeps its own.
    exchanges: Any = None
