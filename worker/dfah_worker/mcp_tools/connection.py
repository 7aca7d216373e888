"""One connection to an MCP server, from its start to its end."""

import asyncio
import contextvars
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping
from contextlib import asynccontextmanager
from functools import partial
from pathlib import Path
from typing import Any, TypeVar, cast

import anyio
import httpx2
from mcp import Client, MCPError
from mcp.client.streamable_http import streamable_http_client
from mcp.shared.exceptions import ConnectionClosedError, SessionNotFoundError

from dfah_protocol.redaction import mask
from dfah_worker.mcp_tools.playback import own_request
from dfah_worker.mcp_tools.settings import ServerEntry
from dfah_worker.mcp_tools.stdio import ServerProcess
from dfah_worker.templates import filled_text

_Result = TypeVar("_Result")
_MOST_PAGES = 1000
_CLOSE_S = 4.5
# How the SDK reports an HTTP error that holds no answer of the server's, as from a proxy.
_HTTP_ERRORS = ("Server returned an error response", "Not Found", "Session terminated")


class ServerGoneError(Exception):
    """The server gave no answer. Its text says why."""


class Connection:
    """It lives in a task of its own, because it outlasts the episode that first needs it."""

    def __init__(self, entry: ServerEntry, folder: Path, values: Mapping[str, str]) -> None:
        self._entry = entry
        fill = partial(filled_text, lookup=values.__getitem__)
        self._headers = {name: fill(text) for name, text in entry.headers.items()}
        self._process = None
        if entry.words:
            words = [fill(word) for word in entry.words]
            env = {name: fill(text) for name, text in entry.env.items()}
            self._process = ServerProcess(words, env, folder, self._note_end)
        loop = asyncio.get_running_loop()
        self._client: asyncio.Future[Client] = loop.create_future()
        self._ended: asyncio.Future[str] = loop.create_future()
        self._last_http_error: int | None = None
        self._scope = anyio.CancelScope()
        self._task = loop.create_task(self._hold(), context=contextvars.Context())

    @property
    def is_alive(self) -> bool:
        return not self._ended.done()

    def _note_end(self, cause: str) -> None:
        if self.is_alive:
            self._ended.set_result(cause)
            self._scope.cancel()

    def kill(self, cause: str) -> None:
        self._note_end(cause)
        if self._process is not None:
            self._process.kill()

    async def close(self) -> None:
        """A server gets a moment to end by itself."""
        self._note_end("it was stopped")
        try:
            await asyncio.wait([self._task], timeout=_CLOSE_S)
        finally:
            self.kill("it was stopped")

    async def _hold(self) -> None:
        try:
            with self._scope:
                transport = self._process.transport() if self._process else self._over_http()
                async with Client(transport, cache=None, validate_tool_results=False) as client:
                    self._client.set_result(client)
                    await anyio.sleep_forever()
        except Exception as error:
            self._note_end(self._described(error))
        finally:
            self.kill("it was stopped")

    @asynccontextmanager
    async def _over_http(self) -> AsyncIterator[Any]:
        async def note_status(response: httpx2.Response) -> None:
            if response.is_error and response.request.method == "POST":
                self._last_http_error = response.status_code

        hooks = {"response": [note_status]}
        async with (
            httpx2.AsyncClient(headers=self._headers, timeout=None, event_hooks=hooks) as http,
            streamable_http_client(str(self._entry.url), http_client=http) as streams,
        ):
            yield streams

    def _described(self, error: BaseException) -> str:
        while isinstance(error, BaseExceptionGroup):
            error = error.exceptions[0]
        if isinstance(error, MCPError) and (status := self._last_http_error):
            return f"it answered HTTP {status}" + ("; check its headers" * (status in (401, 403)))
        if isinstance(error, httpx2.LocalProtocolError):  # Its text would repeat the header.
            return "a header holds a character that HTTP does not allow"
        return mask(f"{type(error).__name__}: {error}".removesuffix(": "))

    def _gone(self, cause: str) -> ServerGoneError:
        printed = self._process.last_lines() if self._process else ""
        return ServerGoneError(f"{cause}. It last printed:\n{printed}" if printed else cause)

    async def _ask(self, request: Callable[[Client], Awaitable[_Result]]) -> _Result:
        """Raises ServerGoneError, or what the server answered."""

        async def send() -> _Result:
            return await request(await asyncio.shield(self._client))

        asking = asyncio.create_task(send(), context=own_request())
        either: list[asyncio.Future[Any]] = [asking, self._ended]
        timeout_s = self._entry.timeout_s
        try:
            await asyncio.wait(either, timeout=timeout_s, return_when=asyncio.FIRST_COMPLETED)
        finally:
            is_unanswered = asking.cancel()
        if is_unanswered and self.is_alive:
            raise self._gone(f"it gave no answer within its timeout_s of {timeout_s:g} s")
        if not is_unanswered:
            error = asking.exception()
            if isinstance(error, ConnectionClosedError | SessionNotFoundError):
                self._note_end(self._described(error))
            elif isinstance(error, MCPError) and error.message in _HTTP_ERRORS and self._entry.url:
                raise self._gone(self._described(error))
            elif error is None or self.is_alive:
                return asking.result()
        raise self._gone(self._ended.result())

    async def list_tools(self) -> list[dict[str, Any]]:
        """Raises ServerGoneError."""

        async def every_page(client: Client) -> list[dict[str, Any]]:
            tools, cursor = [], None
            for _ in range(_MOST_PAGES):
                page = await client.list_tools(cursor=cursor)
                tools += [_plain(tool) for tool in page.tools]
                if not (cursor := page.next_cursor):
                    return tools
            raise ValueError(f"its list of tools has more than {_MOST_PAGES:,} pages")

        try:
            return await self._ask(every_page)
        except (MCPError, ValueError) as error:
            raise self._gone(f"it did not list its tools ({self._described(error)})") from None

    async def call(self, name: str, arguments: dict[str, Any], meta: dict[str, str]) -> Any:
        given = cast(Any, meta or None)
        return _plain(await self._ask(lambda client: client.call_tool(name, arguments, meta=given)))


def _plain(model: Any) -> dict[str, Any]:
    fields: dict[str, Any] = model.model_dump(mode="json", by_alias=True, exclude_none=True)
    return fields
