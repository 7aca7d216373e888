"""The list of runs."""

from collections import Counter
from contextlib import suppress
from dataclasses import dataclass

from starlette.requests import Request
from starlette.responses import Response

from dfah._console.cache import Dated
from dfah._console.context import console_of
from dfah._console.pages.site import page, paged, reading_page
from dfah._pages.links import run_name
from dfah_coordinator.runs.status import RunState, Status
from dfah_protocol.errors import DFAHError
from dfah_storage.store import for_each_key

STATES = {"running": "Running", "waiting": "Waiting", "sealed": "Sealed"}
VERDICTS = {
    "passed": "Passed",
    "failed": "Failed",
    "damaged": "Record damaged",
    "none": "No policy",
}


@dataclass(frozen=True)
class Listing:
    # The newest first.
    statuses: list[Status]
    unreadable: list[str]


async def listing_of(request: Request) -> Dated[Listing] | None:
    catalog = console_of(request).catalog

    async def read() -> Listing:
        unreadable: list[str] = []
        return Listing((await catalog.statuses(unreadable.append))[::-1], unreadable)

    return await catalog.cache.get("runs", read)


def _verdict(status: Status) -> str:
    return (status.summary and status.summary.verdict) or "none"


async def _afresh(request: Request, statuses: list[Status]) -> list[Status]:
    """A large store is listed only now and then, but the open runs on show are always current."""
    console, current = console_of(request), {each.run: each for each in statuses}

    async def read(run: str) -> None:
        with suppress(DFAHError):  # The next listing will say what became of it.
            current[run] = await console.service.listing(console.catalog.store).status(
                run_name(run)
            )

    await for_each_key([each.run for each in statuses if each.state is not RunState.SEALED], read)
    return list(current.values())


async def runs_page(request: Request) -> Response:
    if (listed := await listing_of(request)) is None:
        return reading_page(request, "the list of runs")
    chosen = {name: request.query_params.get(name, "") for name in ("q", "state", "verdict")}
    statuses, query = listed.value.statuses, chosen["q"].strip().casefold()
    found = [
        each
        for each in statuses
        if chosen["state"] in ("", each.state)
        and chosen["verdict"] in ("", _verdict(each))
        and query in f"{run_name(each.run)}\n{each.agent}\n{each.suite}".casefold()
    ]
    # An open run must not be pushed off the first page by newer ones.
    found.sort(key=lambda each: each.state is RunState.SEALED)
    shown = paged(request, found)
    return page(
        request,
        "runs.html",
        store=console_of(request).catalog.store.url,
        listed=listed,
        counts=Counter(str(each.state) for each in statuses) + Counter(map(_verdict, statuses)),
        chosen=chosen,
        states=STATES,
        verdicts=VERDICTS,
        shown=shown,
        rows=await _afresh(request, list(shown.rows)),
    )
