"""The content of a tool call. Scorers and transcripts use it; the evidence never holds it."""

from dataclasses import dataclass
from typing import Any

from dfah_protocol.redaction import mask


@dataclass(slots=True)
class ToolExchange:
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
