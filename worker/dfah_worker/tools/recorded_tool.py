"""Answers an agent's tools from its case's recording, so that only read-only ones really run."""

import ast
import inspect
import json
import textwrap
from collections.abc import Awaitable, Callable, Iterable
from contextvars import ContextVar
from functools import cache, partial, wraps
from typing import Any, NoReturn, TypeVar, overload

from dfah_protocol.canonical import to_plain
from dfah_protocol.errors import AgentContractError, ConfigurationError
from dfah_protocol.formats.recording import RecordedCall
from dfah_protocol.recording import (
    RECORD_OR_LIST,
    LeftRecordingError,
    unsafe_tools,
    unsafe_tools_refusal,
)
from dfah_protocol.records.episode import AgentResult
from dfah_protocol.states import ToolExecutionState
from dfah_tracing.replays import current_run
from dfah_worker.provider_errors import provider_failure
from dfah_worker.threads import in_thread, is_async
from dfah_worker.tools.recording_lookup import RecordingLookup, perform, same_value
from dfah_worker.tools.session import ToolDefinition, ToolSession
from dfah_worker.tools.strays import may_be_replay, shadow_replay

_Function = TypeVar("_Function", bound=Callable[..., Any])

_current: ContextVar[RecordingLookup | None] = ContextVar("dfah_playback", default=None)
_recorded_tools: dict[str, list[Callable[..., Any]]] = {}
# The tools that MCP servers have listed to this process.
_server_tools: set[str] = set()


class _UnsafeTool(BaseException):
    """Passes the `except Exception` with which frameworks shield themselves from tracing."""


@overload
def recorded_tool(function: _Function, *, name: str | None = None) -> _Function: ...


@overload
def recorded_tool(*, name: str | None = None) -> Callable[[_Function], _Function]: ...


def recorded_tool(function: Any = None, *, name: str | None = None) -> Any:
    """In a shadow replay, answer this tool from the recording. Anywhere else, run it as it is.

    `name` is the tool's name as the model knows it, if that is not the function's.
    """
    if function is None:
        return partial(recorded_tool, name=name)
    if not inspect.isroutine(function):
        raise ConfigurationError(
            f"recorded_tool takes a function, not {type(function).__name__}; "
            "put it directly above the def, below the framework's decorator"
        )
    tool, signature = name or function.__name__, inspect.signature(function)
    _recorded_tools.setdefault(tool, []).append(function)

    @wraps(function)
    def answer(*args: Any, **kwargs: Any) -> Any:
        call = _recorded_call(tool, signature, args, kwargs)
        return function(*args, **kwargs) if call is None else _as_declared(call, signature)

    @wraps(function)
    async def answer_async(*args: Any, **kwargs: Any) -> Any:
        call = _recorded_call(tool, signature, args, kwargs)
        return await function(*args, **kwargs) if call is None else _as_declared(call, signature)

    return answer_async if is_async(function) else answer


def _recorded_call(
    tool: str, signature: inspect.Signature, args: tuple[Any, ...], kwargs: dict[str, Any]
) -> RecordedCall | None:
    if (lookup := _current.get()) is not None:
        return lookup.take(tool, partial(_was_given, signature.bind(*args, **kwargs)))
    _refuse_stray(tool)
    return None


def has_recording() -> bool:
    return _current.get() is not None


def note_server_tools(names: Iterable[str]) -> None:
    _server_tools.update(names)


def recorded_server_call(tool: str, arguments: dict[str, Any]) -> RecordedCall | None:
    """The answer to an agent's own MCP call. None if the call is to reach its server."""
    if (lookup := _current.get()) is None:
        _refuse_stray(tool)
        return None
    if lookup.local_functions is None:  # Another agent in this process is the MCP client.
        return None
    recording = lookup.recording
    known = {*recording.tools, *recording.read_only, *(call.name for call in recording.calls)}
    if tool not in known | lookup.announced:
        # The agent's code makes it, so a made-up answer would change a run without showing in it.
        _stop(lookup, {tool})
    return lookup.take(tool, lambda was, ignored: same_value(was, arguments, ignored))


def _refuse_stray(tool: str) -> None:
    if current_run.get() is None and may_be_replay():
        raise AgentContractError(
            f"tool {tool!r} was not run: it was called outside any episode's context while a "
            "shadow replay is under way; start threads with contextvars.copy_context().run"
        )


def _was_given(
    bound: inspect.BoundArguments, recorded: dict[str, Any], ignored: frozenset[str]
) -> bool:
    """Frameworks fill in defaults, inject their context, and gather arguments into one model."""
    bound.apply_defaults()
    parameters, given = bound.signature.parameters, dict(bound.arguments)
    for name, parameter in parameters.items():
        if parameter.kind is parameter.VAR_KEYWORD:
            given.update(given.pop(name))
    if not recorded.keys() - ignored <= given.keys():
        return any(same_value(recorded, value, ignored) for value in given.values())
    return all(
        same_value(recorded[name], value, ignored)
        if name in recorded
        else name in parameters and not _was_chosen(parameters[name], value)
        for name, value in given.items()
        if name not in ignored
    )


def _was_chosen(parameter: inspect.Parameter, value: Any) -> bool:
    """Whether the model gave a value for a parameter that the recorded call left out."""
    # Had a required parameter been the model's to give, the recorded call would have it.
    if parameter.default is parameter.empty:
        return False
    try:
        # pydantic's Field(default=...) stands in the place of the default.
        default = getattr(parameter.default, "default", parameter.default)
        return bool(to_plain(value) != to_plain(default))
    except (ValueError, RecursionError):
        return False


def _as_declared(call: RecordedCall, signature: inspect.Signature) -> Any:
    # A trace does not tell JSON text from the value that it spells.
    result = perform(call)
    if signature.return_annotation in (str, "str") and not isinstance(result, str):
        return json.dumps(result, ensure_ascii=False)
    return result


@cache
def _is_bypassed(function: Callable[..., Any]) -> bool:
    """A decorator below ours may have handed the real function to the framework already."""
    try:
        definition = ast.parse(textwrap.dedent(inspect.getsource(function))).body[0]
    except (OSError, TypeError, SyntaxError):
        return False
    outer = getattr(definition, "decorator_list", [])[:-1]
    return any(recorded_tool.__name__ in ast.unparse(decorator) for decorator in outer)


def recorded_tool_names() -> frozenset[str]:
    """The tools in this process that are sure to go through `recorded_tool`."""
    return frozenset(
        name for name, functions in _recorded_tools.items() if not any(map(_is_bypassed, functions))
    )


def follows_unrecorded_call(error: BaseException) -> bool:
    """Whether the agent itself failed, after a call that its recording lacks."""
    if (lookup := _current.get()) is None or not lookup.has_lacked:
        return False
    return not isinstance(error, AgentContractError) and not provider_failure(error)


def guard(name: str) -> None:
    """Call it when a framework is about to run a tool. It stops one that no trace had shown."""
    if (lookup := _current.get()) is None:
        return
    lookup.announced.add(name)
    if name not in (*lookup.recording.read_only, *recorded_tool_names(), *_from_servers(lookup)):
        _stop(lookup, {name})


def guard_known_tools() -> None:
    """Call it when the model is called. By then an MCP client has listed its servers' tools."""
    if (lookup := _current.get()) is None or not lookup.unproven:
        return
    if unsafe := lookup.unproven - _from_servers(lookup):
        _stop(lookup, unsafe)
    lookup.unproven.clear()


def _from_servers(lookup: RecordingLookup) -> set[str]:
    return set() if lookup.local_functions is None else _server_tools - lookup.local_functions


def _stop(lookup: RecordingLookup, names: set[str]) -> NoReturn:
    lookup.stopped |= names
    raise _UnsafeTool(*names)


def _from_recording(lookup: RecordingLookup, real: ToolDefinition) -> ToolDefinition:
    async def answer(**arguments: Any) -> Any:
        plain = to_plain(arguments)
        call = lookup.take(real.spec.name, lambda was, ignored: same_value(was, plain, ignored))
        if call is not None:
            return perform(call)
        if real.is_async:
            return await real.function(**arguments)
        return await in_thread(real.function, **arguments)

    return ToolDefinition(real.spec, answer, True)


def _refusal(lookup: RecordingLookup) -> AgentContractError:
    text = unsafe_tools_refusal(lookup.stopped)
    if lookup.local_functions is not None and lookup.stopped - _server_tools:
        text += (
            ". An MCP server's tool needs neither, if it keeps the server's name for it, with no "
            "prefix, and is not listed before dfah loads the agent"
        )
    return AgentContractError(text)


def _check_nothing_ran(result: object, lookup: RecordingLookup) -> None:
    if lookup.stopped:
        raise _refusal(lookup)
    if isinstance(result, AgentResult):
        calls = result.trajectory.tool_calls
        executed = {c.name for c in calls if c.execution_state is ToolExecutionState.EXECUTED}
        for name in executed - lookup.asked_for - set(lookup.recording.read_only):
            raise AgentContractError(
                f"tool {name!r} did not go through the recording; {RECORD_OR_LIST}"
            )


async def run_with_lookup(
    run_agent: Callable[[], Awaitable[AgentResult]],
    lookup: RecordingLookup,
    session: ToolSession | None,
    declared_tools: Iterable[str],
) -> AgentResult:
    if session is not None:
        session.reroute(partial(_from_recording, lookup))
    elif names := unsafe_tools(lookup.recording, declared_tools, recorded_tool_names()):
        if refused := names if lookup.local_functions is None else names & lookup.local_functions:
            raise AgentContractError(unsafe_tools_refusal(refused))
        lookup.unproven = names
    # Each episode is a task of its own, so the variable ends with it.
    _current.set(lookup)
    try:
        with shadow_replay():
            result = await run_agent()
    except (Exception, _UnsafeTool, BaseExceptionGroup) as error:
        if lookup.stopped:
            raise _refusal(lookup) from None
        if follows_unrecorded_call(error):
            raise LeftRecordingError("it failed after a call that the recording lacks") from error
        raise
    _check_nothing_ran(result, lookup)
    return result
