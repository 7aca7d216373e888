"""The content of a tool call. Scorers and transcripts use it; the evidence never holds it."""

from dataclasses import dataclass
from typing import Any

from dfah_protocol.redaction import mask

# The `error` of a call that returned, with a result that says that it failed.
ERROR_RESULT = "error_result"


def reports_error(plain: Any) -> bool:
    """Whether a result carries MCP's error flag, in either spelling."""
    return type(plain) is dict and (plain.get("isError") is True or plain.get("is_error") is True)


@dataclass(slots=True)
class ToolExchange:
    """A tool call as plain JSON. `error` is the class it raised, ERROR_RESULT, or its state."""

    name: str
    arguments: Any
    result: Any = None
    error: str | None = None
    error_message: str = ""

    def succeed(self, result: Any) -> None:
        self.result, self.error = result, None

    def fail_with_result(self, result: Any) -> None:
        self.result, self.error = result, ERROR_RESULT

    def fail(self, error: Exception) -> None:
        self.error = f"{type(error).__module__}.{type(error).__name__}"
        self.error_message = mask(str(error))
