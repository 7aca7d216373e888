"""The coordinator service: one driver for each open run in a store that falls to it."""

import asyncio
import traceback
from collections import Counter
from contextlib import suppress

import anyio
from anyio.abc import TaskGroup
from msgspec.structs import replace

from dfah_coordinator.evidence.reading import NoRunError
from dfah_coordinator.runs.announcing import announcement
from dfah_coordinator.runs.backlog import AgentBacklog, backlog_of
from dfah_coordinator.runs.driver import DriverSettings, RunDriver
from dfah_coordinator.runs.live_workers import LiveWorkers
from dfah_coordinator.runs.outbox import Outbox
from dfah_coordinator.runs.peers import ANNOUNCE_S, Announcement, Peers
from dfah_coordinator.runs.summary import Endings, summarize
from dfah_coordinator.runs.troubles import NoteKeeper, store_obstacle
from dfah_coordinator.runs.view import RunView
from dfah_protocol import messages
from dfah_protocol.errors import ArtifactError, StoreError
from dfah_protocol.log import log
from dfah_protocol.messages import Topic
from dfah_protocol.obstacles import Obstacle, WaitReason
from dfah_protocol.queue import Queue
from dfah_protocol.waiting import SYSTEM, Sources, Wakeup, task_group
from dfah_storage import keys
from dfah_storage.notes import Troubles, spare_notes
from dfah_storage.open_runs import list_open
from dfah_storage.run_folder import RunFolder, RunGoneError
from dfah_storage.store import Store

_POLL_S = 2.0
_STORE_RETRY_S = 1.0
_BROKEN_RUN_RETRY_S = 30.0
_TRIES_WITHOUT_OPENING = 3
# The other coordinators answer a new one within this long. If not, it only opens too many runs.
_GREETING_S = 0.1
_FAREWELL_S = 1.0
DELETED = "deleted"


class Coordinator:
    def __init__(
        self,
        store: Store,
        queue: Queue,
        settings: DriverSettings,
        sources: Sources = SYSTEM,
        outbox: Outbox | None = None,
    ) -> None:
        self._store = store
        self._queue = queue
        self._settings = settings
        self._sources = sources
        self._outbox = outbox
        self._wakeup = Wakeup()
        self._serving: set[str] = set()
        self._listed: dict[str, list[str]] = {}
        self.workers = LiveWorkers(self._wake_drivers)
        self.drivers: dict[str, RunDriver] = {}
        self._division = Wakeup()
        self._peers = Peers(sources.nonce(), self._division.set)
        # As last heard, so that none goes missing while it changes hands.
        self._backlogs_elsewhere: dict[str, AgentBacklog] = {}
        # Of every run that it serves, including those that cannot be read.
        self.notes: dict[str, NoteKeeper] = {}
        self.set_aside: set[str] = set()
        self.times_set_aside = Counter(
            dict.fromkeys((WaitReason.STORE, WaitReason.REPAIR, DELETED), 0)
        )
        self.endings = Endings()
        self._tasks: TaskGroup
        # The runs of the first listing that have not been opened yet.
        self._unread: set[str] | None = None

    @property
    def has_caught_up(self) -> bool:
        """Whether `backlogs` has had the chance to hold every run that was open at start-up."""
        return self._unread == set()

    def backlogs(self) -> dict[str, AgentBacklog]:
        """Of each run that any coordinator drives."""
        own = {
            name: backlog_of(each.view.ledger, each.route) for name, each in self.drivers.items()
        }
        return self._backlogs_elsewhere | own

    async def run(self) -> None:
        """Serve until cancelled, which is safe at any moment."""
        await self._queue.listen(Topic.WAKE, self._wake_run)
        await self.workers.follow(self._queue)
        await self._queue.listen(Topic.PEERS, self._peers.hear)
        try:
            async with task_group() as self._tasks:
                self._tasks.start_soon(self._answer_rollcalls)
                self._tasks.start_soon(self._keep_announcing)
                if self._settings.is_gone is None:
                    await asyncio.sleep(_GREETING_S)
                await self._keep_listing()
        finally:
            with anyio.move_on_after(_FAREWELL_S, shield=True):
                farewell = Announcement(self._peers.own_id, leaving=True)
                await self._queue.broadcast(Topic.PEERS, messages.encode(farewell))

    async def _keep_listing(self) -> None:
        while True:
            try:
                listed = await list_open(self._store)
            except StoreError as error:
                log.warning("store_unavailable", cause=str(error), action="retrying")
            else:
                # A command that changes a run adds a marker, or removes them all.
                for name, driver in self.drivers.items():
                    if listed.get(name) != self._listed.get(name):
                        driver.note_news()
                self._listed = listed
                self._divide()
                # Only after a listing: the markers of a run that has just ended are gone by then.
                for name in sorted(self._peers.to_start - self._serving):
                    self._serving.add(name)
                    self._tasks.start_soon(self._serve, name, listed[name])
                unread = listed.keys() if self._unread is None else self._unread & listed.keys()
                known = self.drivers.keys() | self._backlogs_elsewhere.keys() | self.set_aside
                self._unread = unread - known
            await asyncio.sleep(self._settings.pause_s)
            await self._wakeup.wait(_POLL_S)

    async def _keep_announcing(self) -> None:
        while True:
            waiting = self._peers.to_start
            self._divide()
            if self._peers.to_start - waiting - self._serving:
                self._wakeup.set()
            served = {name: self._listed.get(name) for name in sorted(self._serving)}
            said = announcement(self._peers.own_id, served, self.drivers)
            await self._queue.broadcast(Topic.PEERS, messages.encode(said))
            await asyncio.sleep(self._settings.pause_s)
            await self._division.wait(ANNOUNCE_S)

    def _divide(self) -> None:
        peers = self._peers
        for name in peers.divide(self._listed) & self.notes.keys():
            self.notes[name].distrust()
        for name, driver in self.drivers.items():
            driver.is_relieved = name in peers.to_leave
        others = {name: run for name, run in peers.elsewhere.items() if name not in self.drivers}
        self.workers.shares.note_elsewhere(others.values())
        kept = self._listed.keys() - self.set_aside
        self._backlogs_elsewhere = {
            name: each for name, each in self._backlogs_elsewhere.items() if name in kept
        } | {
            name: replace(agent, episodes=run.backlog)
            for name, (agent, run) in peers.elsewhere.items()
        }

    async def _answer_rollcalls(self) -> None:
        asked: asyncio.Queue[bytes] = asyncio.Queue()
        await self._queue.listen(Topic.ROLLCALL, asked.put_nowait)
        while True:
            name = await asked.get()
            run = name.decode(errors="replace")
            is_served = run in self._serving or run in self._listed
            await self._queue.broadcast(Topic.COORDINATORS, name if is_served else b"")

    def _wake_run(self, body: bytes) -> None:
        name = body.decode(errors="replace")
        if driver := self.drivers.get(name):
            driver.note_news()
        elif name not in self._peers.to_leave:
            self._wakeup.set()

    def _wake_drivers(self) -> None:
        for driver in self.drivers.values():
            driver.wakeup.set()

    async def _serve(self, name: str, markers: list[str]) -> None:
        """Whatever befalls this run, the others go on."""
        # It outlives a failed try, so that what the run waits for is shown without a gap.
        spare = None if self._settings.is_gone else spare_notes(self._store, name)
        notes = self.notes[name] = NoteKeeper(name, spare, self._sources)
        try:
            failures = 0
            while pause_s := await self._try(name, markers, notes, failures):
                failures += 1
                await asyncio.sleep(pause_s)
                if name not in self._listed or name in self._peers.to_leave:
                    with suppress(StoreError):
                        await notes.forget()
                    break
        finally:
            del self.notes[name]
            self._serving.discard(name)
            self.set_aside.discard(name)

    async def _try(self, name: str, markers: list[str], notes: NoteKeeper, failures: int) -> float:
        """How long to wait for the next try, or 0 if the run needs none."""
        run, view = self._store.child(name), None
        try:
            try:
                view = await RunView.open(run)
                self.set_aside.discard(name)
                if not await self._drive(name, view, notes):
                    return 0.0
            except (NoRunError, RunGoneError):
                log.warning("run_deleted", run=name)
                self.times_set_aside[DELETED] += 1
                if view is not None:
                    self._tasks.start_soon(_take_back, view.folder)
            except ArtifactError:
                # A run that is being deleted, or opened again, lacks its first entry for a moment.
                if failures < _TRIES_WITHOUT_OPENING and not await run.get(keys.journal_entry(0)):
                    return _STORE_RETRY_S
                raise
            await notes.forget()
            for marker in markers:
                await self._store.delete(marker)
        except StoreError as error:
            self._note_store_error(name, error, is_first=not failures)
            if failures:
                self.set_aside.add(name)
                await notes.note(Troubles(store_obstacle(error)), view.folder if view else None)
            return _STORE_RETRY_S
        except Exception as error:
            detail = (
                {} if isinstance(error, ArtifactError) else {"exception": traceback.format_exc()}
            )
            self.set_aside.add(name)
            self.times_set_aside[WaitReason.REPAIR] += 1
            log.error("run_broken", run=name, reason=WaitReason.REPAIR, cause=str(error), **detail)
            obstacle = Obstacle(WaitReason.REPAIR, f"repair: {error}")
            await notes.note(Troubles(obstacle), view.folder if view else None)
            # Soon at first: a late entry for a deleted run of this name is taken back in seconds.
            return float(min(2 ** min(failures, 10), _BROKEN_RUN_RETRY_S))
        finally:
            if driver := self.drivers.pop(name, None):
                driver.window.leave()
        return 0.0

    def _note_store_error(self, name: str, error: StoreError, *, is_first: bool) -> None:
        if is_first:
            reason = WaitReason.STORE
            self.times_set_aside[reason] += 1
            log.warning(
                "store_unavailable", run=name, reason=reason, cause=str(error), action="retrying"
            )

    async def _drive(self, name: str, view: RunView, notes: NoteKeeper) -> bool:
        """True once the run is sealed, and False if it is left to another coordinator."""
        driver = RunDriver(
            name, view, self._queue, self.workers, self._settings, self._sources, notes
        )
        self.drivers[name] = driver
        self.endings.forget(name)
        log.info("run_driving", run=name, episodes=view.plan.episodes)
        while True:
            try:
                if (driver.is_relieved and not driver.is_driving) or not await driver.drive():
                    self._tasks.start_soon(_see_writes_through, view.folder)
                    log.info("run_handed_over", run=name)
                    return False
                summary = await summarize(view)
                break
            except StoreError as error:
                self._note_store_error(name, error, is_first=not notes.waits_for(WaitReason.STORE))
                await asyncio.sleep(_STORE_RETRY_S)
        self._tasks.start_soon(_see_writes_through, view.folder)
        self.endings.add(name, summary, is_logged=self._settings.is_gone is None)
        log.info("run_sealed", run=name)
        # Before the run's markers go, so that a coordinator that dies here leaves it to the next.
        if self._outbox is not None and summary is not None:
            await self._outbox.add(name, view, summary)
        return True


async def _see_writes_through(folder: RunFolder) -> None:
    """For a run that was sealed or handed over: a deletion may have overtaken our last writes."""
    while folder.has_unconfirmed_writes:
        try:
            await folder.confirm()
        except RunGoneError:
            await _take_back(folder)
            return
        except StoreError:
            pass
        except ArtifactError:
            return
        await asyncio.sleep(_STORE_RETRY_S)


async def _take_back(folder: RunFolder) -> None:
    with suppress(StoreError, ArtifactError):
        await folder.take_back()
