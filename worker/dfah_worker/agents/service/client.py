"""Sends a request to a service, once."""

import json
from collections.abc import Mapping
from typing import Any
from urllib.parse import quote

from aiohttp.client import URL  # type: ignore[attr-defined]

from dfah_protocol.errors import AgentContractError
from dfah_protocol.redaction import mask
from dfah_worker.agents.http_client import SharedSession
from dfah_worker.agents.service.requests import ServiceRequest

_LARGEST_REPLY_BYTES = 32 * 2**20
_ERROR_CHARACTERS = 300


class ServiceError(Exception):
    """It has the shape of an SDK's error, by which a provider's trouble is recognised."""

    def __init__(self, status: int, headers: Mapping[str, str], text: str) -> None:
        remedy = "; a redirect is not followed, so give its target as url" * (300 <= status < 400)
        said = " ".join(mask(text[:10_000]).split())[:_ERROR_CHARACTERS]
        super().__init__(f"the service answered HTTP {status}{remedy}: {said}")
        self.status_code, self.headers = status, headers


class ServiceClient(SharedSession):
    async def post(self, request: ServiceRequest, tracing: Mapping[str, str]) -> Any:
        """The reply's JSON value, or its text if it is not JSON."""
        own = {name.lower(): text for name, text in request.headers.items()}
        headers = {"content-type": "application/json", **own, **tracing}
        async with self.get().post(
            _exactly(request.url), data=request.body, headers=headers, allow_redirects=False
        ) as reply:
            body = bytearray()
            async for chunk in reply.content.iter_any():
                body += chunk
                if len(body) > _LARGEST_REPLY_BYTES:
                    raise AgentContractError(f"the reply is over {_LARGEST_REPLY_BYTES >> 20} MiB")
        text = _decoded(bytes(body), reply.charset)
        if reply.status >= 300:
            raise ServiceError(reply.status, reply.headers, text)
        if reply.content_type in ("text/event-stream", "application/x-ndjson"):
            raise AgentContractError("the reply is a stream; ask for a whole one in `request`")
        try:
            return json.loads(text)
        except (ValueError, RecursionError):
            if reply.content_type.endswith("json"):
                raise AgentContractError("the reply is not JSON, as its type says") from None
            return text


def _exactly(url: str) -> URL:
    """Left to itself, aiohttp would undo some escapes, and a secret could no longer be masked."""
    return URL(quote(url, safe="%/:?#[]@!$&'()*+,;="), encoded=True)


def _decoded(body: bytes, charset: str | None) -> str:
    try:
        text = body.decode(charset or "utf-8", errors="replace")
    except LookupError:
        text = body.decode(errors="replace")
    return text.removeprefix("\ufeff")
