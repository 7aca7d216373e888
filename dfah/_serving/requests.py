"""What the webhook and the API's client share. A URL may hold a secret, so none is ever quoted."""

import os
from contextlib import suppress

import aiohttp
from yarl import URL

from dfah_protocol.addresses import is_http_url
from dfah_protocol.errors import ConfigurationError


def http_url(text: str, what: str) -> URL:
    if is_http_url(text):
        with suppress(ValueError):
            return URL(text.strip())
    raise ConfigurationError(f"{what} must be a URL such as https://HOST or http://HOST:PORT")


def cause_of(error: Exception) -> str:
    if isinstance(error, TimeoutError):
        return "it timed out"
    if isinstance(error, aiohttp.ClientConnectorCertificateError):
        return "its certificate is not trusted; name its authority in SSL_CERT_FILE"
    if isinstance(error, aiohttp.ClientSSLError):
        return "TLS failed; it may serve plain http://"
    if isinstance(error, OSError) and error.errno:
        # A failed look-up has a negative number, and its own text.
        return os.strerror(error.errno) if error.errno > 0 else str(error.strerror)
    return type(error).__name__
