"""The agents' HTTP client on real sockets: kept connections, proxies and certificates."""

import asyncio
import json
import os
import shutil
import subprocess
import sys
from base64 import b64encode
from contextlib import asynccontextmanager, suppress

import aiohttp
import anyio
import pytest
import tiny_proxy

from dfah._operating.problems import ServerError
from dfah._operating.server import ServerOperator
from dfah_protocol.errors import ConfigurationError, ProviderUnavailableError
from dfah_worker.agents import http_client
from dfah_worker.agents.proxies import proxy_for
from dfah_worker.agents.ready.chat import ChatClient
from dfah_worker.provider_errors import provider_failure
from dfah_worker.provider_errors.bodies import EndpointError
from support.tls import self_signed

BODY = json.dumps({"choices": [{"message": {"content": "yes"}, "finish_reason": "stop"}]})
EVENTS = f"data: {BODY.replace('message', 'delta')}\n\ndata: [DONE]\n\n"
KEY = "a-key-for-the-model"


def answer(body=BODY, status=200, header="content-type: application/json"):
    return f"HTTP/1.1 {status} -\r\n{header}\r\ncontent-length: {len(body)}\r\n\r\n{body}".encode()


class Server:
    """Gives its answers in turn, and then good ones. With None it closes the connection."""

    def __init__(self, *answers):
        self.answers, self.heads, self.connections = list(answers), [], 0

    async def serve(self, reader, writer):
        while True:
            self.heads.append(head := (await reader.readuntil(b"\r\n\r\n")).decode())
            await reader.readexactly(int(head.lower().partition("content-length:")[2].split()[0]))
            if (given := self.answers.pop(0) if self.answers else answer()) is None:
                return
            writer.write(given)

    @asynccontextmanager
    async def listening(self, tls=None):
        async def accept(reader, writer):
            self.connections += 1
            with suppress(asyncio.IncompleteReadError, OSError):
                await self.serve(reader, writer)
            writer.close()

        server = await asyncio.start_server(accept, "127.0.0.1", 0, ssl=tls)
        try:
            yield server.sockets[0].getsockname()[1]
        finally:
            server.close()


class Tunnel(Server):
    """A proxy that leads every CONNECT to one loopback port."""

    def __init__(self, port, status=200):
        super().__init__()
        self.port, self.status = port, status

    async def serve(self, reader, writer):
        async def copy(source, target):
            while data := await source.read(65536):
                target.write(data)
            target.close()

        self.heads.append((await reader.readuntil(b"\r\n\r\n")).decode())
        writer.write(f"HTTP/1.1 {self.status} -\r\n\r\n".encode())
        if self.status == 200:
            far_reader, far_writer = await asyncio.open_connection("127.0.0.1", self.port)
            await asyncio.gather(copy(reader, far_writer), copy(far_reader, writer))


class Socks(tiny_proxy.Socks5ProxyHandler):
    """A SOCKS5 server that notes the host it is asked for, and leads to one loopback port."""

    def __init__(self, port):
        super().__init__("me", "w@rd")
        self.port, self.asked = port, []

    def create_proxy(self, stream):
        async def lead_to_loopback():
            self.asked.append(await negotiate())
            return "127.0.0.1", self.port

        proxy = super().create_proxy(stream)
        negotiate, proxy.negotiate = proxy.negotiate, lead_to_loopback
        return proxy

    @asynccontextmanager
    async def listening(self):
        async with await anyio.create_tcp_listener(local_host="127.0.0.1") as listener:
            serving = asyncio.create_task(listener.serve(self.handle))
            try:
                yield listener.extra(anyio.abc.SocketAttribute.local_port)
            finally:
                serving.cancel()
                await asyncio.wait([serving])


@asynccontextmanager
async def asking(url):
    client = ChatClient(f"{url}/v1", KEY)
    client.hold()

    async def ask(**fields):
        return (await client.complete({"model": "small", **fields})).text

    try:
        yield ask
    finally:
        await client.release()


@pytest.fixture(autouse=True)
def plain_environment(monkeypatch):
    for name in list(os.environ):
        if name.lower().endswith(("_proxy", "_ca_bundle")) or name.startswith("SSL_CERT"):
            monkeypatch.delenv(name)
    # A busy machine must not look like an idle connection.
    monkeypatch.setattr(http_client, "_PLAIN_IDLE_S", 60)
    monkeypatch.setattr(http_client, "_TLS_IDLE_S", 60)


@pytest.fixture(scope="module")
def tls(tmp_path_factory):
    return self_signed(tmp_path_factory.mktemp("tls"))


async def test_requests_share_a_connection_and_one_that_is_dropped_is_not_sent_again():
    server = Server(answer(), answer(), None)
    async with server.listening() as port, asking(f"http://127.0.0.1:{port}") as ask:
        assert [await ask(), await ask()] == ["yes", "yes"]
        with pytest.raises(aiohttp.ClientError) as dropped:
            await ask()
        assert (len(server.heads), server.connections) == (3, 1)
        assert await ask() == "yes"
    assert provider_failure(dropped.value).kind == "provider_unavailable"


@pytest.mark.parametrize(
    ("first", "stream"),
    [
        (answer(header="server: llama.cpp"), False),
        (answer(" " * 500_000 + BODY, header="server: llama.cpp"), False),
        (answer(EVENTS, header="content-type: text/event-stream"), True),
        (answer(status=500), False),
    ],
    ids=["llama.cpp", "in pieces", "stream", "error"],
)
async def test_a_plain_connection_that_may_be_dropped_is_not_used_again(first, stream):
    server = Server(first)
    async with server.listening() as port, asking(f"http://127.0.0.1:{port}") as ask:
        with suppress(EndpointError):
            assert await ask(stream=stream) == "yes"
        assert await ask() == "yes"
    assert server.connections == 2


async def test_a_plain_server_that_dropped_a_request_gets_a_new_connection_for_each_one():
    dropping, sound = Server(answer(), None), Server()
    async with dropping.listening() as port, asking(f"http://127.0.0.1:{port}") as ask:
        await ask()
        with pytest.raises(aiohttp.ServerDisconnectedError):
            await ask()
        assert [await ask(), await ask(), await ask()] == ["yes"] * 3
    async with sound.listening() as port, asking(f"http://127.0.0.1:{port}") as ask:
        assert [await ask(), await ask()] == ["yes"] * 2
    assert (dropping.connections, sound.connections) == (4, 1)


async def test_a_long_header_does_not_cost_the_answer():
    server = Server(answer(header=f"set-cookie: login={'x' * 12_000}"))
    async with server.listening() as port, asking(f"http://127.0.0.1:{port}") as ask:
        assert await ask() == "yes"


def test_certificates_are_loaded_again_only_when_their_file_changes(tls, tmp_path, monkeypatch):
    monkeypatch.setenv("CURL_CA_BUNDLE", str(bundle := shutil.copy(tls[1], tmp_path)))
    first = http_client._certificates()
    assert http_client._certificates() is first
    os.utime(bundle, (0, 0))
    assert http_client._certificates() is not first
    os.remove(bundle)
    with pytest.raises(ConfigurationError, match="CURL_CA_BUNDLE"):
        http_client._certificates()


async def test_a_stream_ends_at_done_though_the_server_holds_it_open():
    server = Server(f"HTTP/1.1 200 -\r\n\r\n{EVENTS}".encode())
    async with server.listening() as port, asking(f"http://127.0.0.1:{port}") as ask:
        assert await ask(stream=True) == "yes"


@pytest.mark.parametrize("variable", ["SSL_CERT_FILE", "REQUESTS_CA_BUNDLE"])
async def test_a_private_certificate_is_trusted_only_once_it_is_named(tls, variable, monkeypatch):
    server = Server(answer(EVENTS, header="content-type: text/event-stream"))
    async with server.listening(tls[0]) as port:
        async with asking(f"https://127.0.0.1:{port}") as ask:
            with pytest.raises(aiohttp.ClientConnectorCertificateError):
                await ask()
        monkeypatch.setenv(variable, tls[1])
        async with asking(f"https://127.0.0.1:{port}") as ask:
            assert [await ask(stream=True), await ask()] == ["yes", "yes"]
    assert (len(server.heads), server.connections) == (2, 1)


async def test_a_proxy_gets_its_login_and_never_the_key(tls, monkeypatch):
    monkeypatch.setenv("SSL_CERT_FILE", tls[1])
    monkeypatch.setenv("OPENAI_CUSTOM_HEADERS", "X-Team: risk\nX-Gateway-Key: hidden")
    async with (
        (server := Server()).listening(tls[0]) as port,
        (proxy := Tunnel(port)).listening() as proxy_port,
    ):
        monkeypatch.setenv("HTTPS_PROXY", f"http://me:word@127.0.0.1:{proxy_port}")
        async with asking("https://model.test") as ask:
            assert [await ask(), await ask()] == ["yes", "yes"]
    [connect], login = proxy.heads, b64encode(b"me:word").decode()
    assert connect.startswith("CONNECT model.test:443") and login in connect
    assert KEY not in connect and "hidden" not in connect
    assert KEY in server.heads[0] and "x-team: risk" in server.heads[0]
    assert login not in server.heads[0]


async def test_a_proxy_s_refusal_does_not_show_its_login(monkeypatch):
    async with Tunnel(None, status=407).listening() as port:
        monkeypatch.setenv("HTTPS_PROXY", f"http://me:word@127.0.0.1:{port}")
        async with asking("https://model.test") as ask:
            with pytest.raises(ProviderUnavailableError, match="407") as refused:
                await ask()
    assert "word" not in str(refused.value)


async def test_plain_requests_go_through_the_proxy(monkeypatch):
    async with (proxy := Server()).listening() as port:
        monkeypatch.setenv("http_proxy", f"127.0.0.1:{port}")
        async with asking("http://model.test") as ask:
            assert await ask() == "yes"
    assert proxy.heads[0].startswith("POST http://model.test/v1/chat/completions ")


@pytest.mark.parametrize(
    ("entry", "direct", "proxied"),
    [
        ("model.test", "a.model.test:8000", "mymodel.test"),
        ("*.Model.test", "a.model.test", "amodel.test"),
        ("*.model.test:8000", "a.model.test:8000", "a.model.test:9000"),
        ("10.0.0.0/8", "10.1.2.3:8000", "11.1.2.3:8000"),
        ("fd00::/8", "[fd00::1]:8000", "10.1.2.3"),
        ("fd00::1", "[fd00::1]:8000", "[fd00::2]:8000"),
        ("http://model.test,https://other.test", "model.test", "other.test"),
        ("[,:x,10.0.0.0/99", "localhost:8000", "10.0.0.1"),
        ("", "[::1]:8000", "model.test"),
    ],
)
def test_no_proxy_is_read_as_the_openai_sdk_reads_it(entry, direct, proxied, monkeypatch):
    monkeypatch.setenv("HTTP_PROXY", "http://proxy.test")
    monkeypatch.setenv("NO_PROXY", f"first.test, {entry}")
    assert proxy_for(f"http://{direct}") is None
    assert proxy_for(f"http://{proxied}") == "http://proxy.test"
    monkeypatch.setenv("NO_PROXY", f"{entry},*")
    assert proxy_for(f"http://{proxied}") is None


async def test_a_proxy_never_gets_the_console_s_token(tls, monkeypatch):
    monkeypatch.setenv("SSL_CERT_FILE", tls[1])
    async with (
        (console := Server(answer("", status=503))).listening(tls[0]) as port,
        (proxy := Tunnel(port)).listening() as proxy_port,
    ):
        monkeypatch.setenv("HTTPS_PROXY", f"http://127.0.0.1:{proxy_port}")
        with pytest.raises(ServerError, match="answered 503"):
            await ServerOperator("https://model.test", KEY).cancel("https://model.test/runs/a")
    [connect] = proxy.heads
    assert connect.startswith("CONNECT model.test:443") and KEY not in connect
    assert f"Bearer {KEY}" in console.heads[0]


@pytest.mark.parametrize(
    ("variable", "scheme", "url"),
    [
        ("ALL_PROXY", "socks5", "https://model.test"),
        ("HTTPS_PROXY", "socks5h", "https://model.test"),
        ("all_proxy", "SOCKS5", "http://model.test"),
    ],
)
async def test_a_socks_proxy_carries_each_request_once(tls, variable, scheme, url, monkeypatch):
    monkeypatch.setenv("SSL_CERT_FILE", tls[1])
    server, is_secure = Server(answer(), answer(), None), url.startswith("https")
    async with (
        server.listening(tls[0] if is_secure else None) as port,
        (proxy := Socks(port)).listening() as proxy_port,
    ):
        monkeypatch.setenv(variable, f"{scheme}://me:w%40rd@127.0.0.1:{proxy_port}")
        async with asking(url) as ask:
            assert [await ask(), await ask()] == ["yes", "yes"]
            with pytest.raises(aiohttp.ClientError) as dropped:
                await ask()
            assert (len(server.heads), server.connections) == (3, 1)
            assert await ask() == "yes"
        async with asking(f"{'https' if is_secure else 'http'}://127.0.0.1:{port}") as ask:
            assert await ask() == "yes"
    assert proxy.asked == [("model.test", 443 if is_secure else 80)] * 2
    assert provider_failure(dropped.value).kind == "provider_unavailable"
    monkeypatch.setenv("NO_PROXY", "model.test")
    async with http_client.open_session(url) as direct:
        assert type(direct.connector) is aiohttp.TCPConnector


async def test_what_fails_before_a_socks_tunnel_stands_is_a_failure_to_connect(
    tls, dead_port, monkeypatch
):
    async def failure(proxy, kind=aiohttp.ClientConnectorError):
        monkeypatch.setenv("ALL_PROXY", f"socks5://{proxy}")
        async with asking("https://model.test") as ask:
            with pytest.raises(kind) as failed:
                await ask()
        assert provider_failure(failed.value).kind == "provider_unavailable"
        return str(failed.value)

    async with (
        (server := Server()).listening(tls[0]) as port,
        Socks(port).listening() as working,
        Socks(dead_port).listening() as leading_nowhere,
        Server().listening() as silent,
    ):
        refused = await failure(f"me:wrong-word@127.0.0.1:{working}")
        assert "authentication failure" in refused and "wrong-word" not in refused
        assert "SOCKS proxy" in await failure(f"me:w%40rd@127.0.0.1:{leading_nowhere}")
        assert f"proxy 127.0.0.1:{dead_port}" in await failure(f"127.0.0.1:{dead_port}")
        await failure(f"me:w%40rd@127.0.0.1:{working}", aiohttp.ClientConnectorCertificateError)
        monkeypatch.setattr(http_client, "_CONNECT_S", 0.05)
        await failure(f"127.0.0.1:{silent}", aiohttp.ConnectionTimeoutError)
    assert not server.heads


@pytest.mark.parametrize(
    "proxy",
    [
        f"{scheme}://me:word@127.0.0.1:{port}"
        for scheme, port in (("socks4", 1), ("socks5", "x"), ("ftp", 1), ("http", "x"))
    ],
)
async def test_a_proxy_url_that_cannot_be_used_is_refused_before_any_request(proxy, monkeypatch):
    monkeypatch.setenv("ALL_PROXY", proxy)
    with pytest.raises(ConfigurationError, match="socks5://HOST:PORT") as refused:
        ChatClient("https://model.test/v1", KEY).hold()
    assert "word" not in str(refused.value)


def test_our_own_process_may_open_a_connection_for_every_slot():
    program = (
        "from resource import *; from dfah._tuning import tune_process;"
        "setrlimit(RLIMIT_NOFILE, (64, 200)); tune_process(); print(*getrlimit(RLIMIT_NOFILE))"
    )
    assert subprocess.check_output([sys.executable, "-c", program]).split() == [b"200", b"200"]
