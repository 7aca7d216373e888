"""Connections that send no request do not keep a service from answering."""

import http.client
import socket
from contextlib import ExitStack, closing, suppress

from starlette.applications import Starlette
from starlette.responses import Response
from starlette.routing import Route

from dfah._serving import idle, server
from support.processes import eventually


def is_closed(connection):
    with suppress(BlockingIOError):
        try:
            return connection.recv(1, socket.MSG_DONTWAIT) == b""
        except ConnectionResetError:
            return True
    return False


def test_idle_connections_are_closed_when_too_many_or_too_old(monkeypatch):
    monkeypatch.setattr(server, "_MOST_CONNECTIONS", 20)
    monkeypatch.setattr(idle, "_MOST_IDLE", 10)
    monkeypatch.setattr(idle, "FIRST_REQUEST_S", 3600)
    app = Starlette(routes=[Route("/healthz", lambda _request: Response())])
    with ExitStack() as stack:
        listener = stack.enter_context(server.listen("127.0.0.1", 0, ""))
        stack.enter_context(server.Server(app).in_thread(listener))
        address = listener.getsockname()
        client = stack.enter_context(closing(http.client.HTTPConnection(*address)))

        def health():
            client.request("GET", "/healthz")
            with client.getresponse() as response:
                return response.status

        silent = [stack.enter_context(socket.create_connection(address)) for _ in range(30)]
        eventually(lambda: sum(map(is_closed, silent)) == 20)
        next(each for each in silent if not is_closed(each)).send(b"GET /half of a request")
        assert health() == 200

        monkeypatch.setattr(idle, "FIRST_REQUEST_S", 0)
        eventually(lambda: all(map(is_closed, silent)))
        assert health() == 200
