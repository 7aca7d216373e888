"""The plan's rules for a tool path: what identifies a call, and how long a path may be."""

from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import Any

from dfah_protocol.canonical import content_hash, to_plain
from dfah_protocol.frozen import EMPTY
from dfah_protocol.records.episode import ToolCall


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

    def detach(self) -> None:
        """Let go of an episode that has ended, so that freeing it takes no garbage collection."""
        self._on_reached = None


@lru_cache(maxsize=1024)
def _names_for(tool: str, ignored: tuple[str, ...]) -> frozenset[str]:
    return frozenset(rule.removeprefix(f"{tool}.") for rule in ignored)


def _without(value: Any, names: frozenset[str]) -> Any:
    if type(value) is dict:
        return {key: _without(member, names) for key, member in value.items() if key not in names}
    return [_without(item, names) for item in value] if type(value) is list else value


def identifying(tool: str, plain_arguments: Any, ignored: tuple[str, ...]) -> Any:
    """The arguments without those that a rule, NAME or TOOL.NAME, leaves out at any depth."""
    return _without(plain_arguments, _names_for(tool, ignored)) if ignored else plain_arguments


def reidentified(calls: Sequence[ToolCall], ignored: tuple[str, ...]) -> list[ToolCall]:
    """Calls that carry their arguments, hashed again under the rules. The rest already were."""
    return [call if call.arguments_redacted else _rehashed(call, ignored) for call in calls]


def _rehashed(call: ToolCall, ignored: tuple[str, ...]) -> ToolCall:
    identity = content_hash(identifying(call.name, to_plain(call.arguments), ignored))
    return call.model_copy(
        update={"arguments": EMPTY, "arguments_hash": identity, "arguments_redacted": True}
    )
