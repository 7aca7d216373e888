"""The workers that answer a roll call."""

from starlette.requests import Request
from starlette.responses import Response

from dfah._console.context import console_of
from dfah._console.pages.site import page, paged, reading_page
from dfah_coordinator.runs.roll_call import Fleet, call_the_roll
from dfah_protocol.errors import QueueError
from dfah_protocol.redaction import mask


async def workers_page(request: Request) -> Response:
    console = console_of(request)
    if (connect := console.connect) is None:
        return page(request, "workers.html", fleet=None, trouble=None)

    async def ask() -> Fleet:
        async with connect() as queue:
            return await call_the_roll(queue)

    try:
        heard = await console.catalog.cache.get("workers", ask)
    except QueueError as error:
        return page(request, "workers.html", fleet=None, trouble=mask(str(error)))
    if heard is None:
        return reading_page(request, "the workers")
    shown = paged(request, sorted(heard.value.workers, key=lambda each: each.worker))
    return page(request, "workers.html", fleet=heard.value, at=heard.at, shown=shown, trouble=None)
