"""A console on a loopback port, and plain requests to it."""

import json
from contextlib import closing, contextmanager
from http.client import HTTPConnection
from typing import Any, NamedTuple

from dfah._console.app import build_app
from dfah._console.settings import ConsoleSettings
from dfah._serving.server import Server, listen
from dfah_storage.locations import open_store
from support.golden import port_of

TOKEN, READ_TOKEN = "may-change-0123456789", "only-reads-0123456789"


class Answer(NamedTuple):
    status: int
    headers: Any
    text: str

    @property
    def json(self):
        return json.loads(self.text)

    @property
    def refusal(self):
        return self.status, self.json["error"]


class Served(NamedTuple):
    port: int

    @property
    def url(self):
        return f"http://127.0.0.1:{self.port}"

    def get(self, path, **headers):
        return self.ask("GET", path, None, **headers)

    def post(self, path, body=b"", **headers):
        return self.ask("POST", path, body, **headers)

    def ask(self, method, path, body, token=None, **headers):
        headers = {name.replace("_", "-"): value for name, value in headers.items()}
        if token is not None:
            headers["Authorization"] = f"Bearer {token}"
        with closing(HTTPConnection("127.0.0.1", self.port, timeout=60)) as connection:
            connection.request(method, path, body, headers)
            response = connection.getresponse()
            return Answer(response.status, response.headers, response.read().decode())


@contextmanager
def console_in_thread(store, **settings):
    server = Server(build_app(open_store(store), ConsoleSettings(**settings)))
    with listen("127.0.0.1", 0, "") as listener, server.in_thread(listener):
        yield Served(listener.getsockname()[1])


def console_process(fleet, *arguments, port=0, env=None):
    process = fleet.start("console", "--listen", f"127.0.0.1:{port}", *arguments, env=env)
    return process, Served(port_of(process))
