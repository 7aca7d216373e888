"""What a journal says about attempts, without looking at any result."""

from bisect import bisect_right

from dfah_protocol.formats.journal import (
    Cancel,
    Entry,
    Halt,
    NextRound,
    Open,
    Release,
    Resume,
    Seal,
    WriteOff,
)
from dfah_protocol.formats.plan import Attempt, Controls
from dfah_protocol.plan import Plan


class History:
    def __init__(self, plan: Plan) -> None:
        self._replays = plan.design.replays
        self.entries = 0
        self.controls = Controls()
        # The number of the entry that set them.
        self.controls_entry = 0
        self.released_groups = 0
        self.interrupted: set[Attempt] = set()
        self.withdrawn: set[Attempt] = set()
        self.halt_reason: str | None = None
        self.is_cancelled = False
        # Set only while the seal is the last entry.
        self.seal: Seal | None = None
        self._first_groups: list[int] = []
        self._first_releases: list[tuple[int, int]] = []
        self._refill_releases: dict[Attempt, tuple[int, int]] = {}

    def apply(self, entry: Entry) -> None:
        self.seal = entry if isinstance(entry, Seal) else None
        match entry:
            case Open() | Resume():
                self.controls, self.halt_reason = entry.controls, None
            case NextRound():
                self.controls = entry.controls
            case Release():
                release = (self.entries, entry.reservation_micros)
                if entry.groups:
                    self._first_groups.append(entry.first_group)
                    self._first_releases.append(release)
                    self.released_groups = entry.first_group + entry.groups
                self._refill_releases.update(dict.fromkeys(entry.refills, release))
            case WriteOff():
                self.interrupted.update(entry.interrupted)
                self.withdrawn.update(entry.withdrawn)
            case Halt():
                self.halt_reason = entry.reason
            case Cancel():
                self.is_cancelled = True
        if isinstance(entry, Resume | NextRound):
            self.controls_entry = self.entries
        self.entries += 1

    @property
    def released_episodes(self) -> int:
        return self.released_groups * self._replays

    def is_released(self, attempt: Attempt) -> bool:
        if attempt.number:
            return attempt in self._refill_releases
        return 0 <= attempt.episode < self.released_episodes

    def release_of(self, attempt: Attempt) -> tuple[int, int]:
        """The number of the entry that released an attempt, and its reservation."""
        if attempt.number:
            return self._refill_releases[attempt]
        position = bisect_right(self._first_groups, attempt.episode // self._replays)
        return self._first_releases[position - 1]
