"""Puts a Chat Completions answer together, from one body or from a stream's chunks."""

import re
from typing import Any

import msgspec
from msgspec import Struct

from dfah_protocol.errors import ProviderUnavailableError
from dfah_protocol.tokens import Tokens
from dfah_tracing.apis.api import answered
from dfah_tracing.apis.chat.streamed_calls import CallPiece, RequestedTools
from dfah_tracing.apis.chat.usage import audio_counts, tokens_in, unknown_counts
from dfah_tracing.apis.reply import (
    ASKS_FOR_TOOLS,
    COMPLETE,
    CUT_SHORT,
    NO_CALL,
    Reply,
    ReportedError,
    UnreadableAnswerError,
    shown,
)
from dfah_tracing.messages import Message

_PROVIDER_FAILED = ("error", "abort", "aborted", "insufficient_system_resource", "network_error")
# Fields of a message, by their names. Providers refuse a next request that lacks their reasoning.
_REASONING = re.compile("reasoning|thinking|thought|signature|extra_content")
_UNSEEN_OUTPUT = re.compile("tool|call|audio|image|video")
_READ_FIELDS = ("role", "name", "content", "tool_calls", "tool_call_id", "refusal")
# The members of a block of reasoning that a stream sends in pieces.
_GROWING = ("text", "summary", "thinking")
# How chat templates open a tool call. It is left in the text by a server that does not parse it.
_UNPARSED_CALL = re.compile(
    r"^ *+(?:<tool_call>|\[TOOL_CALLS\]|<function=|<function_calls>|<\|python_tag\|>|<｜tool▁call)",
    re.MULTILINE,
)


class _Choice(Struct):
    index: Any = None
    message: dict[str, Any] | None = None
    delta: dict[str, Any] | None = None
    finish_reason: str | None = None
    # OpenRouter's copy of what the model's own provider said.
    native_finish_reason: str | None = None
    error: Any = None


class _Chunk(Struct):
    model: str | None = None
    choices: list[_Choice] | None = None
    usage: dict[str, Any] | None = None
    error: Any = None


class _Message(Struct):
    content: str | list[dict[str, Any]] | None = None
    tool_calls: list[CallPiece] | None = None
    refusal: str | None = None


class ChatReply(Reply):
    # Fields beside `tool_calls` that hold calls, and that `messages` reads.
    other_calls: tuple[str, ...] = ("function_call", "annotations", "executed_tools")

    def __init__(self, *, is_stream: bool = False) -> None:
        super().__init__(is_stream=is_stream)
        self.calls = RequestedTools()
        # The names of the message's fields that were passed over.
        self.ignored: set[str] = set()
        self._texts: list[str] = []
        self._reasoning: dict[str, Any] = {}
        self._reasoning_blocks: list[Any] = []
        self._other_calls: dict[str, Any] = {}

    def absorb(self, body: object) -> bool:
        if text := _only_text(body):
            self._texts.append(text)
            self.model = self.model or _converted(body, _Chunk).model
            return True
        # Gemini puts an error in a list.
        body = body[0] if isinstance(body, list) and len(body) == 1 else body
        chunk: _Chunk = _converted(body, _Chunk)
        if chunk.error:
            raise ReportedError(chunk.error)
        if isinstance(body, dict) and not chunk.choices and _is_bare_error(body):
            raise ReportedError(body)
        self._usage, self.model = chunk.usage or self._usage, chunk.model or self.model
        if not chunk.choices:
            return False
        if len(chunk.choices) > 1 or chunk.choices[0].index:
            self._unread = "it holds several choices"
        choice = chunk.choices[0]
        self._absorb_ending(choice)
        # Perplexity sends both a delta and a message, in a stream and outside one.
        is_streamed = choice.delta is not None and (self.is_stream or choice.message is None)
        fields = (choice.delta if is_streamed else choice.message) or {}
        message: _Message = _converted(fields, _Message)
        if fields and not is_streamed and (self.text or self.calls):
            self._check_repeated(body)
            return False
        self._absorb_content(message.content or "", is_streamed)
        self._has_refused |= bool(message.refusal)
        for call in message.tool_calls or ():
            if call.type and call.type != "function":
                self._unread = f"it holds a tool call of the type {shown(call.type)}"
            self.calls.absorb(call, is_streamed=is_streamed)
        for name, value in fields.items():
            if value is not None and name not in _READ_FIELDS:
                self._absorb_other(name, value, is_streamed)
        return any(value for name, value in fields.items() if name != "role")

    def _check_repeated(self, body: object) -> None:
        """Some streams end with the whole message, which must be the one that they gave."""
        whole = type(self)()
        whole.absorb(body)
        ours, theirs = ([(c.name, c.arguments) for c in each.calls] for each in (self, whole))
        if whole.text not in ("", self.text) or theirs not in ([], ours):
            self._unread = "its stream ends with another message than the one that it gave"
        self._unread = self._unread or whole._unread

    def _absorb_ending(self, choice: _Choice) -> None:
        if choice.error:
            raise ReportedError(choice.error)
        # Gemini adds the cause after a colon.
        reason = (choice.finish_reason or "").partition(":")[0].lower()
        native = (choice.native_finish_reason or "").lower()
        if reason and (native in CUT_SHORT or native in _PROVIDER_FAILED):
            reason = native
        if reason in _PROVIDER_FAILED:
            raise ProviderUnavailableError(f"the provider ended its answer with {reason!r}")
        # A last chunk that says "stop" does not undo an earlier cut.
        if reason and self.finish_reason in (None, *COMPLETE):
            self.finish_reason = reason

    def _absorb_content(self, content: str | list[dict[str, Any]], is_streamed: bool) -> None:
        if isinstance(content, str):
            self._texts.append(content)
            return
        texts = []
        for block in content:
            kind = str(block.get("type", "text"))
            if _REASONING.search(kind) or block.get("thought") is True:
                _extend(self._reasoning_blocks, [block], is_streamed)
            elif kind in ("text", "output_text") and isinstance(block.get("text"), str):
                texts.append(block["text"])
            elif kind == "refusal":
                self._has_refused = True
            elif kind != "reference":  # Mistral's citations.
                self._unread = f"it holds content of the type {shown(kind)}"
        self._texts.append(self._joined(texts))

    def _joined(self, texts: list[str]) -> str:
        return "".join(texts)

    def _absorb_other(self, name: str, value: Any, is_streamed: bool) -> None:
        if _REASONING.search(name):
            so_far = self._reasoning.get(name)
            if isinstance(value, list):
                value = _extend(so_far if isinstance(so_far, list) else [], value, is_streamed)
            elif isinstance(value, str) and isinstance(so_far, str):
                value = so_far + value
            self._reasoning[name] = value
        elif name in self.other_calls and isinstance(value, list):
            self._other_calls[name] = [*self._other_calls.get(name, ()), *value]
        elif name in self.other_calls and isinstance(value, dict):
            so_far = dict(self._other_calls.get(name, {}))
            pieces = {key: each for key, each in value.items() if isinstance(each, str)}
            self._other_calls[name] = so_far | {
                key: so_far.get(key, "") + each for key, each in pieces.items()
            }
        elif value and _UNSEEN_OUTPUT.search(name):
            self._unread = f"its message has the field {shown(name)}"
        elif value:
            self.ignored.add(name)

    @property
    def text(self) -> str:
        return "".join(self._texts)

    @property
    def answer(self) -> str:
        """The part of the text that is meant for the caller."""
        return self.text.rpartition("</think>")[2]

    @property
    def messages(self) -> list[Message]:
        listed = [
            # The ids that stand in for missing ones would be the same in every reply.
            {"id": call.has_own_id and call.id, "name": call.name, "arguments": call.arguments}
            for call in self.calls
        ]
        said = {"content": [self.text], "tool_calls": listed, **self._other_calls}
        return [answered(said, self.finish_reason)]

    def _doubt(self) -> str | None:
        if not (self.calls or self._other_calls.get("function_call")) and (
            self.finish_reason in ASKS_FOR_TOOLS or _UNPARSED_CALL.search(self.answer)
        ):
            return NO_CALL
        ran = self._usage.get("server_tool_use")
        if isinstance(ran, dict) and any(ran.values()):
            return "its usage counts tools that the provider ran, and it does not show those calls"
        return self.calls.problem()

    @property
    def tokens(self) -> Tokens | None:
        tokens = tokens_in(self._usage)
        if self.is_stream and self.finish_reason is None:  # Counts that stop where it was cut.
            return None
        # Some servers write 0 for an output that they did not count.
        return None if tokens and not tokens.output and (self.text or self.calls) else tokens

    @property
    def unknown_counts(self) -> list[str]:
        return unknown_counts(self._usage) + audio_counts(self._usage)

    def as_message(self) -> dict[str, Any]:
        content: Any = self.text or None
        if self._reasoning_blocks:
            said = [{"type": "text", "text": self.text}] if self.text else []
            content = self._reasoning_blocks + said
        message = {"role": "assistant", "content": content, **self._reasoning}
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


def _only_text(chunk: Any) -> str | None:
    """The text of a chunk that has nothing else. Nearly all of a stream's chunks are such."""
    try:
        (choice,) = chunk["choices"]
        delta = choice["delta"]
        has_more = (
            len(delta) > 1
            or chunk.get("usage")
            or chunk.get("error")
            or choice.get("finish_reason")
            or choice.get("index")
            or "message" in choice
            or "error" in choice
        )
        return None if has_more or type(text := delta["content"]) is not str else text
    except (KeyError, TypeError, ValueError):
        return None


def _is_bare_error(body: dict[str, Any]) -> bool:
    """vLLM, SGLang and some gateways do not wrap an error in a field `error`."""
    return body.get("object") == "error" or bool(body.get("code") and body.get("message"))


def _converted(value: object, shape: Any) -> Any:
    try:
        return msgspec.convert(value, shape, strict=False)
    except msgspec.ValidationError as error:
        raise UnreadableAnswerError(f"the answer is no chat completion: {error}") from None


def _extend(blocks: list[Any], pieces: list[Any], is_streamed: bool) -> list[Any]:
    """A signature covers a whole block of reasoning, so its streamed pieces are joined again."""
    for piece in pieces:
        if not (is_streamed and blocks and _continues(blocks[-1], piece)):
            blocks.append(piece)
            continue
        block = blocks[-1]
        for name, value in piece.items():
            if name in _GROWING and value and type(block.get(name)) is type(value):
                block[name] = block[name] + value
            elif value or name not in block:
                block[name] = value
    return blocks


def _continues(block: Any, piece: Any) -> bool:
    if not (isinstance(block, dict) and isinstance(piece, dict)) or "data" in piece:
        return False
    if block.get("signature") and any(piece.get(name) for name in _GROWING):
        return False
    return all(
        block.get(name) is None or piece.get(name) in (None, block[name])
        for name in ("type", "index", "id")
    )
