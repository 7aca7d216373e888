"""Chat messages in one form, from the forms that providers and frameworks give them."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

from msgspec import UNSET

from dfah_tracing.blocks import (
    Media,
    Part,
    Runner,
    ToolRequest,
    ToolResponse,
    Unknown,
    is_aside,
    is_block,
    is_call_block,
    may_be_same,
    read_block,
    read_request,
    read_response,
    unwrap_blocks,
)
from dfah_tracing.spans import Span
from dfah_tracing.values import (
    HIDDEN,
    as_arguments,
    as_traced,
    decoded,
    first,
    first_text,
    is_object,
    items,
    members,
    unflatten,
)

_ROLES = {
    "human": "user",
    "humanmessagechunk": "user",
    "ai": "assistant",
    "aimessagechunk": "assistant",
    "model": "assistant",
    "developer": "system",
    "function": "tool",
    "toolmessagechunk": "tool",
}
_MESSAGE_TYPES = frozenset({*_ROLES, *_ROLES.values(), "message"})
_CONTENT = ("parts", "contents", "content")
# The other members that may hold calls.
_LISTED_CALLS = ("tool_calls", "invalid_tool_calls", "function_call", "function_call_name")
_PROVIDER_CALLS = ("tool_outputs", "executed_tools", "annotations")


@dataclass
class Message:
    role: str
    texts: list[str] = field(default_factory=list)
    requests: list[ToolRequest] = field(default_factory=list)
    responses: list[ToolResponse] = field(default_factory=list)
    has_media: bool = False
    # The kinds of its blocks that were not understood.
    unknown: list[str] = field(default_factory=list)
    finish_reason: str | None = None

    @property
    def text(self) -> str | None:
        return "\n".join(self.texts) if self.texts else None

    @property
    def is_from_user(self) -> bool:
        """Some dialects file tool results under the role `user`."""
        return self.role == "user" and not self.responses

    def add(self, parts: Iterable[Part]) -> None:
        for part in parts:
            if isinstance(part, str):
                self.texts.append(part)
            elif isinstance(part, ToolRequest):
                if part.call_id is None or part not in self.requests:
                    self.requests.append(part)
            elif isinstance(part, ToolResponse):
                self.responses.append(part)
            elif isinstance(part, Media):
                self.has_media = True
            else:
                self.unknown.append(part.kind)


def read_message(raw: Any, role: str = "user") -> Message:
    """`role` applies if the message names none."""
    if isinstance(raw, (list, tuple)) and len(raw) == 2:
        raw = {"role": raw[0], "content": raw[1]}
    if not isinstance(raw, (dict, Mapping)):
        raw = {"content": raw}
    if "data" in raw or "kwargs" in raw:  # LangChain's envelopes.
        raw = members(first(raw, "data", "kwargs")) or raw
    if _is_item(raw):
        return _of_item(raw)
    message = Message(_role(raw, role), finish_reason=first_text(raw, "finish_reason"))
    content = first(raw, *_CONTENT)
    blocks = _blocks(content)
    if message.role == "tool" and not any(map(is_call_block, blocks)):
        message.add([read_response(raw, unwrap_blocks(content))])
        return message
    for block in blocks:
        message.add(read_block(block))
    if is_aside(message.role):  # OpenLLMetry gives thinking a message of its own.
        message.texts.clear()
    if any(map(raw.get, _LISTED_CALLS)):
        _add_listed_calls(message, raw)
    for holder in (raw, members(raw.get("additional_kwargs"))):
        if any(map(holder.get, _PROVIDER_CALLS)):
            message.add(_provider_calls(holder))
    return message


def read_messages(listed: Iterable[Any], role: str) -> list[Message]:
    return [read_message(each, role) for each in listed if each is not UNSET]


def _is_item(raw: Mapping[str, Any]) -> bool:
    """The Responses API has calls, results and reasoning beside its messages."""
    kind = first_text(raw, "type")
    if kind is None or "role" in raw:
        return False
    return kind.lower() not in _MESSAGE_TYPES


def _of_item(item: Mapping[str, Any]) -> Message:
    parts = read_block(item)
    is_result = bool(parts) and all(isinstance(part, ToolResponse) for part in parts)
    message = Message("tool" if is_result else "assistant")
    message.add(parts)
    return message


def _role(raw: Mapping[str, Any], default: str) -> str:
    if raw.get("tool_call_id"):
        default = "tool"
    elif raw.get("tool_calls"):
        default = "assistant"
    named = (first_text(raw, "role", "type") or default).lower()
    return default if named == "message" else _ROLES.get(named, named)


def _blocks(content: Any) -> list[Mapping[str, Any]]:
    if isinstance(content, str):
        parsed = items(decoded(content)) if content.startswith("[") else []
        if parsed and (all(map(is_block, parsed)) or any(map(is_call_block, parsed))):
            return _blocks(parsed)
        return [{"type": "text", "text": content}]
    if isinstance(content, (list, tuple)):
        return [each if is_object(each) else {"text": each} for each in content if each]
    if not is_object(content):
        return []
    return _blocks(content["parts"]) if "parts" in content else [content]


def _add_listed_calls(message: Message, raw: Mapping[str, Any]) -> None:
    """Calls that stand beside the content. Some instrumentations have them in both places."""
    listed = [
        members(call)
        for key in ("tool_calls", "invalid_tool_calls")
        for call in _as_list(decoded(raw.get(key)))
    ]
    if name := first_text(raw, "function_call_name"):
        listed.append({"name": name, "arguments": first(raw, "function_call_arguments_json")})
    if call := members(raw.get("function_call")):
        listed.append(call)
    in_content = dict(enumerate(message.requests))
    for request in map(read_request, listed):
        if isinstance(request, ToolRequest):
            same = (at for at, each in in_content.items() if may_be_same(each, request))
            if (at := next(same, None)) is not None:
                block = in_content.pop(at)
                if request.arguments or block.arguments is None:
                    block = block._replace(arguments=request.arguments)
                message.requests[at] = block._replace(call_id=block.call_id or request.call_id)
                continue
        message.add([request])


def _as_list(value: Any) -> list[Any]:
    return items(value) or ([value] if value else [])


def _provider_calls(holder: Mapping[str, Any]) -> list[Part]:
    """LangChain's older form of the Responses API's items, and Groq's list of what it ran."""
    parts = [
        part for item in items(holder.get("tool_outputs")) for part in read_block(members(item))
    ]
    for call in map(members, items(holder.get("executed_tools"))):
        if name := first_text(call, "name", "type"):
            arguments = as_arguments(first(call, "arguments"))
            parts.append(ToolRequest(name, None, arguments, Runner.PROVIDER))
            parts.append(ToolResponse(None, as_traced(first(call, "output")), False))
        else:
            parts.append(Unknown("a tool call with no name"))
    cited = [
        members(each.get("url_citation")) for each in map(members, items(holder.get("annotations")))
    ]
    if urls := [each.get("url") for each in cited if each]:
        # Chat Completions shows a search only by the pages that the answer cites.
        parts.append(ToolRequest("web_search", None, {}, Runner.PROVIDER))
        parts.append(ToolResponse(None, as_traced(urls), False))
    return parts


def flattened(span: Span, *prefixes: str) -> list[Any]:
    """The messages that are spelled out in numbered attributes, under the first such prefix."""
    for prefix in prefixes:
        if found := unflatten(span.attributes, prefix):
            return [each for each in found if each != HIDDEN]
    return []
