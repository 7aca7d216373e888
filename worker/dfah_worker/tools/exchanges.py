"""The content of a tool call. Scorers and transcripts use it; the evidence never holds it."""

from dataclasses import dataclass
from typing import Any

from dfah_protocol.redaction import mask
from dfah_tracing.blocks import reports_error

# The `error` of a call that returned, with a result that says that it failed.
ERROR_RESULT = "error_result"
CODE_FAILURES = frozenset(
    {"syntax_error", "missing_module", "exception", "timeout", "too_much_output", "exited"}
)


class CodeError(Exception):
    """A failure of the code tool. Its message starts with the cause, so a recording keeps that."""

    @property
    def cause(self) -> str:
        named = str(self).partition(":")[0]
        return named if named in CODE_FAILURES else "exception"


def is_error_result(plain: Any) -> bool:
    """By the rule for traces, except that text is a tool's own and never an envelope."""
    return type(plain) is dict and reports_error(plain)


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
