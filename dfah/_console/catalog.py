"""Finds and lists the runs of a store. The local runs are a store like any other."""

import re
from collections.abc import Callable
from functools import partial

from dfah._console.cache import Cache
from dfah_coordinator.evidence.named_runs import holds_run
from dfah_coordinator.evidence.reading import NoRunError
from dfah_coordinator.runs.service import RunService
from dfah_coordinator.runs.status import Detail, Status
from dfah_coordinator.runs.view import RunView
from dfah_coordinator.studies.outlines import decode_outline, read_outline
from dfah_protocol.errors import DFAHError
from dfah_protocol.formats.study import StudyOutline
from dfah_protocol.log import log
from dfah_storage import keys
from dfah_storage.directory import DirectoryStore
from dfah_storage.run_folder import RunGoneError
from dfah_storage.store import Store, for_each_key

# One folder of the store. `dfah run --out` allows more names than `dfah submit` does.
_FOLDER = re.compile(r"(?!\.)[^/\\\x00-\x1f\x7f]+")
_LONGEST_NAME_BYTES = 255
# Each holds its run's plan.
_MOST_VIEWS = 8


def _log_unreadable(cause: str) -> None:
    log.warning("run_unreadable", cause=cause)


async def _local_outline(study: DirectoryStore) -> StudyOutline | None:
    """Release 0.2.0 kept none, but its results hold the same."""
    if outline := await read_outline(study.child("runs"), study.path.name):
        return outline
    stored = await study.get("study.json")
    return None if stored is None else decode_outline("study.json", stored)


class RunCatalog:
    def __init__(self, store: Store, service: RunService) -> None:
        self.store = store
        self.cache = Cache()
        self._service = service
        # The least recently used first.
        self._views: dict[str, RunView] = {}

    async def find(self, name: str) -> Store:
        """The folder of the run with exactly this name, which may come from a request."""
        is_folder = _FOLDER.fullmatch(name) and len(name.encode()) <= _LONGEST_NAME_BYTES
        if is_folder and await holds_run(run := self.store.child(name)):
            return run
        for study in await self._local_studies() if is_folder else ():
            if name.startswith(f"{study.path.name}.") and await holds_run(
                run := study.child(f"runs/{name}")
            ):
                return run
        raise NoRunError(f"there is no run named {name!r}")

    async def view(self, name: str) -> RunView | None:
        """With its journal up to date. None for a run of dfah-bench, which has none."""
        if (view := self._views.pop(name, None)) is not None:
            try:
                await view.folder.confirm()
                await view.refresh_journal()
            except RunGoneError:
                view = None
        if view is None:
            run = await self.find(name)
            try:
                view = await RunView.open(run)
            except NoRunError:
                return None
        self._views[name] = view
        if len(self._views) > _MOST_VIEWS:
            del self._views[next(iter(self._views))]
        return view

    async def _local_studies(self) -> list[DirectoryStore]:
        """Beside the local runs, each study has a folder with a store of its own."""
        if not isinstance(self.store, DirectoryStore) or self.store.path.parts[-2:] != (
            ".dfah",
            "runs",
        ):
            return []
        studies = DirectoryStore(self.store.path.with_name("studies"))
        return list(map(studies.child, await studies.folders()))

    async def studies(
        self, warn: Callable[[str], None] = _log_unreadable
    ) -> dict[str, StudyOutline]:
        """By their part of their runs' names."""
        readers = {
            slug: partial(read_outline, self.store, slug)
            for slug in await self.store.folders(keys.STUDIES)
        }
        for study in await self._local_studies():
            readers.setdefault(study.path.name, partial(_local_outline, study))

        async def read(slug: str) -> StudyOutline | None:
            try:
                return await readers[slug]()
            except DFAHError as error:
                warn(f"{slug}: {error}")
                return None

        slugs = sorted(readers)
        found = zip(slugs, await for_each_key(slugs, read), strict=True)
        return {slug: outline for slug, outline in found if outline}

    def name_of(self, location: str) -> str:
        """The name under which `find` gives the run at this location."""
        return location.rpartition("/")[2]

    async def statuses(self, warn: Callable[[str], None] = _log_unreadable) -> list[Status]:
        """Of every readable run, the oldest first. `warn` is told of each other one."""
        return await self._service.statuses(self.store, warn, Detail.FAILURES)
