"""The HTTP client of agents. aiohttp is slow to import, so import this only to run one."""

import os
import ssl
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
