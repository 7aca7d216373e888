"""Suites, and the history of one."""

from collections import defaultdict

from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response

from dfah._console.pages.runs import listing_of
from dfah._console.pages.site import ConsoleLinks, page, paged, reading_page
from dfah._pages.status_text import suite_id
from dfah_coordinator.measures.intervals import Interval
from dfah_coordinator.runs.status import Status

_SERIES = {"DAR": "dar", "TARseq": "tar_seq"}


async def suites_page(request: Request) -> Response:
    if (listed := await listing_of(request)) is None:
        return reading_page(request, "the list of runs")
    query, by_suite = request.query_params.get("q", ""), defaultdict(list)
    for status in listed.value.statuses:
        if query.strip().casefold() in (name := suite_id(status)).casefold():
            by_suite[name].append(status)
    return page(request, "suites.html", q=query, shown=paged(request, list(by_suite.items())))


def _point(status: Status, measure: str) -> Interval | None:
    """A seal holds no interval."""
    value = getattr(status.summary, measure)
    return None if value is None else Interval(value, value, value)


async def suite_page(request: Request) -> Response:
    if (listed := await listing_of(request)) is None:
        return reading_page(request, "the list of runs")
    name, agent = (request.query_params.get(key, "") for key in ("id", "agent"))
    if not (of_suite := [each for each in listed.value.statuses if suite_id(each) == name]):
        raise HTTPException(404, f"no run is of a suite named {name!r}")
    runs = [each for each in of_suite if agent in ("", each.agent)]
    sealed = [each for each in runs if each.summary]
    shown, links = paged(request, runs), ConsoleLinks()
    drawn = [each for each in reversed(shown.rows) if each.summary]
    return page(
        request,
        "suite.html",
        suite=name,
        agent=agent,
        agents=sorted({each.agent for each in of_suite}),
        shown=shown,
        sealed=sealed,
        earlier={after.run: before.run for after, before in zip(sealed, sealed[1:], strict=False)},
        drawn=drawn,
        labels=[f"{each.opened_at:%b %d %H:%M}" for each in drawn],
        series={label: [_point(each, key) for each in drawn] for label, key in _SERIES.items()},
        hrefs={
            label: [links.cases(each.run, figure=key) for each in drawn]
            for label, key in _SERIES.items()
        },
    )
