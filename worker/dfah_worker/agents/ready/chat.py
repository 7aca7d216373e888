"""One round trip to a Chat Completions endpoint."""

import asyncio
from time import perf_counter
from typing import Any

import openai

from dfah_protocol.errors import ProviderUnavailableError
from dfah_tracing.apis.reply import UnreadableAnswerError
from dfah_worker.agents.ready.reply import Reply


class ChatClient:
    def __init__(self, base_url: str, api_key: str | None) -> None:
        self._base_url = base_url
        # Left to itself, the SDK would send OPENAI_API_KEY to whichever host this is.
        self._api_key = api_key or "no-key"
        # llama.cpp drops connections that it promised to keep, and with no retry that would cost an
        # episode. Without TLS, a new one is cheap.
        self._headers = {"Connection": "close"} if base_url.startswith("http://") else {}
        self._loop: asyncio.AbstractEventLoop | None = None
        self._holders = 0

    def hold(self) -> None:
        self._holders += 1

    async def release(self) -> None:
        """Close the connections, unless another run is still using them."""
        self._holders -= 1
        if not self._holders and self._loop is asyncio.get_running_loop():
            self._loop = None
            await self._client.close()

    def _client_of_this_loop(self) -> openai.AsyncOpenAI:
        if (loop := asyncio.get_running_loop()) is not self._loop:
            self._loop = loop
            # A retry would be a paid call that the run knows nothing of.
            self._client: openai.AsyncOpenAI = openai.AsyncOpenAI(
                base_url=self._base_url,
                api_key=self._api_key,
                max_retries=0,
                default_headers=self._headers,
                http_client=openai.DefaultAsyncHttpxClient(),
            )
            if not self._client.base_url.host.endswith(".openai.com"):
                # The SDK takes these from OPENAI_ORG_ID and OPENAI_PROJECT_ID.
                self._client.organization = self._client.project = None
        return self._client

    async def complete(self, payload: dict[str, Any]) -> Reply:
        """Send exactly this payload, once."""
        client, started = self._client_of_this_loop(), perf_counter()
        reply = Reply(is_stream=bool(payload.get("stream")))
        if not reply.is_stream:
            body = await client.post("/chat/completions", body=payload, cast_to=object)
            if isinstance(body, str) and not body.strip():
                raise ProviderUnavailableError("the answer's body is empty")
            if not reply.absorb(body) and reply.finish_reason is None:
                raise UnreadableAnswerError("the answer holds no message")
            return reply
        chunks = await client.post(
            "/chat/completions",
            body=payload,
            cast_to=object,
            stream=True,
            stream_cls=openai.AsyncStream[object],
        )
        async with chunks:
            async for chunk in chunks:
                if reply.absorb(chunk) and reply.first_token_ms is None:
                    reply.first_token_ms = (perf_counter() - started) * 1000
        if reply.finish_reason is None:
            raise ProviderUnavailableError("the stream ended before the answer did")
        return reply
