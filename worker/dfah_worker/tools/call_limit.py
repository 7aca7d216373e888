"""Ends an episode that makes more tool calls than its plan allows."""

from collections.abc import Callable


class ToolCallLimitReached(BaseException):
    """Like a cancellation, it passes the `except Exception` of an agent that retries."""


class CallLimit:
    """Counts an episode's tool calls. `on_reached` ends the episode, whatever the agent does."""

    __slots__ = ("_calls", "_most", "_on_reached")

    def __init__(self, most: int, on_reached: Callable[[BaseException], None]) -> None:
        self._calls = 0
        self._most = most
        self._on_reached: Callable[[BaseException], None] | None = on_reached

    def count(self) -> None:
        """Call it before each tool call, from any thread."""
        self._calls += 1
        if self._calls > self._most:
            reached = ToolCallLimitReached(f"more than {self._most} tool calls (--max-tool-calls)")
            if on_reached := self._on_reached:
                on_reached(reached)
            raise reached

    @property
    def has_ended(self) -> bool:
        return self._on_reached is None

    def detach(self) -> None:
        """Let go of an episode that has ended, so that freeing it takes no garbage collection."""
        self._on_reached = None
