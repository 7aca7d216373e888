"""Connections that send no request do not keep a service from answering."""

import http.client
import json
import socket
import subprocess
from contextlib import ExitStack, closing, suppress

from starlette.applications import Starlette
from starlette.responses import Response
from starlette.routing import Route

from dfah._serving import idle, server
from support.ports import free_port
from support.probes import get
from support.processes import DFAH, environment, eventually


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


def test_a_receiver_that_is_out_of_descriptors_says_so_in_one_line(tmp_path):
    port, log = free_port(), tmp_path / "log"
    command = ["sh", "-c", 'ulimit -n 64; exec "$@"', "sh", *DFAH, "shadow", "serve"]
    command += ["--store", tmp_path / "store", "--agent", "dfah.demo:toy_agent", f"--port={port}"]
    with (
        open(log, "w") as stderr,
        subprocess.Popen(command, env=environment(), stderr=stderr) as receiver,
    ):
        try:
            eventually(lambda: get(port, "/healthz").status == 200)
            with ExitStack() as silent:
                for _ in range(80):
                    silent.enter_context(socket.create_connection(("127.0.0.1", port)))
                eventually(lambda: "connections_delayed" in log.read_text())
            eventually(lambda: get(port, "/healthz").status == 200)
        finally:
            receiver.kill()

    events = [json.loads(line)["event"] for line in log.read_text().splitlines()]
    assert events.count("connections_delayed") == 1
