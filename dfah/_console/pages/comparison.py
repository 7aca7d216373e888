"""Any two runs, compared."""

from functools import partial

from starlette.requests import Request
from starlette.responses import Response

from dfah._console.cache import LIVE, SETTLED
from dfah._console.context import console_of
from dfah._console.pages.run import opened_run
from dfah._console.pages.runs import listing_of
from dfah._console.pages.site import address, apart, page, paged, reading_page
from dfah._pages.comparison import compare_runs, comparison_context
from dfah_coordinator.evidence.reading import NoRunError
from dfah_protocol.errors import EligibilityError, ManifestMismatchError
from dfah_protocol.redaction import mask

_MOST_SUGGESTED = 200


async def _choice_page(request: Request, refusal: str | None = None, status: int = 200) -> Response:
    listed = await listing_of(request)
    return page(
        request,
        "choose_runs.html",
        status,
        a=request.query_params.get("a", ""),
        b=request.query_params.get("b", ""),
        suggested=listed.value.statuses[:_MOST_SUGGESTED] if listed else [],
        refusal=refusal,
    )


async def comparison_page(request: Request) -> Response:
    names = [request.query_params.get(side, "") for side in "ab"]
    if not all(names):
        return await _choice_page(request)
    try:
        a, b = [await opened_run(request, name) for name in names]
        read = await console_of(request).catalog.cache.get(
            ("comparison", *names),
            apart(request, partial(compare_runs, a.folder.url, b.folder.url)),
            stamp=(a.stamp, b.stamp),
            lasts=SETTLED if a.is_sealed and b.is_sealed else LIVE,
            episodes=(a.episodes + b.episodes) // 2,
        )
    except NoRunError as error:
        return await _choice_page(request, mask(str(error)), 404)
    except (EligibilityError, ManifestMismatchError) as error:
        return await _choice_page(request, mask(str(error)), 409)
    if read is None:
        return reading_page(request, f"the episodes of {a.name} and {b.name}")
    figure, query = (request.query_params.get(key, "") for key in ("figure", "q"))
    found = [
        case
        for case in read.value.moved
        if (not figure or figure in case.figures)
        and query.strip().lower() in f"{case.case_id}\n{case.task}".lower()
    ]
    shown = paged(request, found)

    def cases_of(figure: str) -> str:
        return address("compare", a=a.name, b=b.name, figure=figure) + "#changed"

    context = comparison_context(read.value, cases_of)
    return page(
        request, "comparison.html", **context, cases=shown.rows, shown=shown, figure=figure, q=query
    )
