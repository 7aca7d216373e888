"""A run's journal. Each entry is appended before it is acted on."""

from enum import StrEnum, auto
from typing import Any

import msgspec
from msgspec import Struct

from dfah_protocol.formats.plan import Attempt, Controls

# Format 2 adds stopping early. An entry is written in the oldest format that holds it.
JOURNAL_FORMAT = 2


class _Entry(
    Struct, frozen=True, tag_field="kind", tag=str.lower, omit_defaults=True, kw_only=True
):
    pass


class Open(_Entry, frozen=True):
    """The first entry. A local run is driven by its own command, never by a coordinator service."""

    run_id: str
    plan_sha256: str
    controls: Controls
    local: bool = False
    # The W3C trace context of whoever submitted it, if that was traced.
    traceparent: str | None = None


class Release(_Entry, frozen=True):
    """Sets money aside for the first attempts of some groups, and for some refills."""

    first_group: int
    groups: int
    reservation_micros: int
    refills: tuple[Attempt, ...] = ()

    def first_episodes(self, replays: int) -> range:
        return range(self.first_group * replays, (self.first_group + self.groups) * replays)

    def attempts(self, replays: int) -> list[Attempt]:
        return [*self.refills, *map(Attempt, self.first_episodes(replays))]


class WriteOff(_Entry, frozen=True):
    """Ends attempts that have no result.

    An interrupted one was claimed by a worker, so it is charged its reservation. A withdrawn one
    was claimed by the coordinator, so it never ran and is free.
    """

    interrupted: tuple[Attempt, ...] = ()
    withdrawn: tuple[Attempt, ...] = ()


class Resume(_Entry, frozen=True):
    """Replaces the controls, lifts a halt, and reopens a sealed run."""

    controls: Controls


class NextRound(_Entry, frozen=True, tag="pace"):
    """Replaces the controls for a study's next round. Unlike Resume, it lifts no halt."""

    controls: Controls


class Halt(_Entry, frozen=True):
    """Stops the run until it is resumed."""

    reason: str


class Cancel(_Entry, frozen=True):
    """Stops the run for good."""


class Stop(StrEnum):
    """Why a run was sealed."""

    FINISHED = auto()
    BUDGET = auto()
    OVERRUN = auto()
    HALTED = auto()
    CANCELLED = auto()
    # Its policy's verdict on the whole suite was known before all cases had been released.
    SETTLED = auto()


class Seal(_Entry, frozen=True):
    """Fixes which packs count, as hashes by block, and the measures that follow from them."""

    stop: Stop
    packs: tuple[tuple[str, ...], ...]
    measures: dict[str, Any]
    # For listings, which read no packs. A complete run has none, and does not say so.
    failed_episodes: int | None = None
    # The number of the entry whose controls were in force, so that listings need not search.
    controls_entry: int | None = None
    # How many the report had, so that a listing does not show its figures as if it had none.
    warnings: int | None = None
    # The attempts whose cost is unknown, and the cost of the others, so that a listing does not
    # show what was charged as what it cost.
    unknown_costs: int | None = None
    known_cost_usd: float | None = None


Entry = Open | Release | WriteOff | Resume | NextRound | Halt | Cancel | Seal


def format_of(entry: Entry) -> int:
    if isinstance(entry, Open | Resume):
        return 2 if entry.controls.stop_early else 1
    return 2 if isinstance(entry, Seal) and entry.stop is Stop.SETTLED else 1


class JournalRecord(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """An entry as stored. `previous` is the hash of the record before it."""

    format: int
    number: int
    previous: str
    at_us: int
    entry: Entry
    sha256: str = ""
