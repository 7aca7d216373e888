"""How often each tool was called, and how often that failed."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain

from dfah_protocol.formats.pack import Outcome, call_identity
from dfah_protocol.states import ChannelState, ToolExecutionState

_FAILED_STATES = (ToolExecutionState.ERROR, ToolExecutionState.REJECTED)
# A call's identity starts with the code of its state. Reading only that keeps a large run quick.
_FAILED_IDENTITIES = [
    call_identity(state, result, "00" * 32, None)
    for state in _FAILED_STATES
    for result in ChannelState
]
_FAILED_CODES = frozenset(identity[0] for identity in _FAILED_IDENTITIES)
_IDENTITY_BYTES = len(_FAILED_IDENTITIES[0])


@dataclass(frozen=True)
class FailedCalls:
    """`failed` of the tool's `calls` raised, answered with an error, or were rejected."""

    tool: str
    calls: int
    failed: int


class ToolCallTally:
    """It counts the calls of every replay, whether or not its case is eligible."""

    def __init__(self) -> None:
        self._calls: Counter[str] = Counter()
        self._failed: Counter[str] = Counter()
        self._calls_by_task: defaultdict[str, int] = defaultdict(int)
        self._failed_by_task: Counter[str] = Counter()

    def add(self, task: str, replays: Sequence[Outcome]) -> None:
        if not (names := [*chain.from_iterable([each.tool_names for each in replays])]):
            return
        self._calls.update(names)
        self._calls_by_task[task] += len(names)
        codes = b"".join([each.tool_identities[::_IDENTITY_BYTES] for each in replays])
        if not _FAILED_CODES.isdisjoint(codes):
            failed = [n for n, code in zip(names, codes, strict=True) if code in _FAILED_CODES]
            self._failed.update(failed)
            self._failed_by_task[task] += len(failed)

    @property
    def total(self) -> int:
        return self._calls.total()

    def failed_share(self, task: str | None = None) -> float | None:
        """Of the run's calls, or of one task's. None if there was no call."""
        calls = self.total if task is None else self._calls_by_task.get(task, 0)
        failed = self._failed.total() if task is None else self._failed_by_task[task]
        return failed / calls if calls else None

    def failing(self) -> list[FailedCalls]:
        """The tools with a failed call, those with the most first."""
        found = [FailedCalls(tool, self._calls[tool], n) for tool, n in self._failed.items()]
        return sorted(found, key=lambda each: (-each.failed, each.tool))
