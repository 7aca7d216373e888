"""Chooses the proxy for a URL, as the environment says."""

from contextlib import suppress
from ipaddress import ip_address, ip_network
from urllib.parse import SplitResult, urlsplit
from urllib.request import getproxies, proxy_bypass

_LOOPBACK = ("localhost", "127.0.0.0/8", "::1")


def proxy_for(url: str) -> str | None:
    parts, proxies = urlsplit(url), getproxies()
    # Python's own check knows the system's exceptions, but only plain names in NO_PROXY.
    entries = (*_LOOPBACK, *proxies.get("no", "").lower().split(","))
    if any(_exempts(entry.strip(), parts) for entry in entries) or proxy_bypass(parts.netloc):
        return None
    proxy = proxies.get(parts.scheme) or proxies.get("all")
    return proxy if proxy is None or "://" in proxy else f"http://{proxy}"


def _exempts(entry: str, url: SplitResult) -> bool:
    """Whether an entry of NO_PROXY covers the URL. One that cannot be read covers nothing."""
    host = url.hostname or ""
    scheme, _, place = entry.rpartition("://")
    if scheme not in ("", "all", url.scheme):
        return False
    with suppress(ValueError):
        return ip_address(host) in ip_network(place, strict=False)
    try:
        named = urlsplit(f"//{place}")
        if named.port not in (None, url.port):
            return False
    except ValueError:
        return False
    name = named.hostname or ""
    return name in ("*", host) or (name.startswith("*.") and host.endswith(name[1:]))
