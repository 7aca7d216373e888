"""Reads a Chat Completions answer. A part that could change a measure is understood or reported."""

import re
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any

import msgspec
from msgspec import Struct

from dfah_protocol.errors import ProviderUnavailableError
from dfah_protocol.log import log
from dfah_protocol.tokens import Tokens
from dfah_worker.agents.ready.streamed_calls import CallPiece, RequestedTools
from dfah_worker.agents.ready.usage import tokens_in, unknown_counts
from dfah_worker.agents.results import CutShort
from dfah_worker.answers.content import answer_text
from dfah_worker.answers.reasoning import without_reasoning
from dfah_worker.provider_errors.bodies import ErrorInAnswer

_COMPLETE = (
    *("stop", "eos", "eos_token", "end", "end_turn", "stop_sequence", "complete", "completed"),
    *("tool_calls", "tool_call", "tool_use", "function_call"),
)
_ASKS_FOR_TOOLS = _COMPLETE[-4:]
_CUT_SHORT: dict[str, CutShort] = {
    **dict.fromkeys(("length", "max_tokens", "max_output_tokens", "model_length"), "token_limit"),
    **dict.fromkeys(("model_context_window_exceeded", "context_length"), "token_limit"),
    **dict.fromkeys(("content_filter", "content_filtered", "safety", "spii"), "content_filter"),
    **dict.fromkeys(("sensitive", "recitation", "prohibited_content"), "content_filter"),
    **dict.fromkeys(("blocklist", "guardrail_intervened"), "content_filter"),
    **dict.fromkeys(("malformed_function_call", "function_call_filter"), "malformed_tool_call"),
    "refusal": "refusal",
}
_PROVIDER_FAILED = ("error", "abort", "aborted", "insufficient_system_resource", "network_error")
# Fields of a message, by their names. Providers refuse a next request that lacks their reasoning.
_REASONING = re.compile("reasoning|thinking|thought|signature|extra_content")
_UNSEEN_OUTPUT = re.compile("tool|call|audio|image|video")
_READ_FIELDS = ("role", "name", "content", "tool_calls", "tool_call_id", "refusal")
# The members of a block of reasoning that a stream sends in pieces.
_GROWING = ("text", "summary", "thinking")
_LONGEST_NAME = 60
# How chat templates open a tool call. It is left in the text by a server that does not parse it.
_UNPARSED_CALL = re.compile(
    r"^ *+(?:<tool_call>|\[TOOL_CALLS\]|<function=|<function_calls>|<\|python_tag\|>|<｜tool▁call)",
    re.MULTILINE,
)


class _Choice(Struct):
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


class UnreadableAnswerError(Exception):
    """The endpoint answered, but not with a chat completion."""


@dataclass
class Reply:
    """A model's message, put together from one body or from a stream's chunks."""

    is_stream: bool = False
    text: str = ""
    calls: RequestedTools = field(default_factory=RequestedTools)
    finish_reason: str | None = None
    first_token_ms: float | None = None
    model: str | None = None
    _reasoning: dict[str, Any] = field(default_factory=dict)
    _reasoning_blocks: list[Any] = field(default_factory=list)
    _usage: dict[str, Any] | None = None
    _has_refused: bool = False
    _unread: str | None = None

    def absorb(self, body: object) -> bool:
        """Whether the body or chunk held any of the model's output."""
        # Gemini puts an error in a list.
        body = body[0] if isinstance(body, list) and len(body) == 1 else body
        chunk: _Chunk = _converted(body, _Chunk)
        if chunk.error:
            raise ErrorInAnswer(chunk.error)
        if isinstance(body, dict) and not chunk.choices and _is_bare_error(body):
            raise ErrorInAnswer(body)
        self._usage, self.model = chunk.usage or self._usage, chunk.model or self.model
        if not chunk.choices:
            return False
        if len(chunk.choices) > 1:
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
                self._unread = f"it holds a tool call of the type {_shown(call.type)}"
            self.calls.absorb(call, is_streamed=is_streamed)
        for name, value in fields.items():
            if value is not None and name not in _READ_FIELDS:
                self._absorb_other(name, value, is_streamed)
        return any(value for name, value in fields.items() if name != "role")

    def _check_repeated(self, body: object) -> None:
        """Some streams end with the whole message, which must be the one that they gave."""
        whole = Reply()
        whole.absorb(body)
        ours, theirs = ([(c.name, c.arguments) for c in each.calls] for each in (self, whole))
        if whole.text not in ("", self.text) or theirs not in ([], ours):
            self._unread = "its stream ends with another message than the one that it gave"
        self._unread = self._unread or whole._unread

    def _absorb_ending(self, choice: _Choice) -> None:
        if choice.error:
            raise ErrorInAnswer(choice.error)
        # Gemini adds the cause after a colon.
        reason = (choice.finish_reason or "").partition(":")[0].lower()
        native = (choice.native_finish_reason or "").lower()
        if reason and (native in _CUT_SHORT or native in _PROVIDER_FAILED):
            reason = native
        if reason in _PROVIDER_FAILED:
            raise ProviderUnavailableError(f"the provider ended its answer with {reason!r}")
        # A last chunk that says "stop" does not undo an earlier cut.
        if reason and self.finish_reason in (None, *_COMPLETE):
            self.finish_reason = reason

    def _absorb_content(self, content: str | list[dict[str, Any]], is_streamed: bool) -> None:
        if isinstance(content, str):
            self.text += content
            return
        texts = []
        for block in content:
            kind = str(block.get("type", "text"))
            if _REASONING.search(kind) or block.get("thought") is True:
                _extend(self._reasoning_blocks, [block], is_streamed)
            elif kind in ("text", "output_text") and isinstance(block.get("text"), str):
                texts.append({"text": block["text"]})
            elif kind == "refusal":
                self._has_refused = True
            elif kind != "reference":  # Mistral's citations.
                self._unread = f"it holds content of the type {_shown(kind)}"
        self.text += answer_text(texts) or ""

    def _absorb_other(self, name: str, value: Any, is_streamed: bool) -> None:
        if _REASONING.search(name):
            so_far = self._reasoning.get(name)
            if isinstance(value, list):
                value = _extend(so_far if isinstance(so_far, list) else [], value, is_streamed)
            elif isinstance(value, str) and isinstance(so_far, str):
                value = so_far + value
            self._reasoning[name] = value
        elif value and _UNSEEN_OUTPUT.search(name):
            self._unread = f"its message has the field {_shown(name)}"
        elif value:
            _warn_once("message", _shown(name))

    @property
    def cut_short(self) -> CutShort | None:
        return "refusal" if self._has_refused else _CUT_SHORT.get(self.finish_reason or "")

    @property
    def problem(self) -> str | None:
        """What was not understood, if that leaves the answer or the path in doubt."""
        if self.cut_short:
            return None
        if self.finish_reason not in (None, *_COMPLETE):
            return f"its finish_reason {_shown(self.finish_reason)} is not known to mean the end"
        if not (self.calls or self._unread) and (
            self.finish_reason in _ASKS_FOR_TOOLS
            or _UNPARSED_CALL.search(without_reasoning(self.text))
        ):
            return "it asks for tools, but holds no call; check the server's tool parser"
        ran = (self._usage or {}).get("server_tool_use")
        if isinstance(ran, dict) and any(ran.values()):
            return "its usage counts tools that the provider ran, and it does not show those calls"
        return self._unread or self.calls.problem()

    @property
    def tokens(self) -> Tokens | None:
        """None if the counts are missing, or do not add up."""
        usage = self._usage or {}
        for name in unknown_counts(usage):
            _warn_once("usage", _shown(name))
        tokens = tokens_in(usage)
        # Some servers write 0 for an output that they did not count.
        return None if tokens and not tokens.output and (self.text or self.calls) else tokens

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


def _shown(name: object) -> str:
    return repr(str(name)[:_LONGEST_NAME])


@lru_cache(maxsize=256)
def _warn_once(place: str, name: str) -> None:
    log.warning("reply_field_unknown", place=place, field=name)
