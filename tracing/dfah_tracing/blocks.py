"""The blocks of a message, and the items of a reply, as providers and frameworks write them.

Every block is either understood or reported as unknown, since an unknown one may be a tool call.
"""

from collections.abc import Mapping
from enum import Enum, auto
from typing import Any, NamedTuple

from msgspec import UNSET

from dfah_tracing.values import (
    as_arguments,
    as_traced,
    decoded,
    first,
    first_text,
    is_object,
    items,
    members,
)

_TEXT = frozenset({"text", "input_text", "output_text", "refusal"})
_MEDIA = frozenset(
    {"image", "image_url", "input_image", "audio", "input_audio", "output_audio", "video"}
    | {"document", "blob", "uri", "file", "input_file", "binary", "media", "text-plain"}
    | {"image-url", "audio-url", "video-url", "document-url", "container_upload"}
    | {"inline_data", "inlineData", "file_data", "fileData"}
)
# They are neither the answer nor a call.
_ASIDES = frozenset(
    {"thinking", "redacted_thinking", "reasoning", "redacted-reasoning", "reasoning_text"}
    | {"reasoning_content", "reasoningContent", "summary_text", "thought"}
    | {"thought_signature", "thoughtSignature", "signature", "encrypted_content"}
    | {"mcp_list_tools", "mcp_approval_response", "compaction", "cachePoint"}
    | {"mcp_tool_listing", "current_time_reminder", "reasoning_deadline", "configuration_update"}
    | {"tool-approval-request", "tool-approval-response", "source", "step-start", "usage"}
)
_REQUESTS = frozenset(
    {"tool_call", "tool-call", "tool_use", "function_call", "custom_tool_call", "invalid_tool_call"}
    | {"tool_call_chunk"}
)
_PROVIDER_REQUESTS = frozenset(
    {"server_tool_call", "server_tool_use", "mcp_tool_use", "mcp_approval_request"}
    | {"server_tool_call_chunk", "mcp_server_tool_call"}
)
_RESPONSES = frozenset(
    {"tool_call_response", "server_tool_call_response", "tool_result", "tool-result", "tool-error"}
    | {"tool_search_output"}
)
_RESPONSE_ENDINGS = ("_call_output", "_tool_result")
# Bedrock and Gemini give a block no type, but one member that is named for it.
_REQUEST_MEMBERS = ("toolUse", "function_call", "functionCall")
_GEMINI_RESPONSES = ("function_response", "functionResponse")
_CODE = ("executable_code", "executableCode")
_CODE_RESULTS = ("code_execution_result", "codeExecutionResult")
_BEDROCK_CONTENT = ("text", "json", "reasoningContent", "image", "audio", "video", "document")
_CALL_MEMBERS = (*_REQUEST_MEMBERS, "toolResult", *_GEMINI_RESPONSES, *_CODE, *_CODE_RESULTS)
# What an item of the Responses API says of a built-in tool, apart from the call's arguments.
_ITEM_RESULTS = ("output", "outputs", "result", "results")
_ITEM_DETAILS = frozenset(
    {"type", "id", "call_id", "status", "index", "error", "container_id", "created_by"}
    | {"pending_safety_checks", "additional_properties", "image_id", *_ITEM_RESULTS}
)
_FAILED = ("error", "failed", "incomplete")


class Runner(Enum):
    """Who runs a tool. All but the agent do so within the model call's span."""

    AGENT = auto()
    # The model's client library, as google-genai does.
    CLIENT = auto()
    PROVIDER = auto()


class ToolRequest(NamedTuple):
    """A tool call that the model asked for."""

    name: str
    call_id: str | None
    arguments: Mapping[str, Any] | None
    runner: Runner = Runner.AGENT


def may_be_same(one: ToolRequest, other: ToolRequest) -> bool:
    if one.call_id and other.call_id:
        return (one.name, one.call_id) == (other.name, other.call_id)
    return (one.name, one.arguments) == (other.name, other.arguments)


class ToolResponse(NamedTuple):
    """What the model was told of a tool call. `result` is UNSET when it is not shown."""

    call_id: str | None
    result: Any
    # None where the form has no flag for a failure, as Chat Completions has not.
    failed: bool | None
    # Gemini may give a call no id, and names the tool in its result.
    name: str | None = None


class Media:
    """An image, audio or a file."""


class Unknown(NamedTuple):
    kind: str


Part = str | ToolRequest | ToolResponse | Media | Unknown


def read_block(block: Mapping[str, Any]) -> list[Part]:
    kind = block.get("type")
    if kind is None:
        return _untyped({key: value for key, value in block.items() if value is not None})
    if not isinstance(kind, str):
        return [Unknown("a block whose type is not text")]
    if kind in _ASIDES or block.get("thought") is True:
        return []
    if kind in _TEXT:
        return [text] if (text := first_text(block, "content", "text", "refusal")) else []
    if kind in _MEDIA:
        return [Media()]
    if kind in _REQUESTS or kind in _PROVIDER_REQUESTS:
        return [read_request(block)]
    if kind in _RESPONSES or kind.endswith(_RESPONSE_ENDINGS):
        return [_typed_response(block, kind)]
    if kind.endswith("_call"):
        return _built_in_call(block, kind)
    if kind == "non_standard":  # LangChain's wrapping of a provider's own block.
        return read_block(members(block.get("value")))
    return _untyped(block) if kind in _CALL_MEMBERS and kind in block else [Unknown(kind[:64])]


def _untyped(block: Mapping[str, Any]) -> list[Part]:
    if call := members(first(block, *_REQUEST_MEMBERS)):
        return [read_request(call)]
    if body := members(block.get("toolResult")):
        return [read_response(body, unwrap_blocks(first(body, "content")), has_flag=True)]
    if body := members(first(block, *_GEMINI_RESPONSES)):
        told = first(body, "response")
        call_id, name = first_text(body, "id"), first_text(body, "name")
        return [ToolResponse(call_id, as_traced(told), is_gemini_error(told), name)]
    if (code := first(block, *_CODE)) is not UNSET:
        arguments = {"code": members(code).get("code", code)}
        return [ToolRequest("code_execution", None, as_arguments(arguments), Runner.PROVIDER)]
    if (ran := first(block, *_CODE_RESULTS)) is not UNSET:
        outcome = first_text(members(ran), "outcome") or "OK"
        told = as_traced(members(ran).get("output", ran))
        return [ToolResponse(None, told, not outcome.endswith("OK"))]
    if not block.keys().isdisjoint(_MEDIA):
        return [Media()]
    if "text" in block or "content" in block:
        return read_block({**block, "type": "text"})
    unknown = sorted(block.keys() - _ASIDES)
    return [Unknown(str(unknown[0])[:64])] if unknown else []


def is_gemini_error(response: Any) -> bool:
    """Gemini's API has no flag: a response whose one member is `error` is a failure."""
    return members(response).keys() == {"error"}


def read_request(call: Mapping[str, Any]) -> ToolRequest | Unknown:
    function = members(first(call, "function", "custom")) or call
    # LangChain names every call to a provider's MCP server `remote_mcp`.
    name = first_text(members(call.get("extras")), "tool_name")
    name = name or first_text(function, "name", "toolName", "tool_name")
    if name is None:
        return Unknown("a tool call with no name")
    given = first(function, "arguments", "args", "input", "server_tool_call")
    # The block of a streamed call may still have its first, empty arguments.
    given = given or call.get("partial_json") or given
    is_hosted = first_text(call, "type") in _PROVIDER_REQUESTS or any(
        call.get(flag) is True for flag in ("builtin", "providerExecuted")
    )
    return ToolRequest(
        name,
        first_text(call, "call_id", "id", "toolUseId", "toolCallId"),
        # A provider writes `{}` for none. An empty text is what is left of a stream.
        None if is_hosted and given == "" else as_arguments(given),
        Runner.PROVIDER if is_hosted else Runner.AGENT,
    )


def read_response(body: Mapping[str, Any], told: Any, *, has_flag: bool = False) -> ToolResponse:
    """`has_flag` is for a form that flags a failure, and may leave the flag out otherwise."""
    ids = ("tool_call_id", "tool_use_id", "toolUseId", "toolCallId", "call_id", "id")
    result = as_traced(told)
    has_flag |= body.get("status") == "success" or any(
        is_object(each) and False in (each.get("is_error"), each.get("isError"))
        for each in (body, result)
    )
    failed = _is_flagged(body) or (False if has_flag else None)
    return ToolResponse(first_text(body, *ids), result, failed, first_text(body, "name"))


def _is_flagged(body: Mapping[str, Any]) -> bool:
    return body.get("status") in _FAILED or True in (body.get("is_error"), body.get("isError"))


def reports_error(result: Any) -> bool:
    """Whether a result is the envelope of a failure, as MCP's `isError` is.

    A `status` counts only beside a list of `content`, since a tool's own data may have one.
    """
    if isinstance(result, str):  # The repr of MCP's CallToolResult.
        return "content=[" in result and any(
            flag in result for flag in ("isError=True", "is_error=True")
        )
    if not is_object(result):
        return False
    if result.get("isError") is True or result.get("is_error") is True:
        return True
    return result.get("status") == "error" and isinstance(result.get("content"), list)


def _typed_response(block: Mapping[str, Any], kind: str) -> ToolResponse:
    told = first(block, "response", *_ITEM_RESULTS, "server_tool_call_response", "content")
    form = first_text(told, "type") if is_object(told) else None
    failed = kind == "tool-error"
    if form and kind == "tool-result":  # The Vercel AI SDK's wrapping.
        failed, told = form.startswith(("error", "execution-denied")), told.get("value", told)
    elif form and kind.endswith("_tool_result"):
        failed = form.endswith("_error")
    has_flag = kind in ("tool_result", "tool-result")
    response = read_response(block, _without_ciphertext(unwrap_blocks(told)), has_flag=has_flag)
    return response._replace(failed=failed or response.failed)


def _without_ciphertext(told: Any) -> Any:
    """Anthropic's search results carry an encrypted copy, which differs every time."""
    if not isinstance(told, list):
        return told
    return [
        {key: value for key, value in each.items() if key != "encrypted_content"}
        if is_object(each)
        else each
        for each in told
    ]


def _built_in_call(item: Mapping[str, Any], kind: str) -> list[Part]:
    """An item such as `web_search_call`. One with a `call_id` is answered by a later item."""
    present = {key: value for key, value in item.items() if value is not None}
    name = first_text(present, "name", "tool_name")
    if name is not None:
        arguments = as_arguments(first(present, "arguments", "input"))
    else:
        given = {key: value for key, value in present.items() if key not in _ITEM_DETAILS}
        if given.keys() == {"action"} and (action := members(given["action"])):
            given = {key: value for key, value in action.items() if value is not None}
            present.setdefault("results", given.pop("sources", UNSET))
        arguments = as_arguments(given)
    name = name or kind.removesuffix("_call").removesuffix("_tool")
    if call_id := first_text(present, "call_id"):
        is_hosted = kind.endswith("_tool_call") or present.get("execution") == "server"
        return [
            ToolRequest(name, call_id, arguments, Runner.PROVIDER if is_hosted else Runner.AGENT)
        ]
    approval = first_text(present, "approval_request_id")
    call_id = approval or first_text(present, "id")
    failed = "error" in present or _is_flagged(present)
    response = ToolResponse(call_id, as_traced(first(present, *_ITEM_RESULTS)), failed)
    # A call that needed approval became a step when it was asked for.
    if approval:
        return [response]
    return [ToolRequest(name, call_id, arguments, Runner.PROVIDER), response]


def is_call_block(value: Any) -> bool:
    """Only the kinds that are listed, since a user's own data may hold a `phone_call`."""
    if not is_object(value):
        return False
    if kind := first_text(value, "type"):
        return kind in _REQUESTS or kind in _PROVIDER_REQUESTS or kind in _RESPONSES
    return len(value) == 1 and next(iter(value)) in _CALL_MEMBERS


def is_aside(kind: str | None) -> bool:
    return kind in _ASIDES


def is_block(value: Any) -> bool:
    """Whether JSON that might be the user's own data is a block."""
    if not is_object(value):
        return False
    if kind := first_text(value, "type"):
        is_content = kind in _TEXT or kind in _MEDIA or kind in ("thinking", "reasoning")
    else:
        is_content = len(value) == 1 and next(iter(value)) in _BEDROCK_CONTENT
    return is_content or is_call_block(value)


def unwrap_blocks(content: Any) -> Any:
    """A tool's result without the list of content blocks that a provider's API wants around it."""
    blocks = items(decoded(content))
    if not blocks or not all(map(is_block, blocks)):
        return content
    values = [first(block, "text", "json", "content") for block in blocks]
    if UNSET in values:
        return content
    return values[0] if len(values) == 1 else values
