"""Checks of addresses, URLs and the names of headers."""

import re
from urllib.parse import urlsplit

HEADER_NAME = re.compile(r"[A-Za-z0-9!#$%&'*+.^_`|~-]+")
_ADDRESS = re.compile(r"(?:\[([\da-fA-F:.]+)\]|([\w-]+(?:\.[\w-]+)*)):(\d{1,5})", re.ASCII)


def parse_address(text: str) -> tuple[str, int]:
    parts = _ADDRESS.fullmatch(text)
    if parts is None or int(parts[3]) > 65535:
        raise ValueError(f"{text!r} is not HOST:PORT, such as 0.0.0.0:8080 or [::]:8080")
    return parts[1] or parts[2], int(parts[3])


def is_http_url(text: str) -> bool:
    try:
        url = urlsplit(text.strip())
        host, port = url.hostname, url.port
    except ValueError:  # Its text would quote the URL, which may hold a secret.
        return False
    return url.scheme in ("http", "https") and host is not None and " " not in host and port != 0
