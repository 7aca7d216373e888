"""The states that records can be in."""

from enum import StrEnum, auto


class ChannelState(StrEnum):
    """Whether something was seen. Unavailable is never the same as empty."""

    UNAVAILABLE = auto()
    OBSERVED_EMPTY = auto()
    OBSERVED_NONEMPTY = auto()
    MALFORMED = auto()

    @property
    def observed(self) -> bool:
        return self in OBSERVED_STATES


OBSERVED_STATES = frozenset({ChannelState.OBSERVED_EMPTY, ChannelState.OBSERVED_NONEMPTY})


class EpisodeStatus(StrEnum):
    VALID = auto()
    PARSE_FAILURE = auto()
    REFUSAL = auto()
    TOOL_ERROR = auto()
    PROVIDER_ERROR = auto()
    BUDGET_STOP = auto()
    INTERRUPTED = auto()
    CONTRACT_ERROR = auto()


class DispatchState(StrEnum):
    PLANNED = auto()
    RESERVED = auto()
    DISPATCHING = auto()
    RESPONDED = auto()
    UNKNOWN_AFTER_DISPATCH = auto()
    CAPTURED = auto()
    COMPLETE = auto()


class ReplayMode(StrEnum):
    SHADOW = auto()
    BLOCKING = auto()


class PathVariationKind(StrEnum):
    NONE = auto()
    ARGUMENT_OR_RESULT = auto()
    ORDER_ONLY = auto()
    MULTIPLICITY = auto()
    TOOL_SET = auto()


class ToolExecutionState(StrEnum):
    REQUESTED = auto()
    REJECTED = auto()
    EXECUTED = auto()
    ERROR = auto()


class ConformanceStatus(StrEnum):
    PASS = auto()
    FAIL = auto()
    SKIP = auto()


class ReportStatus(StrEnum):
    COMPLETE = auto()
    PARTIAL = auto()
    INELIGIBLE = auto()
