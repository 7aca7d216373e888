"""The runs that a worker has met, and what they show about its store."""

import asyncio
from collections.abc import Iterator

from anyio.abc import TaskGroup

from dfah_storage.packs import Pack
from dfah_worker.service.served_run import MISSING, ServedRun

# How much of their inputs the idle runs may keep in memory together, measured as JSON.
_IDLE_BYTES = 16_000_000
# A run whose tickets keep coming is idle only for moments, and must not be read again for each.
_IN_USE_S = 2.0
# A coordinator answers within this long if a run that a worker cannot find does exist.
ANSWER_S = 1.0
_ANSWER_HOLDS_S = 6.0


class ServedRuns:
    """A ticket for a run that is not in the store is left from a deleted run, and must be dropped,
    or else the store is wrong, and it must be left to others. Only a coordinator knows which.
    """

    def __init__(self, *, is_store_proven: bool) -> None:
        self._runs: dict[tuple[str, str, str], ServedRun] = {}
        self.is_store_proven = is_store_proven
        # When a coordinator last said that a run exists which is not in this store.
        self._contradicted_at: float | None = None

    def __iter__(self) -> Iterator[ServedRun]:
        return iter(list(self._runs.values()))

    def get(self, key: tuple[str, str, str]) -> ServedRun | None:
        run = self._runs.get(key)
        return None if run is None or run.is_over else run

    def start(self, key: tuple[str, str, str], run: ServedRun, tasks: TaskGroup) -> None:
        async def serve() -> None:
            await run.serve(self._runs.__len__)
            if self._runs[key] is run:
                del self._runs[key]

        self._runs[key] = run
        tasks.start_soon(serve)

    @property
    def is_store_wrong(self) -> bool:
        return self._contradicted_at is not None

    def note_found(self) -> None:
        self.is_store_proven, self._contradicted_at = True, None

    def note_exists(self, run_id: str) -> None:
        for run in self:
            if run.run_id == run_id and run.obstacle == MISSING:
                run.wanted_at = self._contradicted_at = _now()
                self.is_store_proven = False

    def may_exist_elsewhere(self, run: ServedRun) -> bool:
        if run.missing_since is None or self.is_store_proven:
            return False
        told_at = self._contradicted_at
        is_told = told_at is not None and _now() - told_at < _ANSWER_HOLDS_S
        return is_told or _now() - run.missing_since < ANSWER_S

    def refused(self) -> list[ServedRun]:
        """One for each name, the latest first."""
        # Of two runs with one name, the one that is not in the store is the deleted one.
        ranked = sorted(self, key=lambda run: (run.obstacle != MISSING, run.wanted_at))
        by_name = {run.name: run for run in ranked}
        return [run for run in reversed(by_name.values()) if run.obstacle is not None]

    def trim(self) -> None:
        idle = [run for run in self if run.is_idle and _now() - run.wanted_at > _IN_USE_S]
        kept_bytes = 0
        for run in sorted(idle, key=lambda run: -run.wanted_at):
            kept_bytes += run.size_bytes
            if kept_bytes > _IDLE_BYTES:
                run.drop_inputs()

    def unwritten(self) -> list[tuple[str, Pack]]:
        """The packs that the store never took, each with its run's id."""
        return [(run.run_id, pack) for run in self for pack in run.committer.unwritten()]


def _now() -> float:
    return asyncio.get_running_loop().time()
