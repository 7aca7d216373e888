"""The statuses of all runs in a store.

A sealed run is read from its plan, its first and last entries and its gate records, and many runs
share each round of requests. A run that is open, or not just as expected, is read in full.
"""

import asyncio
from collections.abc import Awaitable, Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import pairwise

import msgspec
from msgspec import Struct

from dfah_coordinator.evidence.reading import NoRunError, seal_root
from dfah_coordinator.evidence.reports import MOST_CASES_IN_A_STORED_REPORT, report_id_of
from dfah_coordinator.gates.records import decode_records, record_key, record_keys
from dfah_coordinator.runs.status import (
    Detail,
    RunState,
    Status,
    held_up,
    is_told_by,
    names_of,
    sealed_progress,
    standstill,
)
from dfah_coordinator.runs.summary import summary_of
from dfah_coordinator.runs.view import RunView
from dfah_protocol.canonical import bytes_hash
from dfah_protocol.errors import ArtifactError, DFAHError, StoreError
from dfah_protocol.formats.journal import JournalRecord, NextRound, Open, Resume, Seal
from dfah_protocol.formats.plan import NEWEST_PLAN_FORMAT, Controls
from dfah_protocol.obstacles import Obstacle, WaitReason
from dfah_protocol.waiting import Sources, Wakeup, moment, task_group
from dfah_storage import keys
from dfah_storage.journal import skim_record
from dfah_storage.run_folder import RunGoneError
from dfah_storage.store import Store, for_each_key

_RUNS_IN_A_ROUND, _ROUNDS_AT_ONCE = 16, 4
# Rounds overlap only if the store is slow. On a local disk their threads would fight for the GIL.
_HEAD_START_S = 0.015
# Each holds its plan in memory while it is read.
_FULL_READINGS_AT_ONCE = 8
_EPISODES_IN_A_ROUND = 1_000_000
# A long journal is checked only at its ends. `dfah verify` checks the rest.
_LAST_ENTRIES = 4
_FOLDERS = (keys.JOURNAL, keys.GATES, keys.REPORTS)


class _Manifest(Struct):
    suite_id: str
    suite_version: str
    adapter: str
    model: str


class _Design(Struct):
    replays: int


class _PlanHead(Struct):
    """What a listing needs of a plan. Its cases are skipped."""

    format: int
    manifest: _Manifest
    design: _Design
    imported: dict[str, msgspec.Raw] | None = None


_decode_plan_head = msgspec.json.Decoder(_PlanHead).decode


@dataclass
class _Run:
    name: str
    entries: list[str]
    gates: list[str]
    reports: list[str]
    # By key within the run.
    files: dict[str, bytes] = field(default_factory=dict)

    @property
    def stamp(self) -> int:
        """It changes with anything that a sealed run's status rests on."""
        last = self.files.get(self.entries[-1]) if self.entries else None
        return hash((last, len(self.entries), *self.gates, *self.reports))

    def record(self, number: int) -> JournalRecord:
        key = keys.journal_entry(number)
        if (record := skim_record(number, self.files.get(key, b""))) is None:
            raise ArtifactError(f"{key} is missing or damaged")
        return record


@dataclass
class _SealedRun:
    run: _Run
    seal: Seal
    report_id: str

    @classmethod
    def of(cls, run: _Run) -> "_SealedRun | None":
        try:
            last = run.record(len(run.entries) - 1)
        except ArtifactError:
            return None
        if not isinstance(last.entry, Seal) or "episodes_planned" not in last.entry.measures:
            return None
        return cls(run, last.entry, report_id_of(seal_root(last, last.entry)))

    @property
    def _control_entries(self) -> Sequence[int]:
        """Those that may hold the controls in force, the latest first."""
        if self.seal.controls_entry is None:
            return range(len(self.run.entries) - 2, -1, -1)
        return [self.seal.controls_entry]

    def wanted(self) -> list[str]:
        entries = {*map(keys.journal_entry, [0, *self._control_entries]), *self._tail}
        return [
            keys.PLAN,
            *entries - self.run.files.keys(),
            *record_keys(self.run.gates, self.report_id),
        ]

    @property
    def _tail(self) -> list[str]:
        return self.run.entries[-_LAST_ENTRIES:]

    def _is_chained(self) -> bool:
        stored = [self.run.files.get(key, b"") for key in self._tail]
        return all(f'"previous":"{bytes_hash(a)}"'.encode() in b for a, b in pairwise(stored))

    def _controls(self, opening: Open) -> Controls:
        for number in filter(None, self._control_entries):
            # Most entries are releases, which need no decoding.
            if b'"kind":"release"' not in self.run.files.get(keys.journal_entry(number), b""):
                entry = self.run.record(number).entry
                if isinstance(entry, Resume | NextRound):
                    return entry.controls
        return opening.controls

    def status(self, url: str) -> Status | None:
        """None if something is missing or wrong, which a full reading will name."""
        run, seal, stored_plan = self.run, self.seal, self.run.files.get(keys.PLAN, b"")
        try:
            first, plan = run.record(0), _decode_plan_head(stored_plan)
            if not isinstance(opening := first.entry, Open):
                return None
            controls = self._controls(opening)
        except (ArtifactError, ValueError):
            return None
        if opening.plan_sha256 != bytes_hash(stored_plan) or plan.format > NEWEST_PLAN_FORMAT:
            return None
        cases = seal.measures["episodes_planned"] // plan.design.replays
        if cases <= MOST_CASES_IN_A_STORED_REPORT:
            is_written = keys.report(self.report_id) in run.reports
        else:
            is_written = controls.policy is None or record_key(self.report_id) in run.gates
        if not is_written or not self._is_chained():
            return None
        gates = {key: run.files.get(key) for key in record_keys(run.gates, self.report_id)}
        records, damaged = decode_records(gates)
        suite, agent = names_of(plan.manifest)
        return Status(
            run=url,
            suite=suite,
            state=RunState.SEALED,
            stop=seal.stop,
            waiting_for=None,
            reason=None,
            progress=sealed_progress(seal, controls),
            plan_sha256=opening.plan_sha256,
            opened_at=moment(first.at_us),
            agent=agent,
            summary=summary_of(seal, cases, [each.record for each in records], damaged),
            imported=plan.imported is not None,
        )


def _rounds(runs: list[_SealedRun]) -> Iterator[list[_SealedRun]]:
    """A plan's size follows its episodes, so only a few large ones are held at once."""
    start = episodes = 0
    for stop, each in enumerate(runs, 1):
        episodes += each.seal.measures["episodes_planned"]
        if episodes >= _EPISODES_IN_A_ROUND or stop == len(runs):
            yield runs[start:stop]
            start, episodes = stop, 0


class RunListing:
    """It remembers what it has read, so a second listing costs little. None is ever out of date."""

    def __init__(
        self,
        store: Store,
        detail: Detail,
        status_of: Callable[[RunView], Awaitable[Status]],
        sources: Sources,
    ) -> None:
        self._store, self._detail, self._status_of = store, detail, status_of
        self._sources = sources
        # As of the latest listing, since it takes every open run to tell.
        self._standstill: Obstacle | None = None
        self._sealed: dict[str, tuple[int, Status]] = {}
        # Of open runs, so that only their new results are read.
        self._views: dict[str, RunView] = {}

    async def statuses(self, warn: Callable[[str], None]) -> list[Status]:
        names = await self._store.folders()
        self._sealed = {name: self._sealed[name] for name in self._sealed.keys() & names}
        self._views = {name: self._views[name] for name in self._views.keys() & names}
        found: dict[str, Status | None] = {}
        stamps: dict[str, int] = {}
        free_rounds = asyncio.Semaphore(_ROUNDS_AT_ONCE)

        async def read_sealed(some: list[str], ended: Wakeup) -> None:
            with suppress(StoreError):  # One run's folder may be at fault, so each is tried alone.
                await self._read_sealed(some, found, stamps)
            free_rounds.release()
            ended.set()

        async def read_in_full(name: str) -> None:
            try:
                found[name] = await self._read_in_full(name)
            except (NoRunError, RunGoneError):
                pass
            except DFAHError as error:
                warn(f"{name}: {error}")

        async with task_group() as rounds:
            for at in range(0, len(names), _RUNS_IN_A_ROUND):
                await free_rounds.acquire()
                rounds.start_soon(read_sealed, names[at : at + _RUNS_IN_A_ROUND], ended := Wakeup())
                await ended.wait(_HEAD_START_S)
        rest = [name for name in names if found.get(name) is None]
        await for_each_key(rest, read_in_full, _FULL_READINGS_AT_ONCE)
        for name, stamp in stamps.items():
            if (status := found.get(name)) and status.state is RunState.SEALED:
                self._sealed[name] = stamp, status
        self._standstill = standstill(self._views.values(), self._sources.wall_clock())
        listed = map(self._unless_stopped, filter(None, map(found.get, names)))
        return sorted(listed, key=lambda status: status.opened_at)

    async def status(self, name: str) -> Status:
        """Of one run, read in full."""
        return self._unless_stopped(await self._read_in_full(name))

    def _unless_stopped(self, status: Status) -> Status:
        return held_up(status, self._standstill) if status.reason is WaitReason.TURN else status

    async def _read_in_full(self, name: str) -> Status:
        # Taken out while it is in use, and not put back if it fails.
        view = self._views.pop(name, None)
        try:
            view = view or await RunView.open(self._store.child(name))
            status = await self._status_of(view)
        except RunGoneError:  # Another run may have taken its name.
            status = await self._status_of(view := await RunView.open(self._store.child(name)))
        if status.state is not RunState.SEALED:
            self._views[name] = view
        return status

    async def _read_sealed(
        self, names: list[str], found: dict[str, Status | None], stamps: dict[str, int]
    ) -> None:
        folders = [f"{name}/{folder}" for name in names for folder in _FOLDERS]
        listed = iter(await self._store.keys_each(folders))
        runs = []
        for name in names:
            entries, gates, reports = (
                [key[len(name) + 1 :] for key in next(listed)] for _ in _FOLDERS
            )
            runs.append(_Run(name, entries, gates, reports))
        await self._fetch([(run, key) for run in runs for key in run.entries[-1:]])
        unread = []
        for run in filter(lambda run: run.entries, runs):
            stamps[run.name] = run.stamp
            stamp, status = self._sealed.get(run.name, (None, None))
            if stamp == stamps[run.name]:
                found[run.name] = status
            elif (sealed := _SealedRun.of(run)) and is_told_by(sealed.seal, self._detail):
                unread.append(sealed)
        for batch in _rounds(unread):
            await self._fetch([(each.run, key) for each in batch for key in each.wanted()])
            for each in batch:
                found[each.run.name] = each.status(self._store.child(each.run.name).url)
                each.run.files.clear()

    async def _fetch(self, wanted: list[tuple[_Run, str]]) -> None:
        values = await self._store.get_each([f"{run.name}/{key}" for run, key in wanted])
        for (run, key), value in zip(wanted, values, strict=True):
            if value is not None:
                run.files[key] = value
