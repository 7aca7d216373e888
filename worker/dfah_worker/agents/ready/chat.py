"""One round trip to a Chat Completions endpoint."""

import asyncio
import json
import os
from contextlib import suppress
from time import perf_counter
from typing import Any

import aiohttp
from yarl import URL

from dfah_protocol import __version__
from dfah_protocol.errors import ProviderUnavailableError
from dfah_tracing.apis.events import EventStream
from dfah_tracing.apis.reply import UnreadableAnswerError
from dfah_worker.agents.http_client import SharedSession
from dfah_worker.agents.ready.reply import Reply
from dfah_worker.provider_errors.bodies import EndpointError

# An episode may have no timeout, and a judge has no episode.
_LONGEST_SILENCE_S = 600.0
# A connection can be used again only once its reply has ended.
_AFTER_DONE_S = 0.25
_OPENAI_HEADERS = {"openai-organization": "OPENAI_ORG_ID", "openai-project": "OPENAI_PROJECT_ID"}
# An episode's error kind is the name of its error. These are the OpenAI SDK's names, so that an
# agent built on it and a ready agent report the same refusal alike.
_ERROR_OF_STATUS: dict[int, type[EndpointError]] = {
    status: type(name, (EndpointError,), {})
    for status, name in (
        (400, "BadRequestError"),
        (401, "AuthenticationError"),
        (403, "PermissionDeniedError"),
        (404, "NotFoundError"),
        (409, "ConflictError"),
        (422, "UnprocessableEntityError"),
    )
}
_encode = json.JSONEncoder(separators=(",", ":"), allow_nan=False).encode


class ChatClient(SharedSession):
    def __init__(self, base_url: str, api_key: str | None) -> None:
        super().__init__(base_url, silence_s=_LONGEST_SILENCE_S)
        self._target = URL(f"{base_url.rstrip('/')}/chat/completions")
        self._headers = _headers(self._target.host or "", api_key)

    async def complete(self, payload: dict[str, Any]) -> Reply:
        """Send exactly this payload, once: a retry would be a paid call that no run knows of."""
        reply, started = Reply(is_stream=bool(payload.get("stream"))), perf_counter()
        sending = self.get().post(
            self._target, data=_encode(payload).encode(), headers=self._headers
        )
        try:
            async with sending as answer:
                if answer.status >= 300:
                    kind = _ERROR_OF_STATUS.get(answer.status, EndpointError)
                    raise kind(answer.status, dict(answer.headers), await answer.read())
                if reply.is_stream:
                    await _read_stream(answer.content, reply, started)
                else:
                    _read_whole(await answer.read(), reply)
        except aiohttp.ClientResponseError as error:
            # What a proxy refused, or what was not HTTP. The error's text could hold a login.
            raise ProviderUnavailableError(
                f"no answer came from the endpoint ({type(error).__name__} {error.status})"
            ) from None
        return reply


def _headers(host: str, api_key: str | None) -> dict[str, str]:
    """With the variables that the OpenAI SDK reads, but never its key: this may be any host."""
    headers = {
        "accept": "application/json",
        "content-type": "application/json",
        "user-agent": f"dfah-fleet/{__version__}",
        "authorization": f"Bearer {api_key or 'no-key'}",
    }
    if host.endswith(".openai.com"):
        headers |= {name: os.environ[v] for name, v in _OPENAI_HEADERS.items() if v in os.environ}
    for line in os.environ.get("OPENAI_CUSTOM_HEADERS", "").split("\n"):
        name, colon, value = line.partition(":")
        if colon:
            headers[name.strip().lower()] = value.strip()
    return headers


def _parsed(data: bytes) -> object:
    try:
        return json.loads(data)
    except (ValueError, RecursionError):
        raise UnreadableAnswerError("the answer is not JSON") from None


def _read_whole(body: bytes, reply: Reply) -> None:
    if not body.strip():
        raise ProviderUnavailableError("the answer's body is empty")
    if not reply.absorb(_parsed(body)) and reply.finish_reason is None:
        raise UnreadableAnswerError("the answer holds no message")


async def _read_stream(content: aiohttp.StreamReader, reply: Reply, started: float) -> None:
    events, is_done = EventStream(), False
    while not is_done and (chunk := await content.readany()):
        for data in map(bytes.strip, events.feed(chunk)):
            if is_done := data.startswith(b"[DONE]"):
                break
            if data and reply.absorb(_parsed(data)) and reply.first_token_ms is None:
                reply.first_token_ms = (perf_counter() - started) * 1000
    if reply.finish_reason is None:
        raise ProviderUnavailableError("the stream ended before the answer did")
    if not content.is_eof():
        with suppress(TimeoutError, aiohttp.ClientError):
            async with asyncio.timeout(_AFTER_DONE_S):
                await content.read()
