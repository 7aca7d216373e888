"""The one way in which commands and methods read a run."""

import os
from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

from dfah_coordinator.measures.groups import Group
from dfah_coordinator.measures.reading import Observer, Reading, read_group, read_run
from dfah_storage.locations import open_store

if TYPE_CHECKING:
    from dfah.report._record import Report

Location = str | os.PathLike[str]


class Read(NamedTuple):
    report: "Report"
    reading: Reading


async def read_report(
    run: Location, observers: Sequence[Observer] = (), *, report_id: str | None = None
) -> Read:
    """Regenerate and verify a run's latest report, or the one with this id."""
    from dfah.report._record import public_report

    reading = await read_run(open_store(os.fspath(run)), observers, report_id=report_id)
    return Read(public_report(reading, os.fspath(run)), reading)


async def read_case(run: Location, case_id: str, *, report_id: str | None = None) -> Group:
    return await read_group(open_store(os.fspath(run)), case_id, report_id=report_id)
