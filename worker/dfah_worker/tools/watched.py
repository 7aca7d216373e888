"""What is seen of the calls of an agent that runs its own tools, beyond its result.

An agent that crashes returns nothing, and yet a policy's rules must know what it had done.
"""

from collections.abc import Callable, Iterable, Sequence
from contextvars import ContextVar

from dfah_tracing.runs import AgentRun, TracedCall, Unavailable

_Shown = Callable[[], Iterable[TracedCall]]


class WatchedCalls:
    """Of one episode, over all its turns."""

    def __init__(self) -> None:
        self.offered_tools: set[str] = set()
        self.nested_tools: set[str] = set()
        self._turns: list[Sequence[TracedCall]] = []
        self._shown: _Shown | None = None

    def watch(self, shown: _Shown) -> None:
        self._shown = shown

    def add(self, run: AgentRun) -> None:
        self.offered_tools.update(run.tools_offered)
        self.nested_tools.update(run.nested_tools)
        if run.calls is not None:
            self._turns.append(run.calls)
            self._shown = None

    def close(self) -> tuple[list[TracedCall], list[int]]:
        """The calls, and for each its overlap, as `Extras` defines that."""
        shown, self._shown = self._shown, None
        turns = self._turns if shown is None else [*self._turns, list(shown())]
        overlaps = [count for turn in turns for count in overlaps_of(turn)]
        return [call for turn in turns for call in turn], overlaps


current_watch: ContextVar[WatchedCalls | None] = ContextVar("dfah_watched_calls", default=None)


def watch_calls(shown: _Shown) -> None:
    """Call it as a turn begins. `shown` is asked only if the turn ends without a path."""
    if (watched := current_watch.get()) is not None:
        watched.watch(shown)


def note_run(run: AgentRun | Unavailable) -> None:
    if (watched := current_watch.get()) is not None and isinstance(run, AgentRun):
        watched.add(run)


def overlaps_of(calls: Sequence[TracedCall]) -> list[int]:
    """For each call, how many of the next were made without its result."""
    # For each place, the earliest start from there on. It ends the search for an overlap.
    earliest = [float("inf")] * (len(calls) + 1)
    for at in reversed(range(len(calls))):
        earliest[at] = min(earliest[at + 1], calls[at].started_ns or float("inf"))
    last_of = {call.batch: at for at, call in enumerate(calls) if call.batch is not None}
    found = []
    for at, call in enumerate(calls):
        ended_ns = (call.started_ns or 0) + round((call.latency_ms or 0) * 1e6)
        last = at if call.batch is None else last_of[call.batch]
        while last + 1 < len(calls) and earliest[last + 1] < ended_ns:
            last += 1
        found.append(last - at)
    return found
