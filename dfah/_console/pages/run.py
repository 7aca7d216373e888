"""One run: where it stands, its report, and its cases."""

from collections.abc import Hashable
from dataclasses import dataclass, fields
from functools import partial

from starlette.requests import Request
from starlette.responses import Response

from dfah._console.cache import LIVE, SETTLED, Dated
from dfah._console.context import console_of
from dfah._console.pages.case_index import CaseIndex
from dfah._console.pages.site import ConsoleLinks, apart, page, paged, reading_page
from dfah._pages.analysis import Analysis, analyze
from dfah._pages.case_filter import CaseFilter
from dfah._pages.report import report_context
from dfah_coordinator.runs.status import Detail, RunState, Status
from dfah_coordinator.runs.view import RunView
from dfah_storage import keys
from dfah_storage.store import Store

_MOST_CHOICES = 300


@dataclass(frozen=True)
class OpenedRun:
    name: str
    folder: Store
    # None for a run of dfah-bench, which has no journal.
    view: RunView | None
    # It changes with a new seal or a new verdict, but not with the progress of an open run.
    stamp: Hashable
    is_sealed: bool

    @property
    def episodes(self) -> int:
        return self.view.plan.episodes if self.view else 0


@dataclass(frozen=True)
class Report:
    analysis: Analysis
    index: CaseIndex


async def opened_run(request: Request, name: str) -> OpenedRun:
    catalog = console_of(request).catalog
    if (view := await catalog.view(name)) is None:
        return OpenedRun(name, await catalog.find(name), None, None, False)
    if view.history.seal is None:
        stamp = view.journal.opening.run_id, view.ledger.resumed_at
        return OpenedRun(name, view.run, view, stamp, False)
    files = await view.run.keys_each([keys.GATES, keys.REPORTS])
    return OpenedRun(name, view.run, view, (view.journal.head, *map(tuple, files)), True)


async def _read(location: str) -> Report:
    analysis = await analyze(location, detailed=True)
    assert analysis.reading is not None
    await analysis.reading.observe([index := CaseIndex(analysis.reading.plan)])
    # What takes time the first time is done here, and not on the server's loop.
    report_context(analysis, ConsoleLinks())
    index.find(CaseFilter())
    return Report(analysis, index)


async def report_of(request: Request, run: OpenedRun) -> Dated[Report] | None:
    return await console_of(request).catalog.cache.get(
        ("report", run.name),
        apart(request, partial(_read, run.folder.url)),
        stamp=run.stamp,
        lasts=SETTLED if run.is_sealed else LIVE,
        episodes=run.episodes,
    )


def report_at_hand(request: Request, run: OpenedRun) -> Dated[Report] | None:
    return console_of(request).catalog.cache.peek(("report", run.name), run.stamp)


def filter_of(request: Request) -> CaseFilter:
    return CaseFilter(*(request.query_params.get(each.name, "") for each in fields(CaseFilter)))


async def _status(request: Request, run: OpenedRun) -> Status | None:
    service = console_of(request).service
    if run.view is None:
        return None
    return await service.status(run.view, ask_fleet=False, detail=Detail.FAILURES)


async def run_page(request: Request) -> Response:
    run = await opened_run(request, request.path_params["name"])
    status = await _status(request, run)
    if run.view is not None and run.view.history.seal is not None:
        if status is not None and status.state is not RunState.SEALED:
            return await progress_page(request)  # Its report is not written yet.
        if not run.is_sealed:
            run = await opened_run(request, run.name)
    if (read := await report_of(request, run)) is None:
        return reading_page(request, f"the episodes of {run.name}", name=run.name, status=status)
    index, chosen = read.value.index, filter_of(request)
    found = index.find(chosen)
    return page(
        request,
        "run.html",
        **report_context(read.value.analysis, ConsoleLinks(run.name)),
        name=run.name,
        status=status,
        halt_reason=run.view and run.view.history.halt_reason,
        read_at=read.at,
        index=index,
        chosen=chosen,
        kept=vars(chosen),
        shown=paged(request, found),
        hidden=index.hidden_matches(chosen, len(found)),
        task_choices=index.tasks[:_MOST_CHOICES],
        tool_choices=index.tools[:_MOST_CHOICES],
    )


async def progress_page(request: Request) -> Response:
    """The part of a run's page that is asked for every few seconds."""
    console, run = console_of(request), await opened_run(request, request.path_params["name"])
    status = await _status(request, run)
    if run.view and status and status.state is not RunState.SEALED and console.connect:
        ask = partial(console.service.status, run.view)
        asked = await console.catalog.cache.get(("fleet", run.name), ask, stamp=run.stamp)
        # What the fleet said holds only for as long as the run stands still.
        if asked and asked.value.progress == status.progress:
            status = asked.value
    return page(request, "progress.html", name=run.name, status=status)
