"""Answers from a recording the calls that an agent makes through the official SDK.

Frameworks all end in its ClientSession, so that is the one place to stand in.
"""

import contextvars
from functools import cache, wraps
from typing import Any

from dfah_protocol.formats.recording import RecordedCall
from dfah_tracing.capture import note_under_current_span
from dfah_tracing.mcp_requests import CALL, METHOD
from dfah_worker.mcp_tools.results import revived_result
from dfah_worker.tools.recorded_tool import note_server_tools, recorded_server_call

_output_schemas: dict[str, Any] = {}
_goes_to_server: contextvars.ContextVar[bool] = contextvars.ContextVar(
    "dfah_mcp_goes_to_server", default=False
)


def own_request() -> contextvars.Context:
    """The context for a request of ours, which has been past the recording already."""
    context = contextvars.Context()
    context.run(_goes_to_server.set, True)
    return context


def intercept_sdk() -> None:
    """Outside a replay from a recording, every request goes on to its server unchanged."""
    try:
        from mcp import ClientSession
    except ImportError:  # Then no server lists a tool, and each is refused as any other is.
        return
    _intercept(ClientSession)


@cache
def _intercept(session: Any) -> None:
    call_tool = session.call_tool

    @wraps(call_tool)
    async def answer(self: Any, name: str, arguments: Any = None, *more: Any, **named: Any) -> Any:
        # Above the SDK's check of a result against its schema, which a trace may not satisfy.
        if (result := _answer(name, arguments)) is not None:
            return _noted(name, result)
        token = _goes_to_server.set(True)
        try:
            return _noted(name, await call_tool(self, name, arguments, *more, **named))
        finally:
            _goes_to_server.reset(token)

    session.call_tool = answer
    session.send_request = _watching(session.send_request)
    if hasattr(session, "request"):
        session.request = _watching(session.request)


def _watching(send: Any) -> Any:
    """Listings show which tools are a server's. A call may also be sent as a bare request."""

    @wraps(send)
    async def watch(self: Any, *given: Any, **named: Any) -> Any:
        first, *rest = [*given, *named.values()]
        request = getattr(first, "root", first)  # Version 1 wraps it.
        method = getattr(request, "method", None) or getattr(request, "name", None)
        if method == CALL and not _goes_to_server.get():
            params = getattr(request, "params", None) or rest[0]
            if (result := _answer(params.name, params.arguments)) is None:
                result = await send(self, *given, **named)
            return _noted(params.name, result)
        result = await send(self, *given, **named)
        if method == "tools/list" and not _goes_to_server.get():
            for tool in result.tools:
                _output_schemas[tool.name] = tool.model_dump(by_alias=True).get("outputSchema")
            note_server_tools(tool.name for tool in result.tools)
        return result

    return watch


def _answer(name: str, arguments: Any) -> Any:
    if _goes_to_server.get() or (call := recorded_server_call(name, arguments or {})) is None:
        return None
    from mcp.types import CallToolResult

    fields = revived_result(_told(call), _output_schemas.get(name), has_failed=bool(call.error))
    return CallToolResult.model_validate(fields)


def _noted(name: str, result: Any) -> Any:
    """A framework's span may not show a failure, and version 1 of the SDK writes no span."""
    has_failed = getattr(result, "is_error", None) or getattr(result, "isError", None)
    failure = {"error.type": "tool_error"} if has_failed else {}
    note_under_current_span(f"{CALL} {name}", {METHOD: CALL, **failure})
    return result


def _told(call: RecordedCall) -> Any:
    return call.error.message if call.error and call.result is None else call.result
