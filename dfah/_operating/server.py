"""Operates runs through a console's HTTP API."""

import asyncio
import time
from collections.abc import Mapping
from typing import Any, TypeVar
from urllib.parse import quote, unquote, urlencode

import aiohttp
import msgspec
from msgspec.structs import replace
from yarl import URL

from dfah._operating.interface import (
    Cancelled,
    Listing,
    OnStatus,
    Operator,
    Resumed,
    RunFilter,
    Submitted,
)
from dfah._operating.problems import Problem, ServerError, error_from
from dfah._operating.result import RunResult
from dfah._serving.requests import cause_of, http_url
from dfah.report._warnings import attach_warnings
from dfah_coordinator.planning.names import new_run_name
from dfah_coordinator.runs.status import Detail, RunState, Status
from dfah_protocol.errors import ConfigurationError, QueueError, StoreError
from dfah_protocol.log import log
from dfah_protocol.obstacles import WaitReason
from dfah_protocol.options import make_options
from dfah_protocol.plan import PreparedRun
from dfah_storage.frozen_plans import encode_frozen_plan
from dfah_storage.run_folder import RunGoneError
from dfah_worker.agents.http_client import open_session

_Answer = TypeVar("_Answer")
_About = TypeVar("_About", Status, Submitted, Cancelled, Resumed)
_FOLLOW_S = 0.5
# A run that has stood still for this long is worth a question to the fleet.
_STALL_S = 5.0
# The report of a very large run takes minutes to regenerate.
_TIMEOUT = aiohttp.ClientTimeout(total=None, sock_connect=15, sock_read=900)
_POLL_TIMEOUT_S = 120.0
_SMALL_BODY_BYTES = 32 * 1024
_OUTAGES = (ServerError, StoreError, QueueError)


class ServerOperator(Operator):
    def __init__(self, url: str, token: str | None) -> None:
        parsed = http_url(url, "the server")
        if parsed.user or parsed.password or parsed.query_string:
            raise ConfigurationError(
                "the server's URL may hold no login or query; put the token in DFAH_CONSOLE_TOKEN"
            )
        self.url = str(parsed.with_fragment(None)).rstrip("/")
        self._pages = f"{self.url}/runs/"
        self._headers = {"Content-Type": "application/json"}
        if token is not None:
            self._headers["Authorization"] = f"Bearer {token}"

    async def locate(self, run: str) -> str:
        if "/" in run:
            return self._pages + quote(self.folder_of(run), safe="")
        address = self._pages + quote(run, safe="")
        return self._addressed(await self._ask(Status, self._path(address), {"newest": True})).run

    async def runs(self, wanted: RunFilter, detail: Detail = Detail.FAILURES) -> Listing:
        listing = await self._ask(Listing, "/api/runs", msgspec.to_builtins(wanted))
        return replace(listing, runs=tuple(map(self._addressed, listing.runs)))

    async def status(self, run: str, *, ask_fleet: bool = True) -> Status:
        return self._addressed(await self._ask(Status, self._path(run), {"ask_fleet": ask_fleet}))

    async def follow(
        self, run: str, on_status: OnStatus, submitted: PreparedRun | None = None
    ) -> Status:
        last = await self.status(run, ask_fleet=False)
        opened_at, moved_at, is_failing = last.opened_at, time.monotonic(), False
        while True:
            on_status(last)
            if last.state is RunState.SEALED:
                return last
            await asyncio.sleep(_FOLLOW_S)
            try:
                if submitted is not None and last.reason is WaitReason.LACKS_INPUTS:
                    # The server stores the inputs once it finds that the workers lack them.
                    await self.submit(submitted, self.folder_of(run), fresh=False)
                    submitted = None
                async with asyncio.timeout(_POLL_TIMEOUT_S):
                    status = await self.status(
                        run, ask_fleet=time.monotonic() > moved_at + _STALL_S
                    )
            except (*_OUTAGES, TimeoutError) as error:
                if not is_failing:
                    log.warning("server_unavailable", cause=str(error), action="retrying")
                is_failing = True
                continue
            if status.opened_at != opened_at:
                raise RunGoneError(f"{run} was deleted, and another run has taken its name")
            if status.progress != last.progress:
                moved_at = time.monotonic()
            last, is_failing = status, False

    async def result(self, run: str) -> RunResult:
        result = await self._ask(RunResult, f"{self._path(run)}/report")
        attach_warnings(result.report, result.warnings)
        return result

    async def submit(self, prepared: PreparedRun, name: str | None, *, fresh: bool) -> Submitted:
        # Named here, so that a submission whose answer is lost can be found, and is not paid twice.
        query = {"name": name or new_run_name(prepared.suite.suite_id), "fresh": fresh}
        try:
            answer = await self._ask(Submitted, "/api/runs", query, encode_frozen_plan(prepared))
        except _OUTAGES as error:
            error.add_note(
                f"if the run was opened, --name {query['name']} without --fresh rejoins it"
            )
            raise
        return self._addressed(answer)

    async def cancel(self, run: str) -> Cancelled:
        return self._addressed(await self._ask(Cancelled, f"{self._path(run)}/cancel", body=b""))

    async def resume(self, run: str, limits: Mapping[str, Any]) -> Resumed:
        make_options(limits)  # JSON would turn a NaN into null, which changes nothing.
        body = msgspec.json.encode(
            {name: each for name, each in limits.items() if each is not None}
        )
        return self._addressed(await self._ask(Resumed, f"{self._path(run)}/resume", body=body))

    def _addressed(self, answer: _About) -> _About:
        return replace(answer, run=self._pages + quote(answer.run, safe=""))

    def folder_of(self, run: str) -> str:
        name = unquote(run.removeprefix(self._pages).rstrip("/"))
        if not run.startswith(self._pages) or "/" in name or name in ("", ".", ".."):
            raise ConfigurationError(
                f"{run} is not a run of {self.url}; give its name, or {self._pages}NAME"
            )
        return name

    def _path(self, run: str) -> str:
        return f"/api/runs/{quote(self.folder_of(run), safe='')}"

    async def _ask(
        self,
        answer: type[_Answer],
        path: str,
        query: Mapping[str, Any] | None = None,
        body: bytes | None = None,
    ) -> _Answer:
        """A request with a body is a POST. No redirect is followed, for the token's sake."""
        given = {name: "true" if v is True else v for name, v in (query or {}).items() if v}
        url = URL(f"{self.url}{path}?{urlencode(given)}".removesuffix("?"), encoded=True)
        try:
            async with (
                open_session(self.url) as session,
                session.request(
                    "GET" if body is None else "POST",
                    url,
                    data=body,
                    headers=self._headers,
                    allow_redirects=False,
                    # Or a refusal that comes during the upload would look like a broken connection.
                    expect100=len(body or b"") > _SMALL_BODY_BYTES,
                    timeout=_TIMEOUT,
                ) as response,
            ):
                status, content = response.status, await response.read()
        except (aiohttp.ClientError, OSError) as error:
            raise ServerError(f"{self.url} does not answer: {cause_of(error)}") from None
        return self._decode(answer, status, content)

    def _decode(self, answer: type[_Answer], status: int, content: bytes) -> _Answer:
        try:
            if status == 200:
                return msgspec.json.decode(content, type=answer)
            problem = msgspec.json.decode(content, type=Problem)
        except (ValueError, RecursionError) as error:
            if status >= 500 or status == 429:  # From a proxy whose console is away or busy.
                raise ServerError(f"{self.url} answered {status}") from None
            detail = f" ({error})" if isinstance(error, msgspec.ValidationError) else ""
            raise ConfigurationError(
                f"{self.url} answered {status}, but not as a console of this release does{detail}; "
                "check the URL, and that `dfah --version` is no older here than there"
            ) from None
        raise error_from(status, problem)
