"""The HTTP client of agents. aiohttp is slow to import, so import this only to run one."""

import asyncio
import os
import ssl
from collections import Counter
from ipaddress import ip_address
from typing import Any
from urllib.parse import urlsplit
from urllib.request import getproxies, proxy_bypass

import aiohttp

from dfah_protocol.errors import ConfigurationError

_CERTIFICATE_FILES = ("SSL_CERT_FILE", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE")
_CONNECT_S = 30.0


def open_session(url: str, **options: Any) -> aiohttp.ClientSession:
    """A session for one server, with the proxy and the certificates that the environment names.

    It keeps no cookies, and leaves timeouts to the episode. aiohttp never sends a POST twice, but
    follows redirects unless a request says `allow_redirects=False`.
    """
    is_plain = urlsplit(url).scheme == "http"
    return aiohttp.ClientSession(
        # llama.cpp drops connections that it promised to keep, and with no retry that would cost
        # an episode. Without TLS, a new one is cheap.
        connector=aiohttp.TCPConnector(
            limit=0, force_close=is_plain, ssl=True if is_plain else _certificates()
        ),
        # `trust_env` would look the proxy up in a thread for each request, and read ~/.netrc.
        proxy=_proxy_for(url),
        cookie_jar=aiohttp.DummyCookieJar(),
        timeout=aiohttp.ClientTimeout(total=None, sock_connect=_CONNECT_S),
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


def _certificates() -> ssl.SSLContext:
    context = ssl.create_default_context()
    for name in _CERTIFICATE_FILES:
        if path := os.environ.get(name):
            try:
                context.load_verify_locations(path)
            except OSError as error:
                raise ConfigurationError(f"{name} names no file of certificates: {error}") from None
    return context


def _proxy_for(url: str) -> str | None:
    parts, proxies = urlsplit(url), getproxies()
    if _is_loopback(parts.hostname or "") or proxy_bypass(parts.netloc):
        return None
    proxy = proxies.get(parts.scheme) or proxies.get("all")
    return proxy if proxy is None or "://" in proxy else f"http://{proxy}"


def _is_loopback(host: str) -> bool:
    try:
        return ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"
