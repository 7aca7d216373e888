"""The HTTP client of agents. aiohttp is slow to import, so import this only to run one."""

import asyncio
import os
import ssl
from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from functools import lru_cache, partial
from typing import Any
from urllib.parse import urlsplit

import aiohttp
import certifi
from aiohttp.connector import Connection
from yarl import URL

from dfah_protocol.errors import ConfigurationError
from dfah_worker.agents.proxies import proxy_for

_CERTIFICATE_FILES = ("SSL_CERT_FILE", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE")
_CONNECT_S = 30.0
# A request is lost if it meets the server closing an idle connection, so we close first. gunicorn
# waits 2 s, and uvicorn and Node 5 s.
_PLAIN_IDLE_S = 1.0
_TLS_IDLE_S = 4.0
# aiohttp's own limit of 8 kB is less than the cookies of some login gateways.
_LONGEST_HEADER = 64 << 10


class _PlainResponse(aiohttp.ClientResponse):
    """Gives up a connection that its server may be about to drop without having said so.

    The next request would be lost on it, and with no retry that would cost an episode. llama.cpp
    drops one after a stream, and uvicorn after an error. Without TLS, a new one is cheap.
    """

    # Each session has a subclass, to note this of its own server.
    has_dropped_request = False

    async def start(self, connection: Connection) -> aiohttp.ClientResponse:
        protocol = connection.protocol
        try:
            await super().start(connection)
        except (aiohttp.ServerDisconnectedError, aiohttp.ClientOSError, ConnectionResetError):
            type(self).has_dropped_request = True
            raise
        if protocol is not None and (
            self.has_dropped_request
            or self.status >= 400
            or self.headers.get("Server") == "llama.cpp"
            or self.headers.get("Content-Type", "").startswith("text/event-stream")
        ):
            if self.connection is None:  # The whole reply has come, so it is back in the pool.
                protocol.close()
            else:
                protocol.force_close()
        return self


def open_session(url: str, silence_s: float | None = None, **options: Any) -> aiohttp.ClientSession:
    """A session for one server, with the proxy and the certificates that the environment names.

    It keeps no cookies, and leaves timeouts to the episode. aiohttp never sends a POST twice, but
    follows redirects unless a request says `allow_redirects=False`. Give secret headers to each
    request: a session's own are also sent to the proxy, outside TLS.
    """
    is_plain = urlsplit(url).scheme == "http"
    proxy = proxy_for(url)
    connector: Callable[..., aiohttp.TCPConnector] = aiohttp.TCPConnector
    if proxy and proxy.lower().startswith("socks"):
        from dfah_worker.agents.socks import SocksConnector

        connector, proxy = partial(SocksConnector, proxy), None
    elif proxy:
        _require_http(proxy)
    return aiohttp.ClientSession(
        connector=connector(
            limit=0,
            keepalive_timeout=_PLAIN_IDLE_S if is_plain else _TLS_IDLE_S,
            ssl=True if is_plain else _certificates(),
        ),
        response_class=type("Plain", (_PlainResponse,), {}) if is_plain else aiohttp.ClientResponse,
        max_field_size=_LONGEST_HEADER,
        # `trust_env` would look the proxy up in a thread for each request, and read ~/.netrc.
        proxy=proxy,
        cookie_jar=aiohttp.DummyCookieJar(),
        timeout=aiohttp.ClientTimeout(total=None, sock_connect=_CONNECT_S, sock_read=silence_s),
        **options,
    )


class SharedSession:
    """An agent's session in each event loop, kept open while a run there holds it."""

    def __init__(self, url: str, **options: Any) -> None:
        self._url = url
        self._options = options
        self._holders: Counter[asyncio.AbstractEventLoop] = Counter()
        self._sessions: dict[asyncio.AbstractEventLoop, aiohttp.ClientSession] = {}

    def get(self) -> aiohttp.ClientSession:
        if (loop := asyncio.get_running_loop()) not in self._sessions:
            self._sessions[loop] = open_session(self._url, **self._options)
        return self._sessions[loop]

    def hold(self) -> None:
        self.get()  # Wrong settings are found before any episode is claimed.
        self._holders[asyncio.get_running_loop()] += 1

    async def release(self) -> None:
        self._holders -= Counter([loop := asyncio.get_running_loop()])
        if loop not in self._holders and (session := self._sessions.pop(loop, None)):
            await session.close()


def _require_http(proxy: str) -> None:
    """Otherwise each episode would fail by itself, as if the agent were at fault."""
    with suppress(ValueError):
        if (url := URL(proxy)).scheme in ("http", "https") and url.host:
            return
    # The URL may hold a login, so it is not quoted.
    raise ConfigurationError(
        "a proxy in ALL_PROXY, HTTPS_PROXY or HTTP_PROXY must be http://HOST:PORT, "
        "https://HOST:PORT or socks5://HOST:PORT; write signs in its login as %XX"
    )


def _certificates() -> ssl.SSLContext:
    """Loading them holds up the event loop for 0.1 s, and a judge opens many sessions."""
    named = []
    for name in _CERTIFICATE_FILES:
        if path := os.environ.get(name):
            try:
                named.append((name, path, os.stat(path).st_mtime_ns))
            except OSError as error:
                raise _no_certificates(name, error) from None
    return _load_certificates(tuple(named), os.environ.get("SSL_CERT_DIR"))


@lru_cache(maxsize=1)
def _load_certificates(
    named: tuple[tuple[str, str, int], ...], folder: str | None
) -> ssl.SSLContext:
    context = ssl.create_default_context()
    # A bare image has no certificates of its own, and nor has python.org's build for macOS.
    if not context.cert_store_stats()["x509"] and not folder:
        context.load_verify_locations(certifi.where())
    for name, path, _changed_at in named:
        try:
            context.load_verify_locations(path)
        except OSError as error:
            raise _no_certificates(name, error) from None
    return context


def _no_certificates(name: str, error: OSError) -> ConfigurationError:
    return ConfigurationError(f"{name} names no file of certificates: {error}")
