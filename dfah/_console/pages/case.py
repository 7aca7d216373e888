"""One case: its replays' paths, and two of their transcripts side by side."""

from typing import Any

from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response

from dfah._console.context import console_of
from dfah._console.pages.case_index import CaseIndex
from dfah._console.pages.run import OpenedRun, filter_of, opened_run, report_at_hand, report_of
from dfah._console.pages.site import PAGE_ROWS, ConsoleLinks, number_in, page, paged, reading_page
from dfah._console.pages.transcripts import folded
from dfah._pages import side_by_side, wording
from dfah._pages.analysis import aligned
from dfah._pages.answer_values import read_answer_values
from dfah._pages.case_filter import CaseFilter
from dfah._pages.case_rows import Profiler
from dfah_coordinator.evidence.locations import read_case
from dfah_coordinator.evidence.reading import read_group
from dfah_coordinator.evidence.transcripts import read_side_by_side, usual_pair
from dfah_coordinator.measures.alignment import Alignment
from dfah_coordinator.measures.groups import Group
from dfah_coordinator.runs.summary import summarize
from dfah_protocol.errors import ArtifactError
from dfah_protocol.plan import Plan

_MOST_LANES = 16
_MOST_STEPS = 500
# A case of a larger run is shown at once, without waiting for the run's other cases.
_QUICK_EPISODES = 20_000


def _neighbours(index: CaseIndex, chosen: CaseFilter, case_id: str) -> dict[str, Any] | None:
    """Where the case stands in the list that led to it."""
    found = index.find(chosen)
    try:
        at = found.index(index.ids.index(case_id))
    except ValueError:
        return None
    return {
        "number": at + 1,
        "total": len(found),
        "page": at // PAGE_ROWS + 1 if at >= PAGE_ROWS else None,
        "previous": index.ids[found[at - 1]] if at else None,
        "next": index.ids[found[at + 1]] if at + 1 < len(found) else None,
    }


def _pair(request: Request, group: Group, alignment: Alignment) -> tuple[int, int]:
    ran = [replay for replay, outcome in enumerate(group.replays) if outcome] + [0, 0]
    left, right = usual_pair(alignment) or ran[:2]
    what = "a replay's number"
    return number_in(request, "left", left, what), number_in(request, "right", right, what)


async def _transcripts(
    request: Request, run: OpenedRun, plan: Plan, group: Group, alignment: Alignment
) -> dict[str, Any]:
    if not console_of(request).settings.serves_transcripts:
        return {"is_served": False}
    pair, trouble = _pair(request, group, alignment), None
    try:
        both = await read_side_by_side(run.folder, plan.design, group, pair)
    except ArtifactError as error:  # A transcript is not evidence, so the case still shows.
        both, trouble = None, str(error)
    return {
        "is_served": True,
        "pair": pair,
        "both": both,
        "trouble": trouble,
        "blocks": both and folded(both),
        "words": side_by_side,
    }


async def _sealed_warnings(run: OpenedRun) -> int | None:
    summary = await summarize(run.view) if run.view else None
    return summary.warnings if summary else None


async def case_page(request: Request) -> Response:
    run, case_id = (
        await opened_run(request, request.path_params["name"]),
        request.query_params.get("id", ""),
    )
    is_quick = run.episodes <= _QUICK_EPISODES
    read = await report_of(request, run) if is_quick else report_at_hand(request, run)
    reading = read.value.analysis.reading if read else None
    if (source := run.view or reading) is None:
        return reading_page(request, f"the episodes of {run.name}")
    plan = source.plan
    if case_id not in plan.case_ids:
        raise HTTPException(404, f"the run {run.name} has no case {case_id[:200]!r}")
    if run.view is None:
        group = await read_case(run.folder.url, case_id)
    else:
        group = await read_group(run.folder, case_id, opened=(run.view.stored, run.view.journal))
    alignment = aligned(group, plan, most_lanes=_MOST_LANES, most_steps=_MOST_STEPS)
    chosen, values = filter_of(request), {}
    if console_of(request).settings.serves_transcripts:
        values = await read_answer_values(run.folder, plan.design, [group])
    return page(
        request,
        "case.html",
        links=ConsoleLinks(run.name),
        name=run.name,
        plan=plan,
        group=group,
        profile=Profiler(plan).profile(group),
        expected=plan.expected_label(case_id),
        production=plan.production and plan.production.runs[plan.case_ids.index(case_id)],
        alignment=alignment,
        shown=paged(request, list(enumerate(group.replays))),
        replay_decisions=wording.replay_decisions(group),
        values=values.get(case_id),
        chosen=chosen,
        kept=vars(chosen),
        place=read and _neighbours(read.value.index, chosen, case_id),
        warnings=len(read.value.analysis.warnings) if read else await _sealed_warnings(run),
        transcripts=await _transcripts(request, run, plan, group, alignment),
    )
