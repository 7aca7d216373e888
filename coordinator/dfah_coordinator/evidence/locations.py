"""Reads the run at a location, whether this package or dfah-bench wrote it."""

import os
from collections.abc import Sequence

from dfah_coordinator.evidence.reading import NoRunError, Observer, Reading, read_group, read_run
from dfah_coordinator.measures.groups import Group
from dfah_storage import keys
from dfah_storage.locations import open_store

Location = str | os.PathLike[str]


def locate(run: Location, report_id: str | None = None) -> tuple[str, str | None]:
    """The run and the report that are meant. A file in a run's `reports/` names both."""
    folder = os.path.dirname(os.path.abspath(run))
    if os.path.basename(folder) == keys.REPORTS and os.path.isfile(run):
        return os.path.dirname(folder), report_id or os.path.basename(run).removesuffix(".json")
    return os.fspath(run), report_id


async def read_report(
    run: Location, observers: Sequence[Observer] = (), *, report_id: str | None = None
) -> Reading:
    """Regenerate and verify a run's latest report, or the one with this id."""

    location, report_id = locate(run, report_id)
    store = open_store(location)
    try:
        return await read_run(store, observers, report_id=report_id)
    except NoRunError:
        from dfah_coordinator.evidence import bench_runs  # Slow to import, and rarely needed.

        if not await bench_runs.is_bench_run(store):
            raise
        return await bench_runs.read_bench_run(store, observers, report_id=report_id)


async def read_case(run: Location, case_id: str, *, report_id: str | None = None) -> Group:
    location, report_id = locate(run, report_id)
    store = open_store(location)
    try:
        return await read_group(store, case_id, report_id=report_id)
    except NoRunError:
        from dfah_coordinator.evidence import bench_runs  # Slow to import, and rarely needed.

        if not await bench_runs.is_bench_run(store):
            raise
        return await bench_runs.read_bench_group(store, case_id, report_id=report_id)
