"""Finds out why a run makes no progress, and writes that down for `status`."""

import asyncio

from dfah_coordinator.runs.live_workers import LiveWorkers, waiting_on
from dfah_coordinator.runs.sweep import Findings
from dfah_coordinator.runs.view import RunView
from dfah_protocol.builds import route_of
from dfah_protocol.errors import ArtifactError, StoreError
from dfah_protocol.log import log
from dfah_protocol.obstacles import Obstacle, WaitReason
from dfah_protocol.waiting import Sources
from dfah_storage.notes import Troubles, replace_note
from dfah_storage.run_folder import RunGoneError
from dfah_storage.store import Store

_UNTAKEN_S = 20.0
# Longer than it takes a coordinator that has just started to hear every worker.
_UNHEARD_S = 10.0
_WORKERS_NAMED = 20
_RETRY_S = 1.0
_NO_FREE_WORKER = Obstacle(
    WaitReason.NO_FREE_WORKER,
    f"a free worker: none has taken one of its episodes for over {_UNTAKEN_S:g} s; "
    "add workers, or wait for other runs",
)
# It stays in the note through the run's turns, so that it is written once.
ITS_TURN = Obstacle(
    WaitReason.TURN,
    "its turn, since many runs share its workers; if none of them advances, check that "
    "`dfah coordinator` is running",
)


def store_obstacle(error: StoreError) -> Obstacle:
    return Obstacle(WaitReason.STORE, f"its store, which fails the coordinator: {error}")


def diagnose(
    name: str, view: RunView, workers: LiveWorkers, found: Findings, quiet_s: float
) -> Troubles:
    """`quiet_s` is the time since its last result."""
    run_id, manifest = view.journal.opening.run_id, view.plan.manifest
    unable = workers.unable(name, run_id, route_of(manifest))
    obstacle = workers.obstacle(name, manifest, run_id)
    # An episode that a healthy worker is playing is progress, however long it takes.
    heard = {each.worker for each in workers.heard()}
    holders = set(found.owners.values())
    stuck = workers.holding_results(name, run_id)
    is_playing = found.claimed > len(found.owners) or bool(holders & heard - stuck)
    if obstacle is None and not is_playing and found.write_off is None:
        if blocked := [each for each in unable if each.worker in holders & stuck]:
            obstacle = waiting_on(blocked[0])
        elif found.unclaimed and quiet_s > _UNTAKEN_S:
            obstacle = _NO_FREE_WORKER
        elif holders - heard and quiet_s > _UNHEARD_S:
            obstacle = Obstacle(
                WaitReason.LOST_WORKER,
                f"episodes of {min(holders - heard) or 'a worker'}, which is no longer heard; "
                "they are written off after the episode timeout",
            )
    return Troubles(obstacle, unable[:_WORKERS_NAMED])


class NoteKeeper:
    """A run's troubles, for the log, the metrics and the store.

    `spare` takes the note if the run's folder does not. Without it nothing is logged or written.
    """

    def __init__(self, name: str, spare: Store | None, sources: Sources) -> None:
        self._name = name
        self._spare = spare
        self._sources = sources
        self._troubles = Troubles()
        self._written: Troubles | None = None
        self._retry_at = 0.0
        # An earlier coordinator may have left one.
        self._may_have_spare = True

    @property
    def obstacle(self) -> Obstacle | None:
        """Taking turns is no trouble."""
        return None if self._troubles.obstacle == ITS_TURN else self._troubles.obstacle

    def distrust(self) -> None:
        """Another coordinator may have replaced the note."""
        self._written, self._may_have_spare = None, True

    def waits_for(self, reason: WaitReason) -> bool:
        return self.obstacle is not None and self.obstacle.reason is reason

    async def note(self, troubles: Troubles, folder: Store | None) -> None:
        """A note that cannot be written holds nothing up. It is tried again at a later call."""
        if self._spare is None:
            return
        self._log_news(troubles)
        self._troubles, now = troubles, asyncio.get_running_loop().time()
        if troubles == self._written or now < self._retry_at:
            return
        self._written = None
        try:
            if folder is not None and await self._write_own(troubles, folder):
                await self.forget()
            else:
                self._may_have_spare = True
                # Even an empty one, since it must outweigh what the run's folder still says.
                await replace_note(self._spare, troubles, self._sources.now_us(), even_empty=True)
        except StoreError:
            self._retry_at = now + _RETRY_S
        else:
            self._written = troubles

    async def forget(self) -> None:
        """Remove the spare note."""
        if self._spare is not None and self._may_have_spare:
            await replace_note(self._spare, Troubles(), 0)
            self._may_have_spare = False

    async def _write_own(self, troubles: Troubles, folder: Store) -> bool:
        try:
            await replace_note(folder, troubles, self._sources.now_us())
        except (StoreError, ArtifactError, RunGoneError):
            return False
        return True

    def _log_news(self, troubles: Troubles) -> None:
        name, obstacle = self._name, None if troubles.obstacle == ITS_TURN else troubles.obstacle
        if obstacle is not None and obstacle != self.obstacle:
            log.warning("run_waiting", run=name, reason=obstacle.reason, waiting_for=obstacle.text)
        for each in troubles.unable_workers:
            if obstacle is None and each not in self._troubles.unable_workers:
                fields = {"worker": each.worker, "reason": each.reason, "cause": each.cause}
                log.warning("worker_unable", run=name, **fields)
