"""How often each tool was called, and how often that failed."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain

from dfah_protocol.formats.pack import IDENTITY_BYTES, Outcome, call_identity
from dfah_protocol.states import ChannelState, ToolExecutionState

_FAILED_STATES = (ToolExecutionState.ERROR, ToolExecutionState.REJECTED)
# A call's identity starts with the code of its state. Reading only that keeps a large run quick.
_FAILED_IDENTITIES = [
    call_identity(state, result, "00" * 32, None)
    for state in _FAILED_STATES
    for result in ChannelState
]
_FAILED_CODES = frozenset(identity[0] for identity in _FAILED_IDENTITIES)


@dataclass(frozen=True)
class FailedCalls:
    """`failed` of the tool's `calls` raised, answered with an error, or were rejected."""

    tool: str
    calls: int
    failed: int
    # Of those whose cause is known, as the code tool's is.
    causes: dict[str, int]

    @property
    def share(self) -> float:
        return self.failed / self.calls

    @property
    def by_cause(self) -> str:
        """To follow the count in a sentence."""
        listed = ", ".join(f"{count:,} {cause}" for cause, count in self.causes.items())
        return listed and f" ({listed})"


def failed_tools(replays: Sequence[Outcome]) -> list[str]:
    """The tool of each call that failed."""
    codes = b"".join([each.tool_identities[::IDENTITY_BYTES] for each in replays])
    if _FAILED_CODES.isdisjoint(codes):
        return []
    names = chain.from_iterable([each.tool_names for each in replays])
    return [name for name, code in zip(names, codes, strict=True) if code in _FAILED_CODES]


class ToolCallTally:
    """It counts the calls of every replay, whether or not its case is eligible."""

    def __init__(self) -> None:
        # By task, and then by tool.
        self._calls: defaultdict[str, Counter[str]] = defaultdict(Counter)
        self._failed: defaultdict[str, Counter[str]] = defaultdict(Counter)
        self._causes: defaultdict[str, Counter[tuple[str, str]]] = defaultdict(Counter)

    def add(self, task: str, replays: Sequence[Outcome]) -> None:
        if not (names := [*chain.from_iterable([each.tool_names for each in replays])]):
            return
        self._calls[task].update(names)
        if failed := failed_tools(replays):
            self._failed[task].update(failed)
            for each in replays:
                self._causes[task].update(each.extras.failure_causes if each.extras else ())

    @property
    def total(self) -> int:
        return sum(map(Counter.total, self._calls.values()))

    @property
    def names(self) -> set[str]:
        return set[str]().union(*self._calls.values())

    def failing(self, task: str | None = None) -> list[FailedCalls]:
        """The tools with a failed call, in the run or in one task, the highest share first."""
        calls, failed, causes = Counter[str](), Counter[str](), Counter[tuple[str, str]]()
        for each in self._calls if task is None else [task]:
            calls.update(self._calls.get(each))
            failed.update(self._failed.get(each))
            causes.update(self._causes.get(each))
        of_tool: defaultdict[str, dict[str, int]] = defaultdict(dict)
        for (tool, cause), count in sorted(causes.items()):
            of_tool[tool][cause] = count
        found = [FailedCalls(tool, calls[tool], n, of_tool[tool]) for tool, n in failed.items()]
        return sorted(found, key=lambda each: (-each.share, -each.failed, each.tool))

    def worst_share(self, task: str | None = None) -> float | None:
        """Of the tool that fails most, since busy tools would hide it. None with no call."""
        if not (self._calls if task is None else task in self._calls):
            return None
        return max((each.share for each in self.failing(task)), default=0.0)
