"""What the console's pages share: addresses, paging and the frame."""

from collections.abc import Awaitable, Callable, Coroutine, Sequence
from dataclasses import dataclass
from typing import Any, Generic, TypeVar
from urllib.parse import quote

import anyio.to_thread
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import HTMLResponse, Response

from dfah._console.context import console_of
from dfah._loops import run_blocking
from dfah._pages import status_text
from dfah._pages.links import Links, query_of, run_name
from dfah._pages.templating import render

_Item = TypeVar("_Item")
PAGE_ROWS = 25


def address(*parts: str, **query: object) -> str:
    path = "/" + "/".join(quote(part, safe="", errors="replace") for part in parts)
    return f"{path}?{text}" if (text := query_of(query)) else path


class ConsoleLinks(Links):
    """`run` is the run that the page is about, if there is one."""

    is_served = True

    def __init__(self, run: str = "") -> None:
        self._run = run

    def run(self, run: str) -> str:
        return address("runs", run_name(run))

    def cases(self, run: str = "", **chosen: str) -> str:
        return address("runs", run_name(run) or self._run, **chosen) + "#queue"

    def case(self, case_id: str, run: str = "", **chosen: str) -> str:
        # In the query, since a browser or a proxy would rewrite a path that holds `..` or a slash.
        return address("runs", run_name(run) or self._run, "case", id=case_id, **chosen)

    def difference(self, baseline: str, run: str, measure: str, **chosen: str) -> str:
        if "figure" not in chosen or chosen["figure"] == "failure":
            return self.cases(run, **chosen)
        return (
            address("compare", a=run_name(baseline), b=run_name(run), figure=measure) + "#changed"
        )


@dataclass(frozen=True)
class Paged(Generic[_Item]):
    rows: Sequence[_Item]
    number: int
    pages: int
    total: int

    @property
    def first(self) -> int:
        return (self.number - 1) * PAGE_ROWS + 1


def number_in(request: Request, name: str, default: int, what: str = "a whole number") -> int:
    given = request.query_params.get(name) or str(default)
    if not (given.isascii() and given.isdecimal()) or len(given) > 9:
        raise HTTPException(400, f"{name} must be {what}, not {given[:40]!r}")
    return int(given)


def paged(request: Request, items: Sequence[_Item]) -> Paged[_Item]:
    """A page past the end is the last one, since a list may have shrunk since it was linked to."""
    pages = max(1, -(-len(items) // PAGE_ROWS))
    number = min(max(1, number_in(request, "page", 1)), pages)
    return Paged(items[(number - 1) * PAGE_ROWS : number * PAGE_ROWS], number, pages, len(items))


def page(request: Request, template: str, status: int = 200, /, **context: Any) -> Response:
    def here(**changes: object) -> str:
        """This page's address, with some of its query changed, from its first page."""
        fields = {**request.query_params, "page": None, **changes}
        return f"{quote(request.scope['path'], errors='replace')}?{query_of(fields)}"

    access = getattr(request.state, "access", None)
    shared = {
        "links": ConsoleLinks(),
        "address": address,
        "here": here,
        "path": request.scope["path"],
        "said": status_text,
        "is_signed_in": bool(access and access.is_signed_in),
    }
    text = render(f"console/{template}", **shared | context)
    # A folder's name need not be UTF-8.
    return HTMLResponse(text.encode(errors="replace"), status)


def reading_page(request: Request, what: str, **context: Any) -> Response:
    """Stands in for a page whose evidence is still being read, and asks for it again."""
    response = page(request, "reading.html", 202, what=what, **{"status": None} | context)
    response.headers["Retry-After"] = "2"
    return response


def apart(
    request: Request, work: Callable[[], Coroutine[Any, Any, _Item]]
) -> Callable[[], Awaitable[_Item]]:
    """The work on a thread and a loop of its own, so that pages and probes are still answered."""

    async def make() -> _Item:
        async with console_of(request).large_requests:
            return await anyio.to_thread.run_sync(
                lambda: run_blocking(work()), abandon_on_cancel=True
            )

    return make
