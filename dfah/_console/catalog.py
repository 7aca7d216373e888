"""Finds and lists the runs of a store. The local runs are a store like any other."""

import re
from collections.abc import Callable

from dfah_coordinator.evidence.named_runs import holds_run
from dfah_coordinator.evidence.reading import NoRunError
from dfah_coordinator.runs.service import RunService
from dfah_coordinator.runs.status import Detail, Status
from dfah_protocol.log import log
from dfah_storage.store import Store

# One folder of the store. `dfah run --out` allows more names than `dfah submit` does.
_FOLDER = re.compile(r"(?!\.)[^/\\\x00-\x1f\x7f]+")
_LONGEST_NAME_BYTES = 255


def _log_unreadable(cause: str) -> None:
    log.warning("run_unreadable", cause=cause)


class RunCatalog:
    def __init__(self, store: Store, service: RunService) -> None:
        self.store = store
        self._service = service

    async def find(self, name: str) -> Store:
        """The folder of the run with exactly this name, which may come from a request."""
        is_folder = _FOLDER.fullmatch(name) and len(name.encode()) <= _LONGEST_NAME_BYTES
        if not is_folder or not await holds_run(run := self.store.child(name)):
            raise NoRunError(f"there is no run named {name!r}")
        return run

    def name_of(self, location: str) -> str:
        """The name under which `find` gives the run at this location."""
        return location.rpartition("/")[2]

    async def statuses(self, warn: Callable[[str], None] = _log_unreadable) -> list[Status]:
        """Of every readable run, the oldest first. `warn` is told of each other one."""
        return await self._service.statuses(self.store, warn, Detail.FAILURES)
