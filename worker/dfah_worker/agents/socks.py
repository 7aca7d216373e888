"""Connections through a SOCKS5 proxy."""

import ssl
from typing import Any

import aiohttp
from aiohttp.connector import Connection
from aiohttp_socks import ProxyConnectionError, ProxyConnector, ProxyError, ProxyTimeoutError
from yarl import URL

from dfah_protocol.errors import ConfigurationError

_USUAL_PORT = 1080


class SocksConnector(ProxyConnector):
    """Fails with aiohttp's own errors, by which callers know that nothing was sent."""

    def __init__(self, proxy: str, **options: Any) -> None:
        try:
            url = URL(proxy)
        except ValueError:
            url = URL()
        if url.scheme not in ("socks5", "socks5h") or not url.host:
            # The URL may hold a login, so it is not quoted.
            raise ConfigurationError(
                "a SOCKS proxy in ALL_PROXY, HTTPS_PROXY or HTTP_PROXY must be socks5://HOST:PORT "
                "or socks5h://HOST:PORT"
            )
        super().__init__(
            host=url.host,
            port=url.port or _USUAL_PORT,
            username=url.user,
            password=url.password,
            rdns=True,  # For both schemes, as in the OpenAI SDK.
            **options,
        )

    async def connect(self, req: aiohttp.ClientRequest, *args: Any, **kwargs: Any) -> Connection:
        key = req.connection_key
        try:
            return await super().connect(req, *args, **kwargs)
        except ProxyTimeoutError as error:
            raise aiohttp.ConnectionTimeoutError(f"SOCKS proxy: {error}") from None
        except (ProxyError, ProxyConnectionError) as error:
            cause = OSError(None, f"SOCKS proxy: {error}")
            raise aiohttp.ClientProxyConnectionError(key, cause) from None
        except ssl.CertificateError as error:
            raise aiohttp.ClientConnectorCertificateError(key, error) from error
        except ssl.SSLError as error:
            raise aiohttp.ClientConnectorSSLError(key, error) from error
        except OSError as error:
            raise aiohttp.ClientConnectorError(key, error) from error
