"""The coordinator service: one driver for each open run in a store."""

import asyncio
import traceback
from contextlib import suppress

from dfah_coordinator.evidence.reading import NoRunError
from dfah_coordinator.runs.driver import DriverSettings, RunDriver
from dfah_coordinator.runs.live_workers import LiveWorkers
from dfah_coordinator.runs.view import RunView
from dfah_protocol.errors import ArtifactError, StoreError
from dfah_protocol.log import log
from dfah_protocol.messages import Topic
from dfah_protocol.obstacles import Obstacle, WaitReason
from dfah_protocol.queue import Queue
from dfah_protocol.waiting import SYSTEM, Sources, Wakeup, task_group
from dfah_storage.notes import write_note
from dfah_storage.open_runs import list_open
from dfah_storage.store import Store

_POLL_S = 2.0
_STORE_RETRY_S = 1.0
_BROKEN_RUN_RETRY_S = 30.0


class Coordinator:
    def __init__(
        self, store: Store, queue: Queue, settings: DriverSettings, sources: Sources = SYSTEM
    ) -> None:
        self._store = store
        self._queue = queue
        self._settings = settings
        self._sources = sources
        self._wakeup = Wakeup()
        self._serving: set[str] = set()
        self.workers = LiveWorkers(self._wake_drivers)
        self.drivers: dict[str, RunDriver] = {}
        self.broken: set[str] = set()
        # The runs of the first listing that have not been opened yet.
        self._unread: set[str] | None = None

    @property
    def has_caught_up(self) -> bool:
        """Whether `drivers` has had the chance to hold every run that was open at start-up."""
        return self._unread == set()

    async def run(self) -> None:
        """Serve until cancelled, which is safe at any moment."""
        await self._queue.listen(Topic.WAKE, self._wake_run)
        await self.workers.follow(self._queue)
        async with task_group() as runs:
            runs.start_soon(self._answer_rollcalls)
            while True:
                try:
                    listed = await list_open(self._store)
                    unread = listed.keys() if self._unread is None else self._unread & listed.keys()
                    self._unread = unread - self.drivers.keys() - self.broken
                    for name, markers in listed.items():
                        if name not in self._serving:
                            self._serving.add(name)
                            runs.start_soon(self._serve, name, markers)
                except StoreError as error:
                    log.warning("store_unavailable", cause=str(error), action="retrying")
                await asyncio.sleep(self._settings.pause_s)
                await self._wakeup.wait(_POLL_S)

    async def _answer_rollcalls(self) -> None:
        asked: asyncio.Queue[bytes] = asyncio.Queue()
        await self._queue.listen(Topic.ROLLCALL, asked.put_nowait)
        while True:
            name = await asked.get()
            is_served = name.decode(errors="replace") in self._serving
            await self._queue.broadcast(Topic.COORDINATORS, name if is_served else b"")

    def _wake_run(self, body: bytes) -> None:
        driver = self.drivers.get(body.decode(errors="replace"))
        (self._wakeup if driver is None else driver.wakeup).set()

    def _wake_drivers(self) -> None:
        for driver in self.drivers.values():
            driver.wakeup.set()

    async def _serve(self, name: str, markers: list[str]) -> None:
        run = self._store.child(name)
        try:
            with suppress(NoRunError):  # Its folder was deleted.
                await self._drive(name, run)
            for marker in markers:
                await self._store.delete(marker)
        except StoreError as error:
            log.warning("store_unavailable", run=name, cause=str(error), action="retrying")
            await asyncio.sleep(_STORE_RETRY_S)
        except Exception as error:  # One broken run must not stop the others.
            detail = (
                {} if isinstance(error, ArtifactError) else {"exception": traceback.format_exc()}
            )
            self.broken.add(name)
            log.error("run_broken", run=name, cause=str(error), **detail)
            with suppress(StoreError):
                obstacle = Obstacle(WaitReason.REPAIR, f"repair: {error}")
                await write_note(run, obstacle, self._sources.now_us())
            await asyncio.sleep(_BROKEN_RUN_RETRY_S)
        finally:
            if driver := self.drivers.pop(name, None):
                self.workers.shares.leave(driver.route, name)
            self._serving.discard(name)
            self.broken.discard(name)

    async def _drive(self, name: str, run: Store) -> None:
        view = await RunView.open(run)
        driver = RunDriver(name, view, self._queue, self.workers, self._settings, self._sources)
        self.drivers[name] = driver
        log.info("run_driving", run=name, episodes=view.plan.episodes)
        while True:
            try:
                await driver.drive()
                break
            except StoreError as error:
                log.warning("store_unavailable", run=name, cause=str(error), action="retrying")
                await asyncio.sleep(_STORE_RETRY_S)
        log.info("run_sealed", run=name)
