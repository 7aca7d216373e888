"""The HTTP server of a service."""

import asyncio
import logging
import socket
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

import uvicorn
from starlette.applications import Starlette

from dfah._serving.idle import KEEP_ALIVE_S, IdleConnections
from dfah_protocol.errors import ConfigurationError
from dfah_protocol.log import log

_DRAIN_S = 20
_MOST_CONNECTIONS = 1024
_THREAD_END_S = 1.0
_QUIET_S = 60.0


class _AcceptFailures(logging.Filter):
    """Out of descriptors, asyncio prints thousands of tracebacks a second. One line will do."""

    _quiet_until = 0.0

    def filter(self, record: logging.LogRecord) -> bool:
        if not str(record.msg).startswith("socket.accept() out of system resource"):
            return True
        if (now := time.monotonic()) >= self._quiet_until:
            self._quiet_until = now + _QUIET_S
            log.warning("connections_delayed", hint="raise the limit on open files (ulimit -n)")
        return False


_ACCEPT_FAILURES = _AcceptFailures()


class Server(uvicorn.Server):
    def __init__(self, app: Starlette) -> None:
        # Its lines are not JSON, and the services log their own failures.
        logging.getLogger("uvicorn.error").disabled = True
        logging.getLogger("asyncio").addFilter(_ACCEPT_FAILURES)
        super().__init__(
            uvicorn.Config(
                app,
                log_config=None,
                access_log=False,
                lifespan="off",
                ws="none",
                proxy_headers=False,
                server_header=False,
                limit_concurrency=_MOST_CONNECTIONS,
                timeout_keep_alive=KEEP_ALIVE_S,
                timeout_graceful_shutdown=_DRAIN_S,
            )
        )
        self._idle = IdleConnections()

    async def on_tick(self, counter: int) -> bool:
        self._idle.sweep(self.server_state.connections, time.monotonic())
        return await super().on_tick(counter)

    @contextmanager
    def capture_signals(self) -> Iterator[None]:
        """The command handles signals itself."""
        yield

    async def serve_until(self, stop: asyncio.Event, listener: socket.socket) -> None:
        """Once `stop` is set, requests under way may finish."""
        stopping = asyncio.ensure_future(stop.wait())
        stopping.add_done_callback(lambda _done: setattr(self, "should_exit", True))
        try:
            await self.serve([listener])
        finally:
            stopping.cancel()

    @contextmanager
    def in_thread(self, listener: socket.socket) -> Iterator[None]:
        thread = threading.Thread(
            target=lambda: asyncio.run(self.serve([listener])), name="dfah-http", daemon=True
        )
        thread.start()
        try:
            yield
        finally:
            self.should_exit = self.force_exit = True
            thread.join(_THREAD_END_S)


def listen(host: str, port: int, flags: str) -> socket.socket:
    """`flags` are the options that chose the address. The host `::` takes IPv4 as well."""
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    is_dual = host == "::" and socket.has_dualstack_ipv6()
    try:
        listener = socket.create_server((host, port), family=family, dualstack_ipv6=is_dual)
    except OSError as error:
        cause = str(error.strerror).partition(" (while")[0]
        raise ConfigurationError(
            f"cannot listen on {host}:{port}: {cause}; change {flags}"
        ) from None
    # Connections inherit it. Without it, each answer waits 40 ms for a delayed acknowledgement.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener
