"""The HTTP API. A run is known by its name here, since its location is of no use to a client."""

from functools import cache
from typing import Annotated, Any, TypeVar

import anyio.to_thread
import msgspec
from msgspec import Meta, Struct
from msgspec.structs import asdict, replace
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from dfah._console.admission import submitted_plan
from dfah._console.bodies import read_body
from dfah._console.context import console_of
from dfah._console.openapi import NoQuery, Operation, document
from dfah._loops import run_blocking
from dfah._operating.interface import (
    RESUME_OPTIONS,
    Cancelled,
    Listing,
    Resumed,
    RunFilter,
    Submitted,
)
from dfah._operating.result import RunResult
from dfah_coordinator.evidence.named_runs import newest_name
from dfah_coordinator.runs.status import Status
from dfah_protocol.canonical import to_plain
from dfah_protocol.errors import ConfigurationError
from dfah_protocol.log import log
from dfah_protocol.options import OPTIONS

_About = TypeVar("_About", Status, Submitted, Cancelled, Resumed)
_LARGEST_LIMITS_BYTES = 4096
_JSON = "application/json"


class StatusQuery(Struct, forbid_unknown_fields=True):
    newest: Annotated[
        bool, Meta(description="Answer for the newest run that was played afresh under this name.")
    ] = False
    ask_fleet: Annotated[
        bool, Meta(description="Ask the live services too, which takes up to a few seconds.")
    ] = False


class SubmitQuery(Struct, forbid_unknown_fields=True):
    name: Annotated[
        str | None, Meta(description="The run's name. The same name again resumes the run.")
    ] = None
    fresh: Annotated[bool, Meta(description="Play it again, under the next free name.")] = False


class FrozenPlan(Struct):
    """The file that `dfah plan -o` writes, unchanged. Its other fields are not part of the API."""

    dfah_plan_format: int
    plan_sha256: str


Limits = msgspec.defstruct(
    "Limits",
    [
        (
            name,
            Annotated[OPTIONS[name].type | None, Meta(description=OPTIONS[name].about.help)],
            None,
        )
        for name in RESUME_OPTIONS
    ],
    forbid_unknown_fields=True,
)


def _named(request: Request, answer: _About) -> _About:
    return replace(answer, run=console_of(request).catalog.name_of(answer.run))


async def _location(request: Request, *, newest: bool = False) -> str:
    catalog, name = console_of(request).catalog, request.path_params["name"]
    return (await catalog.find(await newest_name(catalog.store, name) if newest else name)).url


def _encoded(answer: object) -> bytes:
    return msgspec.json.encode(answer, enc_hook=to_plain)


async def _list_runs(request: Request, wanted: RunFilter) -> Listing:
    """List the runs, the oldest first."""
    warnings: list[str] = []
    found = await console_of(request).catalog.statuses(warnings.append)
    listed = tuple(_named(request, each) for each in found if wanted.admits(each))
    return Listing(listed, len(found), tuple(warnings))


async def _get_status(request: Request, query: StatusQuery) -> Status:
    """Show a run's progress, and what it waits for."""
    run = await _location(request, newest=query.newest)
    status = await console_of(request).operator.status(run, ask_fleet=query.ask_fleet)
    return _named(request, status)


async def _get_report(request: Request, _query: NoQuery) -> msgspec.Raw:
    """Regenerate a run's report from its evidence, with its warnings and its policy's verdict.

    The report of an unfinished run is partial, and its `stop` and `gate` are null.
    """
    console, run = console_of(request), await _location(request)
    async with console.large_requests:
        # In a thread, since a large run would hold up the probes and every other request.
        encoded = await anyio.to_thread.run_sync(
            lambda: _encoded(run_blocking(console.operator.result(run)))
        )
    return msgspec.Raw(encoded)


async def _submit_run(request: Request, query: SubmitQuery) -> Submitted:
    """Hand a frozen plan to the fleet.

    With a name and without `fresh`, the request is safe to repeat.
    """
    console = console_of(request)
    most_mb = console.settings.max_plan_mb
    too_large = f"the plan is over the {most_mb} MB that this console takes; use a smaller suite"
    async with console.large_requests:
        body = await read_body(request, most_mb * 10**6, too_large)
        prepared = await anyio.to_thread.run_sync(submitted_plan, body)
        answer = await console.operator.submit(prepared, query.name, fresh=query.fresh)
    return _logged(request, "run_submitted", answer)


async def _cancel_run(request: Request, _query: NoQuery) -> Cancelled:
    """Stop a run for good. Running episodes finish, and what is done is sealed."""
    answer = await console_of(request).operator.cancel(await _location(request))
    return _logged(request, "cancel_asked", answer)


async def _resume_run(request: Request, _query: NoQuery) -> Resumed:
    """Continue a submitted run. A limit that is left out stays as it was."""
    body = await read_body(request, _LARGEST_LIMITS_BYTES, "the limits are too large")
    try:
        limits = msgspec.json.decode(body.strip() or b"{}", type=Limits)
    except (ValueError, RecursionError) as error:
        known = ", ".join(RESUME_OPTIONS)
        raise ConfigurationError(
            f"cannot read the limits: {error}; give JSON with {known}"
        ) from None
    answer = await console_of(request).operator.resume(await _location(request), asdict(limits))
    return _logged(request, "resume_asked", answer)


def _logged(request: Request, event: str, answer: _About) -> _About:
    named = _named(request, answer)
    log.info(event, run=named.run, client=request.client and request.client.host)
    return named


OPERATIONS = (
    Operation("GET", "/api/runs", _list_runs, Listing, RunFilter),
    Operation(
        "POST", "/api/runs", _submit_run, Submitted, SubmitQuery, FrozenPlan, needs_body=True
    ),
    Operation("GET", "/api/runs/{name}", _get_status, Status, StatusQuery),
    Operation("GET", "/api/runs/{name}/report", _get_report, RunResult),
    Operation("POST", "/api/runs/{name}/cancel", _cancel_run, Cancelled),
    Operation("POST", "/api/runs/{name}/resume", _resume_run, Resumed, body=Limits),
)


def _query_of(request: Request, kind: type[Struct]) -> Any:
    """A misspelt filter that was ignored would give the wrong runs."""
    given = dict(request.query_params)
    if len(given) < len(request.query_params.multi_items()):
        raise ConfigurationError("give each parameter of the query only once")
    if len(given.get("since", "")) == len("2026-01-31"):
        given["since"] += "T00:00:00"
    try:
        return msgspec.convert(given, kind, strict=False)
    except msgspec.ValidationError as error:
        known = ", ".join(kind.__struct_fields__) or "no parameter"
        raise ConfigurationError(f"cannot read the query: {error}; it takes {known}") from None


def _route(path: str) -> Route:
    by_method = {each.method: each for each in OPERATIONS if each.path == path}

    async def answer(request: Request) -> Response:
        operation = by_method["GET" if request.method == "HEAD" else request.method]
        found = await operation.handler(request, _query_of(request, operation.query))
        return Response(_encoded(found), media_type=_JSON)

    return Route(path, answer, methods=list(by_method))


@cache
def _encoded_document() -> bytes:
    return _encoded(document(OPERATIONS))


async def _openapi(_request: Request) -> Response:
    return Response(_encoded_document(), media_type=_JSON)


ROUTES = [
    Route("/api/openapi.json", _openapi),
    *map(_route, dict.fromkeys(each.path for each in OPERATIONS)),
]
