"""`/healthz`, `/readyz` and `/metrics`, which every service answers alike."""

import asyncio
from collections.abc import Awaitable, Callable, Iterator, Mapping
from contextlib import contextmanager

from prometheus_client import CollectorRegistry, Gauge, ProcessCollector, generate_latest
from prometheus_client.registry import Collector
from starlette.applications import Starlette
from starlette.requests import Request
from starlette.responses import PlainTextResponse, Response
from starlette.routing import Route

from dfah._serving.server import Server, listen
from dfah_protocol import __version__
from dfah_protocol.errors import StoreError
from dfah_protocol.forks import kept_from_forks
from dfah_protocol.log import log
from dfah_storage import keys
from dfah_storage.store import Store

Handler = Callable[[Request], Awaitable[Response]]

_STORE_S = 2.0
_BUSY_S = 4.0
_METRICS_TYPE = "text/plain; version=0.0.4"


class Monitor:
    """`obstacle` says why the service is not ready, apart from its store."""

    def __init__(
        self,
        component: str,
        store: Store,
        collector: Collector,
        obstacle: Callable[[], str | None] = lambda: None,
    ) -> None:
        self._store = store
        self._obstacle = obstacle
        self._registry = CollectorRegistry()
        self._registry.register(collector)
        ProcessCollector(registry=self._registry)
        self._ready = Gauge(
            "dfah_ready", "1 if /readyz passes", ["component", "version"], registry=self._registry
        ).labels(component, __version__)

    def routes(self, wrap: Callable[[Handler], Handler] = lambda handler: handler) -> list[Route]:
        return [
            Route("/healthz", _healthz),
            Route("/readyz", wrap(self._readyz)),
            Route("/metrics", wrap(self._metrics)),
        ]

    async def _why_unready(self) -> str | None:
        if obstacle := self._obstacle():
            return obstacle
        try:
            async with asyncio.timeout(_STORE_S):
                await self._store.get(keys.probe("ready"))
        except (StoreError, TimeoutError):
            return "the store does not answer"
        return None

    async def _readyz(self, _request: Request) -> Response:
        reason = await self._why_unready()
        return unavailable(reason) if reason else PlainTextResponse("ok\n")

    async def _metrics(self, _request: Request) -> Response:
        self._ready.set(await self._why_unready() is None)
        return Response(generate_latest(self._registry), media_type=_METRICS_TYPE)


async def _healthz(_request: Request) -> Response:
    return PlainTextResponse("ok\n")


def unavailable(reason: str) -> Response:
    return PlainTextResponse(f"{reason}\n", 503)


@contextmanager
def serving_aside(
    address: tuple[str, int], monitor: Monitor, more: Mapping[str, Handler] | None = None
) -> Iterator[None]:
    """Serve from a thread, so that `/healthz` answers while an agent or a seal holds the loop.

    A restart then would lose work. Other handlers read the service's state, so run on its loop.
    """
    loop = asyncio.get_running_loop()

    def on_service_loop(handler: Handler) -> Handler:
        async def call(request: Request) -> Response:
            return await handler(request)

        async def answer(request: Request) -> Response:
            pending = asyncio.run_coroutine_threadsafe(call(request), loop)
            try:
                return await asyncio.wait_for(asyncio.wrap_future(pending), _BUSY_S)
            except TimeoutError:
                return unavailable("the event loop is busy")

        return answer

    routes = [Route(path, on_service_loop(handler)) for path, handler in (more or {}).items()]
    server = Server(Starlette(routes=routes + monitor.routes(on_service_loop)))
    listener = listen(*address, "--listen")
    with listener, kept_from_forks(listener.fileno()), server.in_thread(listener):
        host, port = listener.getsockname()[:2]
        log.info("listening", host=host, port=port)
        yield
