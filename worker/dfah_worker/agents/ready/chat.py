"""One round trip to a Chat Completions endpoint."""

import asyncio
from dataclasses import dataclass, field
from time import perf_counter
from typing import Any

import msgspec
import openai
from msgspec import Struct

from dfah_protocol.errors import ProviderUnavailableError


class _Details(Struct):
    cached_tokens: int | None = None
    reasoning_tokens: int | None = None


class Tokens(Struct):
    prompt_tokens: int | None = None
    completion_tokens: int | None = None
    prompt_tokens_details: _Details | None = None
    completion_tokens_details: _Details | None = None

    @property
    def is_whole(self) -> bool:
        return bool(self.prompt_tokens) and self.completion_tokens is not None

    @property
    def cached(self) -> int:
        return (self.prompt_tokens_details or _Details()).cached_tokens or 0

    @property
    def reasoning(self) -> int:
        return (self.completion_tokens_details or _Details()).reasoning_tokens or 0


class _Function(Struct):
    name: str | None = None
    # Some servers send an object, where the protocol has its JSON text.
    arguments: str | dict[str, Any] | None = None


class _CallPiece(Struct):
    index: int | None = None
    id: str | None = None
    function: _Function | None = None
    # Gemini wants its thought signature back with the call.
    extra_content: Any = None


class _MessagePiece(Struct):
    content: str | list[dict[str, Any]] | None = None
    reasoning_content: str | None = None
    reasoning: str | None = None
    tool_calls: list[_CallPiece] | None = None


class _Choice(Struct):
    message: _MessagePiece | None = None
    delta: _MessagePiece | None = None
    finish_reason: str | None = None


class _Chunk(Struct):
    choices: list[_Choice] | None = None
    usage: Tokens | None = None


class UnreadableAnswerError(Exception):
    """The endpoint answered, but not with a chat completion."""


@dataclass
class RequestedTool:
    id: str
    name: str = ""
    arguments: str = ""
    extra_content: Any = None


@dataclass
class Reply:
    """A model's message, put together from one body or from a stream's chunks."""

    text: str = ""
    reasoning: str = ""
    calls: list[RequestedTool] = field(default_factory=list)
    finish_reason: str | None = None
    tokens: Tokens | None = None
    first_token_ms: float | None = None
    _streamed_calls: dict[int, RequestedTool] = field(default_factory=dict)

    def absorb(self, body: object) -> bool:
        """Whether the body or chunk held any of the model's output."""
        try:
            chunk = msgspec.convert(body, _Chunk, strict=False)
        except msgspec.ValidationError as error:
            raise UnreadableAnswerError(f"the answer is no chat completion: {error}") from None
        self.tokens = chunk.usage or self.tokens
        if not chunk.choices:
            return False
        choice = chunk.choices[0]
        self.finish_reason = choice.finish_reason or self.finish_reason
        piece = choice.delta or choice.message or _MessagePiece()
        text = piece.content or ""
        self.text += text if isinstance(text, str) else "".join(p.get("text", "") for p in text)
        self.reasoning += piece.reasoning_content or ""
        for call in piece.tool_calls or ():
            self._absorb_call(call, call.index if choice.delta else None)
        return bool(text or piece.tool_calls or piece.reasoning_content or piece.reasoning)

    def _absorb_call(self, piece: _CallPiece, index: int | None) -> None:
        call = None if index is None else self._streamed_calls.get(index)
        function = piece.function or _Function()
        # Some servers give every call the index 0, and tell them apart by id.
        if call is None or (function.name and piece.id and piece.id != call.id):
            call = RequestedTool(piece.id or f"call_{len(self.calls)}")
            self.calls.append(call)
            self._streamed_calls[index or 0] = call
        call.name = function.name or call.name
        call.extra_content = piece.extra_content or call.extra_content
        text = function.arguments or ""
        call.arguments += text if isinstance(text, str) else msgspec.json.encode(text).decode()

    def as_message(self) -> dict[str, Any]:
        message: dict[str, Any] = {"role": "assistant", "content": self.text or None}
        if self.reasoning:
            message["reasoning_content"] = self.reasoning
        if self.calls:
            message["tool_calls"] = [
                {
                    "id": call.id,
                    "type": "function",
                    "function": {"name": call.name, "arguments": call.arguments or "{}"},
                    **({"extra_content": call.extra_content} if call.extra_content else {}),
                }
                for call in self.calls
            ]
        return message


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
        client, reply, started = self._client_of_this_loop(), Reply(), perf_counter()
        if not payload.get("stream"):
            reply.absorb(await client.post("/chat/completions", body=payload, cast_to=object))
            if reply.finish_reason is None and not (reply.text or reply.calls):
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
