"""Studies, and the results of one. They are worked out from its runs, as `dfah study` does."""

from functools import partial

from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response

from dfah._console.cache import SETTLED
from dfah._console.context import console_of
from dfah._console.pages.run import OpenedRun, opened_run
from dfah._console.pages.site import ConsoleLinks, apart, page, paged, reading_page
from dfah._pages.links import run_name
from dfah._pages.study import study_context
from dfah_coordinator.evidence.reading import NoRunError
from dfah_coordinator.runs.status import Detail, RunState, Status
from dfah_coordinator.runs.view import RunView
from dfah_coordinator.studies.running import StudyRuns
from dfah_coordinator.studies.summary import Summary, summarise
from dfah_protocol.formats.study import Member, StudyOutline
from dfah_storage.locations import open_store


async def studies_page(request: Request) -> Response:
    unreadable: list[str] = []
    studies = await console_of(request).catalog.studies(unreadable.append)
    shown = paged(request, list(studies.items()))
    return page(request, "studies.html", shown=shown, unreadable=unreadable)


async def _read(outline: StudyOutline, runs: list[str], snapshot_runs: list[str]) -> Summary:
    async def view(location: str) -> RunView:
        await (opened := await RunView.open(open_store(location))).refresh()
        return opened

    study_runs = StudyRuns(
        [await view(each) for each in snapshot_runs],
        [await view(each) for each in runs],
        [None] * len(runs),
    )
    return await summarise(outline, study_runs)


async def study_page(request: Request) -> Response:
    console, slug = console_of(request), request.path_params["name"]
    if (outline := (await console.catalog.studies()).get(slug)) is None:
        raise HTTPException(404, f"there is no study named {slug!r}")

    async def opened(member: Member) -> OpenedRun | None:
        try:
            return await opened_run(request, run_name(member.run))
        except NoRunError:
            return None

    runs = [await opened(each) for each in outline.variants]
    statuses: list[Status | None] = [
        await console.service.status(run.view, ask_fleet=False, detail=Detail.SEAL)
        if run and run.view
        else None
        for run in runs
    ]
    # Variants are compared only on the cases that all of them have finished.
    if not all(status and status.state is RunState.SEALED for status in statuses):
        rows = list(zip(outline.variants, statuses, strict=True))
        return page(request, "open_study.html", outline=outline, rows=rows)
    sealed = [run for run in runs if run]
    snapshots = [run for each in outline.snapshot_runs if (run := await opened(each))]
    locations = ([run.folder.url for run in each] for each in (sealed, snapshots))
    read = await console.catalog.cache.get(
        ("study", slug),
        apart(request, partial(_read, outline, *locations)),
        stamp=(outline, *(run.stamp for run in sealed)),
        lasts=SETTLED,
    )
    if read is None:
        return reading_page(request, f"the runs of {outline.name}")
    return page(request, "study.html", **study_context(read.value, ConsoleLinks()), held=None)
