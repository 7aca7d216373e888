"""What keeps a run or a worker from going on: a reason for programs, and a sentence for people."""

from enum import StrEnum, auto
from typing import NamedTuple


class WaitReason(StrEnum):
    NO_WORKER = auto()
    OTHER_BUILD = auto()
    LACKS_INPUTS = auto()
    # Every worker of the build refuses the run, for another cause than the inputs.
    REFUSED = auto()
    PROVIDER = auto()
    BROKER = auto()
    NO_COORDINATOR = auto()
    NO_PROCESS = auto()
    DISK_FULL = auto()
    NEXT_ROUND = auto()
    REPAIR = auto()
    # The run's folder cannot be read or written.
    STORE = auto()
    NO_FREE_WORKER = auto()
    # It is one of many runs that use the same workers in turn.
    TURN = auto()
    LOST_WORKER = auto()
    # These three concern a worker as a whole.
    WRONG_STORE = auto()
    NO_CHILDREN = auto()
    NO_DESCRIPTORS = auto()


WORKER_REASONS = (WaitReason.WRONG_STORE, WaitReason.NO_CHILDREN, WaitReason.NO_DESCRIPTORS)


class Obstacle(NamedTuple):
    """`reason` is None if it was reported by a release that gives none, or one unknown here."""

    reason: WaitReason | None
    text: str


def known_reason(name: str | None) -> WaitReason | None:
    return next((reason for reason in WaitReason if reason == name), None)
