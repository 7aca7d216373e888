"""Runs a stream's receiver and scheduler until it is told to stop."""

import asyncio
import ipaddress
import logging
import secrets
import socket
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import uvicorn
from prometheus_client import CollectorRegistry, ProcessCollector, generate_latest
from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import PlainTextResponse, Response
from starlette.routing import Route

from dfah._shadow.metrics import ShadowCollector
from dfah_coordinator.shadow.intake import Intake
from dfah_coordinator.shadow.receiver import Receiver
from dfah_coordinator.shadow.scheduler import Scheduler, StreamSettings
from dfah_coordinator.shadow.scrubbing import Hook
from dfah_coordinator.shadow.watch import Watch
from dfah_coordinator.shadow.windows import MARKER, open_stream
from dfah_protocol.errors import ConfigurationError, StoreError
from dfah_protocol.log import log
from dfah_protocol.waiting import task_group
from dfah_storage.store import Store, probe

_READY_S = 2.0
_DRAIN_S = 20
_MOST_CONNECTIONS = 1024
_METRICS_TYPE = "text/plain; version=0.0.4"


@dataclass(frozen=True)
class Endpoint:
    host: str
    port: int
    token: str | None
    sample_rate: float
    hook: Hook | None


class _Server(uvicorn.Server):
    @contextmanager
    def capture_signals(self) -> Iterator[None]:
        """The command handles signals itself."""
        yield


def _listen(endpoint: Endpoint) -> socket.socket:
    family = socket.AF_INET6 if ":" in endpoint.host else socket.AF_INET
    try:
        listener = socket.create_server((endpoint.host, endpoint.port), family=family)
    except OSError as error:
        cause = str(error.strerror).partition(" (while")[0]
        raise ConfigurationError(
            f"cannot listen on {endpoint.host}:{endpoint.port}: {cause}; change --host or --port"
        ) from None
    # Connections inherit it. Without it, each answer waits 40 ms for a delayed acknowledgement.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    if endpoint.token is None and not ipaddress.ip_address(listener.getsockname()[0]).is_loopback:
        log.warning("no_token", hint="whoever reaches this port can spend; give --token-file")
    return listener


def build_app(stream: Store, receiver: Receiver, collector: ShadowCollector) -> Starlette:
    registry = CollectorRegistry()
    registry.register(collector)
    ProcessCollector(registry=registry)

    async def healthz(_request: Request) -> Response:
        return PlainTextResponse("ok\n")

    async def readyz(_request: Request) -> Response:
        try:
            async with asyncio.timeout(_READY_S):
                await stream.get(MARKER)
        except (StoreError, TimeoutError):
            return PlainTextResponse("the store does not answer\n", 503)
        return PlainTextResponse("ok\n")

    async def metrics(_request: Request) -> Response:
        return Response(generate_latest(registry), media_type=_METRICS_TYPE)

    routes = [Route(f"/{each.__name__}", each) for each in (healthz, readyz, metrics)]
    return Starlette(
        routes=[Route("/v1/traces", receiver.export, methods=["POST"]), *routes],
        exception_handlers={HTTPException: receiver.refuse, Exception: receiver.refuse},
    )


async def serve(
    store: Store, settings: StreamSettings, endpoint: Endpoint, stop: asyncio.Event
) -> None:
    name = settings.name
    with _listen(endpoint) as listener:
        await probe(store, secrets.token_hex(8))
        stream = await open_stream(store, name)
        intake = Intake(stream, endpoint.sample_rate, endpoint.hook)
        receiver = Receiver(intake, endpoint.token)
        watch = Watch(store, Scheduler(store, settings), settings.window_s)
        app = build_app(stream, receiver, ShadowCollector(name, intake, receiver, watch))
        server = _server_for(app)

        async def stop_when_told() -> None:
            await stop.wait()
            server.should_exit = True

        async with task_group() as tasks:
            for job in (intake.run, watch.run, stop_when_told):
                tasks.start_soon(job)
            host, port = listener.getsockname()[:2]
            log.info("shadow_ready", host=host, port=port, stream=name, store=store.url)
            await server.serve([listener])
            tasks.cancel_scope.cancel()
    log.info("shadow_stopped", spans_stored=intake.spans["stored"])


def _server_for(app: Starlette) -> _Server:
    # Its lines are not JSON, and the receiver logs its own failures.
    logging.getLogger("uvicorn.error").disabled = True
    return _Server(
        uvicorn.Config(
            app,
            log_config=None,
            access_log=False,
            lifespan="off",
            ws="none",
            proxy_headers=False,
            server_header=False,
            limit_concurrency=_MOST_CONNECTIONS,
            timeout_keep_alive=120,
            timeout_graceful_shutdown=_DRAIN_S,
        )
    )
