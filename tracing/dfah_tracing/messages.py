"""Chat messages in one form, from the forms that providers and frameworks give them."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from msgspec import UNSET

from dfah_tracing.spans import Span
from dfah_tracing.values import (
    HIDDEN,
    as_arguments,
    as_traced,
    decoded,
    first,
    first_text,
    items,
    members,
    unflatten,
)

_ROLES = {
    "human": "user",
    "ai": "assistant",
    "model": "assistant",
    "developer": "system",
    "function": "tool",
}
_TEXT = ("text", "input_text", "output_text")
_REQUESTS = ("tool_call", "tool_use", "function_call", "server_tool_call")
_RESPONSES = (
    "tool_call_response",
    "tool_result",
    "function_call_output",
    "server_tool_call_response",
)
_MEDIA = ("image", "image_url", "input_image", "audio", "input_audio", "video", "document")
_FILES = ("blob", "uri", "file", "input_file", "binary", "image-url", "document-url")
_BLOCK_TYPES = (*_TEXT, *_REQUESTS, *_RESPONSES, *_MEDIA, *_FILES)


class CutShortError(Exception):
    """An attribute that should hold JSON does not, as when a length limit has cut it."""


class ToolRequest(NamedTuple):
    """A tool call that the model asked for."""

    name: str
    call_id: str | None
    arguments: Mapping[str, Any] | None


class ToolResponse(NamedTuple):
    """What the model was told of a tool call. `result` is UNSET when content is off."""

    call_id: str | None
    result: Any
    failed: bool


@dataclass
class Message:
    role: str
    texts: list[str] = field(default_factory=list)
    requests: list[ToolRequest] = field(default_factory=list)
    responses: list[ToolResponse] = field(default_factory=list)
    has_media: bool = False

    @property
    def text(self) -> str | None:
        return "\n".join(self.texts) if self.texts else None

    @property
    def is_from_user(self) -> bool:
        """Some dialects file tool results under the role `user`."""
        return self.role == "user" and not self.responses


def read_message(raw: Any, role: str = "user") -> Message:
    """`role` applies if the message names none."""
    if isinstance(raw, (list, tuple)) and len(raw) == 2:
        raw = {"role": raw[0], "content": raw[1]}
    if not isinstance(raw, Mapping):
        raw = {"content": raw}
    raw = members(first(raw, "data", "kwargs")) or raw  # LangChain's envelopes.
    if raw.get("type") in _REQUESTS + _RESPONSES:  # The Responses API has these beside messages.
        raw = {"role": "assistant" if raw["type"] in _REQUESTS else "tool", "parts": [raw]}
    role = (first_text(raw, "role", "type") or role).lower()
    message = Message(_ROLES.get(role, role))
    content = first(raw, "parts", "contents", "content")
    blocks = _blocks(content)
    if message.role == "tool" and not any(map(_response_in, blocks)):
        told = unwrap_blocks(first(raw, "content") if "parts" not in raw else content)
        message.responses.append(_response(raw, told))
        return message
    for block in blocks:
        _add_block(message, block)
    for call in items(decoded(raw.get("tool_calls"))):
        _add_request(message, members(call))
    if name := first_text(raw, "function_call_name"):
        arguments = first(raw, "function_call_arguments_json")
        _add_request(message, {"name": name, "arguments": arguments})
    _add_request(message, members(raw.get("function_call")))
    return message


def read_messages(listed: Iterable[Any], role: str) -> list[Message]:
    return [read_message(each, role) for each in listed if each is not UNSET]


def _blocks(content: Any) -> list[Mapping[str, Any]]:
    if not isinstance(content, str):
        return [
            each if isinstance(each, Mapping) else {"text": each} for each in items(content) if each
        ]
    parsed = items(decoded(content)) if content.startswith("[") else []
    if parsed and all(map(_is_block, parsed)):
        return parsed
    return [{"text": content}]


def _is_block(value: Any) -> bool:
    if not isinstance(value, Mapping):
        return False
    if "type" in value:
        return value["type"] in (*_BLOCK_TYPES, "thinking", "reasoning")
    bedrock = ("text", "json", "toolUse", "toolResult", "reasoningContent", *_MEDIA)
    return len(value) == 1 and next(iter(value)) in bedrock


def _response_in(block: Mapping[str, Any]) -> ToolResponse | None:
    if "toolResult" in block or block.get("type") == "tool_result":
        body = members(block.get("toolResult")) or block
        return _response(body, unwrap_blocks(first(body, "content")))
    if block.get("type") in _RESPONSES:
        told = first(block, "response", "result", "output", "server_tool_call_response")
        return _response(block, told)
    return None


def _response(body: Mapping[str, Any], told: Any) -> ToolResponse:
    return ToolResponse(
        first_text(body, "tool_call_id", "tool_use_id", "toolUseId", "call_id", "id"),
        as_traced(told),
        body.get("status") == "error" or body.get("is_error") is True,
    )


def _add_block(message: Message, block: Mapping[str, Any]) -> None:
    kind = block.get("type")
    if response := _response_in(block):
        message.responses.append(response)
    elif "toolUse" in block or kind in _REQUESTS:
        _add_request(message, members(block.get("toolUse")) or block)
    elif kind in _MEDIA + _FILES or (kind is None and not block.keys().isdisjoint(_MEDIA)):
        message.has_media = True
    elif (kind is None or kind in _TEXT) and (text := first_text(block, "content", "text")):
        message.texts.append(text)


def _add_request(message: Message, call: Mapping[str, Any]) -> None:
    function = members(call.get("function")) or call
    if name := first_text(function, "name"):
        arguments = as_arguments(first(function, "arguments", "args", "input", "server_tool_call"))
        request = ToolRequest(name, first_text(call, "call_id", "id", "toolUseId"), arguments)
        # Some instrumentations list a call both as content and under `tool_calls`.
        if request.call_id is None or request not in message.requests:
            message.requests.append(request)


def unwrap_blocks(content: Any) -> Any:
    """A tool's result without the list of content blocks that a provider's API wants around it."""
    blocks = items(decoded(content))
    if not blocks or not all(map(_is_block, blocks)):
        return content
    values = [first(block, "text", "json", "content") for block in blocks]
    if UNSET in values:
        return content
    return values[0] if len(values) == 1 else values


def flattened(span: Span, *prefixes: str) -> list[Any]:
    """The messages that are spelled out in numbered attributes, under the first such prefix."""
    for prefix in prefixes:
        if found := unflatten(span.attributes, prefix):
            if _shows_text(span):
                for message in found:
                    _restore_empty_values(message)
            return [each for each in found if each != HIDDEN]
    return []


def _shows_text(span: Span) -> bool:
    return any(
        key.endswith((".content", ".text")) and value != HIDDEN
        for key, value in span.attributes.items()
    )


def _restore_empty_values(message: Any) -> None:
    """Flattening leaves out an empty result, and the arguments of a tool that takes none."""
    if isinstance(message, dict):
        if message.get("role") == "tool" and "contents" not in message:
            message.setdefault("content", "")
        for call in items(message.get("tool_calls")):
            if isinstance(call, dict) and isinstance(function := call.get("function", call), dict):
                function.setdefault("arguments", "")
