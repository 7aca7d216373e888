"""Shadow streams, and the trend of one."""

import time
from functools import partial

from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response

from dfah._console.context import console_of
from dfah._console.pages.site import ConsoleLinks, apart, page, paged, reading_page
from dfah._pages.shadow import trend_context
from dfah_coordinator.shadow.stalls import Stall, read_stall
from dfah_coordinator.shadow.trend import WindowResult, read_trend
from dfah_coordinator.shadow.windows import STREAMS, read_windows, stream_in
from dfah_protocol.errors import ArtifactError
from dfah_protocol.waiting import moment
from dfah_storage.locations import open_store
from dfah_storage.store import for_each_key

# A week of hourly windows, as for `dfah shadow report`.
_WINDOWS = 168


async def streams_page(request: Request) -> Response:
    store = console_of(request).catalog.store

    async def row(name: str) -> tuple[str, object, Stall | None]:
        stream = stream_in(store, name)
        try:
            ends = [moment(each.end * 10**6) for each in await read_windows(stream, 1)]
            return name, next(iter(ends), None), await read_stall(stream, time.time())
        except ArtifactError as error:
            return name, None, Stall("repair", str(error))

    shown = paged(request, await store.folders(STREAMS))
    return page(request, "streams.html", shown=shown, rows=await for_each_key(shown.rows, row))


async def _read(location: str, name: str, last: int) -> list[WindowResult]:
    return (await read_trend(open_store(location), name, last))[1]


async def stream_page(request: Request) -> Response:
    catalog, name = console_of(request).catalog, request.path_params["name"]
    if name not in await catalog.store.folders(STREAMS):
        raise HTTPException(404, f"there is no shadow stream named {name!r}")
    work = apart(request, partial(_read, catalog.store.url, name, _WINDOWS))
    if (read := await catalog.cache.get(("stream", name), work)) is None:
        return reading_page(request, f"the windows of {name}")
    stall = await read_stall(stream_in(catalog.store, name), time.time())
    context = trend_context(name, read.value, stall, ConsoleLinks())
    return page(request, "stream.html", **context, held=None, read_at=read.at, most=_WINDOWS)
