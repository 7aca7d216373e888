"""A model's reply, whole or streamed. What could change a measure is understood or reported."""

import json
from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import Any, Literal

import msgspec

from dfah_protocol.errors import ProviderUnavailableError
from dfah_protocol.tokens import Tokens
from dfah_tracing.apis.events import EventStream, is_event_stream
from dfah_tracing.messages import Message

EarlyEnd = Literal["token_limit", "content_filter", "refusal", "malformed_tool_call"]

# Finish reasons, in lower case. Gateways pass on those of one API in another.
ASKS_FOR_TOOLS = ("tool_calls", "tool_call", "tool_use", "function_call")
COMPLETE = (
    *("stop", "eos", "eos_token", "end", "end_turn", "stop_sequence", "complete", "completed"),
    *ASKS_FOR_TOOLS,
)
CUT_SHORT: dict[str, EarlyEnd] = {
    **dict.fromkeys(("length", "max_tokens", "max_output_tokens", "model_length"), "token_limit"),
    **dict.fromkeys(("model_context_window_exceeded", "context_length"), "token_limit"),
    **dict.fromkeys(("content_filter", "content_filtered", "safety", "spii"), "content_filter"),
    **dict.fromkeys(("sensitive", "recitation", "prohibited_content"), "content_filter"),
    **dict.fromkeys(("blocklist", "guardrail_intervened"), "content_filter"),
    **dict.fromkeys(("malformed_function_call", "function_call_filter"), "malformed_tool_call"),
    "refusal": "refusal",
}
NO_CALL = "it asks for tools, but holds no call; check the server's tool parser"
_LONGEST_NAME = 60
_decode = msgspec.json.Decoder().decode


class UnreadableAnswerError(Exception):
    """The endpoint answered, but not in the form of its API."""


class ReportedError(Exception):
    """The provider sent an error in place of an answer, after the status 200."""

    def __init__(self, body: object) -> None:
        self.body = body


class Reply(ABC):
    """Give it bytes with `feed` and `close`, which raise nothing, or JSON values with `absorb`."""

    # Reasons beyond the usual ones that mean that the model stopped where it meant to.
    also_complete: tuple[str, ...] = ()

    def __init__(self, *, is_stream: bool = False) -> None:
        self.is_stream = is_stream
        self.model: str | None = None
        self.finish_reason: str | None = None
        # The provider's account of an error that it sent after the status 200.
        self.error: Any = None
        self.has_output = False
        self._usage: dict[str, Any] = {}
        self._has_refused = False
        self._unread: str | None = None
        self._events = EventStream()
        self._pieces: list[bytes] = []

    def feed(self, chunk: bytes) -> None:
        if not self.is_stream:
            self._pieces.append(chunk)
            return
        for data in self._events.feed(chunk):
            if (event := json_in(data)) is not None:
                self._take(event)
            elif data.strip() not in (b"[DONE]", b""):
                self._unread = "its stream holds an event that is not JSON"

    def close(self) -> None:
        body, self._pieces = b"".join(self._pieces), []
        if is_event_stream(body):  # Under another content type.
            self.is_stream = True
            self.feed(body)
        rest, self._events = self._events.close() if self.is_stream else [body], EventStream()
        for value in map(json_in, rest):
            # Gemini streams a JSON list unless it is asked for events.
            for each in value if isinstance(value, list) else [] if value is None else [value]:
                self._take(each)

    def _take(self, event: object) -> None:
        try:
            self.has_output |= self.absorb(event)
        except ReportedError as error:
            self.error = error.body
        except ProviderUnavailableError as error:
            self.error = {"type": "server_error", "message": str(error)}
        except (UnreadableAnswerError, RecursionError) as error:
            self._unread = str(error)

    @abstractmethod
    def absorb(self, body: object) -> bool:
        """Whether the body or event held any of the model's output."""

    @property
    @abstractmethod
    def messages(self) -> list[Message]: ...

    @property
    @abstractmethod
    def tokens(self) -> Tokens | None:
        """None if the counts are missing, or do not add up."""

    @property
    def unknown_counts(self) -> list[str]:
        """The counts of tokens with a price of their own that `tokens` does not tell apart."""
        return []

    @property
    def text(self) -> str:
        return "".join(text for message in self.messages for text in message.texts)

    @property
    def is_whole(self) -> bool:
        return self.finish_reason is not None and self.error is None

    @property
    def cut_short(self) -> EarlyEnd | None:
        return "refusal" if self._has_refused else CUT_SHORT.get(self.finish_reason or "")

    @property
    def problem(self) -> str | None:
        """What was not understood, if that leaves the answer or the path in doubt."""
        reason = self.finish_reason
        if not self.cut_short and reason not in (None, *COMPLETE, *self.also_complete):
            return f"its finish_reason {shown(reason)} is not known to mean the end"
        return self._unread or self._doubt()

    def _doubt(self) -> str | None:
        is_missing = self.finish_reason in ASKS_FOR_TOOLS and not any(
            message.requests or message.unknown for message in self.messages
        )
        return NO_CALL if is_missing else None


def json_in(data: bytes) -> Any:
    """None if it is not JSON."""
    try:
        return _decode(data)
    except (ValueError, RecursionError):
        try:  # Half of a surrogate pair, NaN and a byte order mark get past the SDKs too.
            return json.loads(data)
        except (ValueError, RecursionError):
            return None


def event_of(body: object) -> dict[str, Any]:
    if not isinstance(body, dict):
        raise UnreadableAnswerError("the answer is no JSON object")
    if body.get("error"):
        raise ReportedError(body["error"])
    return body


def count_at(usage: Mapping[str, Any], *paths: str) -> int:
    """The first count that is not zero, or -1 if it is no number, which nothing adds up with."""
    for path in paths:
        value: Any = usage
        for name in path.split("."):
            if not (value := value.get(name) if isinstance(value, dict) else None):
                break
        else:
            try:
                return msgspec.convert(value, int, strict=False)
            except msgspec.ValidationError:
                return -1
    return 0


def shown(name: object) -> str:
    return repr(str(name)[:_LONGEST_NAME])
