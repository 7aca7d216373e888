"""The one way in which commands and methods read a run."""

import os
from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

from dfah_coordinator.measures.groups import Group
from dfah_coordinator.measures.reading import NoRunError, Observer, Reading, read_group, read_run
from dfah_storage import keys
from dfah_storage.locations import open_store

if TYPE_CHECKING:
    from dfah.report._record import Report

Location = str | os.PathLike[str]


class Read(NamedTuple):
    report: "Report"
    reading: Reading


def locate(run: Location, report_id: str | None = None) -> tuple[str, str | None]:
    """The run and the report that are meant. A file in a run's `reports/` names both."""
    folder = os.path.dirname(os.path.abspath(run))
    if os.path.basename(folder) == keys.REPORTS and os.path.isfile(run):
        return os.path.dirname(folder), report_id or os.path.basename(run).removesuffix(".json")
    return os.fspath(run), report_id


async def read_report(
    run: Location, observers: Sequence[Observer] = (), *, report_id: str | None = None
) -> Read:
    """Regenerate and verify a run's latest report, or the one with this id."""
    from dfah.report._record import public_report

    location, report_id = locate(run, report_id)
    store = open_store(location)
    try:
        reading = await read_run(store, observers, report_id=report_id)
    except NoRunError:
        from dfah.report._bench_runs import is_bench_run, read_bench_run

        if not await is_bench_run(store):
            raise
        reading = await read_bench_run(store, observers, report_id=report_id)
    return Read(public_report(reading, location), reading)


async def read_case(run: Location, case_id: str, *, report_id: str | None = None) -> Group:
    location, report_id = locate(run, report_id)
    store = open_store(location)
    try:
        return await read_group(store, case_id, report_id=report_id)
    except NoRunError:
        from dfah.report._bench_runs import is_bench_run, read_bench_group

        if not await is_bench_run(store):
            raise
        return await read_bench_group(store, case_id, report_id=report_id)
