"""A loopback server that passes one program's requests on to its endpoint, and reads them."""

import asyncio
import json
import logging
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, nullcontext, suppress
from time import time_ns

import aiohttp
from aiohttp import web
from yarl import URL

from dfah_protocol.errors import ProviderUnavailableError
from dfah_tracing.apis import Api, api_of
from dfah_worker.agents.cost_limit import CostLimit
from dfah_worker.agents.http_client import SharedSession
from dfah_worker.agents.program.keys import EpisodeKey, Headers
from dfah_worker.agents.program.routes import Purpose, purpose_of, target_of
from dfah_worker.agents.program.traffic import Forwarded, Traffic
from dfah_worker.provider_errors.bodies import EndpointError, ErrorInAnswer

_LARGEST_BODY = 64 << 20
# For the usage that ends a stream, after the program has stopped listening.
_REST_OF_REPLY_S = 1.0
# These describe one connection, or a body as it was before aiohttp decoded it.
_NOT_PASSED_ON = frozenset(
    {
        *("connection", "keep-alive", "te", "trailer", "transfer-encoding", "upgrade", "expect"),
        *("host", "proxy-authorization", "proxy-connection", "alt-svc"),
        *("accept-encoding", "content-encoding", "content-length"),
    }
)
# aiohttp would log the bytes of a request that it cannot parse.
_UNLOGGED = logging.Logger(__name__, logging.CRITICAL + 1)


class Upstream(SharedSession):
    """The endpoint and its real key."""

    def __init__(self, endpoint: str, key: str | None) -> None:
        super().__init__(endpoint, skip_auto_headers=("Accept", "Content-Type", "User-Agent"))
        self.endpoint = str(URL(endpoint)).rstrip("/")
        self.key = key


class Gateway:
    """`on_reply` is told of each model call that ends, before the next is admitted."""

    def __init__(
        self, upstream: Upstream, limit: CostLimit | None, on_reply: Callable[[Forwarded], None]
    ) -> None:
        self._session = upstream.get()
        self._endpoint = upstream.endpoint
        self._limit = limit
        self._on_reply = on_reply
        # What a request costs is known only at its end, so under a limit they take turns.
        self._turn = nullcontext() if limit is None else asyncio.Lock()
        self._handlers: set[asyncio.Task[object]] = set()
        self._is_closed = False
        self.key = EpisodeKey(upstream.key)
        self.traffic = Traffic()
        # Done once the program should be stopped.
        self.stop: asyncio.Future[None] = asyncio.get_running_loop().create_future()

    @asynccontextmanager
    async def serving(self) -> AsyncIterator[str]:
        """Yields its URL. A port of its own tells whose a request is, even with a wrong key."""
        protocols = web.Server(
            self._handle, handler_cancellation=True, access_log=None, logger=_UNLOGGED
        )
        server = await asyncio.get_running_loop().create_server(protocols, "127.0.0.1", 0)
        try:
            yield f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}"
            if self._handlers:
                await asyncio.wait(self._handlers, timeout=2 * _REST_OF_REPLY_S)
        finally:
            self._is_closed = True
            server.close()
            for handler in self._handlers:
                handler.cancel()
            for connection in protocols.connections:
                connection.force_close()
        if self._handlers:
            await asyncio.wait(self._handlers)

    async def _handle(self, request: web.BaseRequest) -> web.StreamResponse:
        if self._is_closed or (task := asyncio.current_task()) is None:
            return _refusal(401, "episode_over", "this episode has ended")
        self._handlers.add(task)
        task.add_done_callback(self._handlers.discard)
        try:
            return await self._admit(request)
        except Exception as error:
            # Whatever went unread, the path must not pass for whole.
            return self._fail(400, "gateway_error", f"a request failed: {type(error).__name__}")

    async def _admit(self, request: web.BaseRequest) -> web.StreamResponse:
        path, _, query = request.raw_path.partition("?")
        if (target := target_of(self._endpoint, path)) is None:
            return self._fail(400, "unknown_request", "a request's path leads out of the endpoint")
        if request.headers.get("Upgrade", "").lower() == "websocket":
            return self._fail(400, "unknown_request", "WebSockets are not passed on; use HTTP")
        headers = [(n, v) for n, v in request.headers.items() if n.lower() not in _NOT_PASSED_ON]
        api = api_of(target) if request.method == "POST" else None
        purpose = Purpose.MODEL_CALL if api else purpose_of(request.method, path)
        if (traded := self.key.traded(headers, query)) is None:
            refuse = _refusal if purpose is Purpose.FREE else self._fail
            return refuse(401, "wrong_key", _WRONG_KEY)
        if (body := await _body_of(request)) is None:
            return self._fail(413, "unknown_request", f"a request is over {_LARGEST_BODY >> 20} MB")
        headers, query = traded
        url = URL(f"{target}?{query}" if query else target, encoded=True)
        asked = api.request(body, target) if api else None
        call = Forwarded(purpose, path, body, time_ns(), request=asked)
        if purpose is Purpose.FREE:
            return await self._forward(request, call, None, url, headers)
        async with self._turn:
            self.traffic.requests.append(call)
            try:
                if self._limit is not None and self._limit.is_reached:
                    return self._end_at_cost_limit()
                return await self._forward(request, call, api, url, headers)
            finally:
                call.ended_ns = time_ns()
                if call.reply is not None:
                    self._on_reply(call)

    async def _forward(
        self, request: web.BaseRequest, call: Forwarded, api: Api | None, url: URL, headers: Headers
    ) -> web.StreamResponse:
        call.was_taken = True
        try:
            async with self._session.request(
                request.method, url, headers=headers, data=call.body or None, allow_redirects=False
            ) as answer:
                if answer.status < 300:
                    return await self._relay(request, call, api, answer)
                call.was_taken = False
                if answer.status < 400:
                    return self._fail(400, "endpoint_redirects", _REDIRECTS)
                body = self.key.hidden((await answer.read()).decode("latin-1")).encode("latin-1")
                call.error = EndpointError(answer.status, dict(answer.headers), body)
                return web.Response(status=answer.status, headers=self._headers(answer), body=body)
        except aiohttp.ClientError as error:
            if isinstance(error, (aiohttp.ClientConnectorError, aiohttp.ConnectionTimeoutError)):
                call.was_taken = False
            call.error = _unavailable(error)
            return _refusal(502, "provider_unavailable", self.key.hidden(str(call.error)))

    async def _relay(
        self,
        request: web.BaseRequest,
        call: Forwarded,
        api: Api | None,
        answer: aiohttp.ClientResponse,
    ) -> web.StreamResponse:
        response = web.StreamResponse(status=answer.status, headers=self._headers(answer))
        if "Content-Encoding" not in answer.headers and request.method != "HEAD":
            response.content_length = answer.content_length
        is_stream = answer.content_type == "text/event-stream"
        reply = call.reply = api.reply(is_stream=is_stream) if api else None
        if transport := request.transport:
            # A program may send its next request before it reads on, and that waits for this one.
            transport.set_write_buffer_limits(_LARGEST_BODY)
        has_left, is_empty = False, True
        try:
            try:
                await response.prepare(request)
                async for piece in answer.content.iter_any():
                    is_empty = False
                    if reply:
                        reply.feed(piece)
                    await response.write(piece)
            except (asyncio.CancelledError, ConnectionResetError):
                # SDKs hang up at the last event that they need.
                has_left = True
                if reply and not self._is_closed:
                    await _read_rest(answer, reply.feed)
        except aiohttp.ClientError as error:
            call.error = _unavailable(error)
            if transport:
                transport.close()  # The program must see the break, as it would without us.
        finally:
            if reply:
                reply.close()
        if reply and reply.is_whole:
            call.error = None
        elif reply and reply.error is not None:
            call.error = ErrorInAnswer(reply.error)
        elif reply and (is_stream or is_empty) and not has_left:
            call.error = call.error or ProviderUnavailableError("the reply ended before the answer")
        return response

    def _headers(self, answer: aiohttp.ClientResponse) -> Headers:
        passed = ((n, v) for n, v in answer.headers.items() if n.lower() not in _NOT_PASSED_ON)
        return [(name, self.key.hidden(value)) for name, value in passed]

    def _end_at_cost_limit(self) -> web.Response:
        self.traffic.reached_cost_limit = True
        if not self.stop.done():
            self.stop.set_result(None)
        return _refusal(402, "cost_limit", "the episode has spent its --max-episode-cost-usd")

    def _fail(self, status: int, kind: str, message: str) -> web.Response:
        self.traffic.problem = self.traffic.problem or (kind, message)
        return _refusal(status, kind, message)


_WRONG_KEY = (
    "the program did not send its episode's key; it must read the key from the variable that "
    "api_key_env names, or from its SDK's usual one"
)
_REDIRECTS = "the endpoint answered with a redirect, which is not followed; give its final URL"


def _refusal(status: int, kind: str, message: str) -> web.Response:
    """In a shape that every SDK shows."""
    error = {"type": "error", "error": {"type": kind, "message": f"dfah: {message}"}}
    return web.Response(status=status, text=json.dumps(error), content_type="application/json")


def _unavailable(error: Exception) -> ProviderUnavailableError:
    return ProviderUnavailableError(f"the endpoint failed: {type(error).__name__}: {error}")


async def _body_of(request: web.BaseRequest) -> bytes | None:
    """None if it is too large."""
    if request.headers.get("Expect", "").lower() == "100-continue" and request.transport:
        request.transport.write(b"HTTP/1.1 100 Continue\r\n\r\n")
    body = bytearray()
    async for piece in request.content.iter_any():
        body += piece
        if len(body) > _LARGEST_BODY:
            return None
    return bytes(body)


async def _read_rest(answer: aiohttp.ClientResponse, feed: Callable[[bytes], None]) -> None:
    with suppress(TimeoutError, asyncio.CancelledError):
        async with asyncio.timeout(_REST_OF_REPLY_S):
            async for piece in answer.content.iter_any():
                feed(piece)
