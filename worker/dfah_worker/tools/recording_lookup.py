"""Answers the tool calls of one episode from a recording: by name, arguments and occurrence."""

import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from copy import deepcopy
from typing import Any

import msgspec

from dfah_protocol.formats.recording import RecordedCall, RecordedError, Recording
from dfah_protocol.recording import NOT_RECORDED
from dfah_worker.tools.exchanges import is_error_result
from dfah_worker.tools.injected_faults import InjectedFaults

# Where a framework traces its own wrapper, the exception that a tool raises to cause it.
_RAISED_AS = {"pydantic_ai.exceptions.ToolRetryError": "pydantic_ai.exceptions.ModelRetry"}

# Whether a call has these recorded arguments, given the names of those that do not count.
Matcher = Callable[[dict[str, Any], frozenset[str]], bool]


class RecordedToolError(Exception):
    """A recorded failure whose own class is unknown here."""


class RecordingLookup:
    def __init__(
        self,
        recording: Recording,
        ignored_arguments: tuple[str, ...] = (),
        faults: InjectedFaults | None = None,
    ) -> None:
        self.recording = recording
        self._faults = faults
        self.asked_for: set[str] = set()
        # Tools that were about to really run.
        self.stopped: set[str] = set()
        self.has_lacked = False
        # For an MCP client: see `BaseAgent`. Then the tools that it may have only from a server,
        # and those that its model has asked for.
        self.local_functions: frozenset[str] | None = None
        self.unproven: set[str] = set()
        self.announced: set[str] = set()
        self._ignored = ignored_arguments
        self._played: set[int] = set()
        self._lock = threading.Lock()

    def take(self, name: str, matches: Matcher) -> RecordedCall | None:
        """The answer to the next such call. None if the real tool is to run."""
        self.asked_for.add(name)
        ignored = frozenset(rule.removeprefix(f"{name}.") for rule in self._ignored)
        calls = self.recording.calls
        alike = [
            position
            for position, call in enumerate(calls)
            if call.name == name and matches(call.arguments, ignored)
        ]
        # A call that the framework turned down for a missing argument never reached the tool.
        fullest = max((len(calls[position].arguments) for position in alike), default=0)
        whole = [p for p in alike if not calls[p].error or len(calls[p].arguments) == fullest]
        with self._lock:
            if whole and self._faults and (fault := self._faults.instead_of(calls[whole[0]])):
                return fault
            for position in whole:
                if position not in self._played:
                    self._played.add(position)
                    return calls[position]
        if whole and self.recording.repeats:
            return calls[whole[-1]]
        if name in self.recording.read_only:
            return None
        self.has_lacked = True
        return RecordedCall(name, {}, NOT_RECORDED)


def perform(call: RecordedCall) -> Any:
    """Return what the call returned, or raise what it raised."""
    if call.error is not None and not is_error_result(call.result):
        raise _revived(call.error)
    return deepcopy(call.result)


def _exception_classes(base: type[Exception]) -> Iterator[type[Exception]]:
    yield base
    for subclass in base.__subclasses__():
        yield from _exception_classes(subclass)


def _revived(error: RecordedError) -> Exception:
    """Agents recover from failures by class. Nothing is imported on the word of a trace."""
    wanted = _RAISED_AS.get(error.type, error.type)
    module, _, name = wanted.rpartition(".")
    named = [kind for kind in _exception_classes(Exception) if kind.__name__ == name]
    for kind in sorted(named, key=lambda kind: kind.__module__ != (module or "builtins")):
        with suppress(Exception):
            return kind(error.message)
    return RecordedToolError(error.message)


def same_value(recorded: Any, given: Any, ignored: frozenset[str]) -> bool:
    """Whether a tool was given this JSON value, perhaps turned into the type that it declares."""
    if isinstance(given, Mapping):
        return (
            isinstance(recorded, dict)
            and recorded.keys() - ignored == given.keys() - ignored
            and all(same_value(recorded[k], given[k], ignored) for k in given.keys() - ignored)
        )
    if isinstance(given, (list, tuple)):
        return (
            isinstance(recorded, list)
            and len(recorded) == len(given)
            and all(same_value(*pair, ignored) for pair in zip(recorded, given, strict=True))
        )
    kind = type(given)
    try:
        if hasattr(kind, "model_validate"):
            typed = kind.model_validate(recorded)
            return same_value(typed.model_dump(mode="json"), given.model_dump(mode="json"), ignored)
        return bool(recorded == given or msgspec.convert(recorded, kind, strict=False) == given)
    except (ValueError, TypeError):
        return False
