"""Plays a case that has a recording, so that no real tool runs unless it is listed as read-only."""

import ast
import inspect
import json
import textwrap
from collections.abc import Callable, Iterable
from contextvars import ContextVar
from functools import cache, partial, wraps
from typing import Any, TypeVar, overload

from dfah_protocol.canonical import to_plain
from dfah_protocol.errors import AgentContractError, ConfigurationError
from dfah_protocol.recording import (
    LeftRecordingError,
    RecordedCall,
    Recording,
    recording_of,
    without_recording,
)
from dfah_protocol.records.episode import AgentResult
from dfah_protocol.records.states import ToolExecutionState
from dfah_protocol.records.suite import Suite
from dfah_worker.agents import RunContext
from dfah_worker.jobs import Job, ServedAgent
from dfah_worker.playback import Playback, perform, same_value
from dfah_worker.pressure import provider_trouble
from dfah_worker.replaying import current_run
from dfah_worker.threads import in_thread, is_async
from dfah_worker.tools import ToolDefinition

_Function = TypeVar("_Function", bound=Callable[..., Any])
_REMEDY = "put @dfah.recorded_tool directly above its def, or list it in --read-only"

_current: ContextVar[Playback | None] = ContextVar("dfah_playback", default=None)
# One token for each such episode whose agent may still be running in this process.
_under_way: set[object] = set()
_routed: dict[str, list[Callable[..., Any]]] = {}


class _UnroutedTool(BaseException):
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
    _routed.setdefault(tool, []).append(function)

    @wraps(function)
    def routed(*args: Any, **kwargs: Any) -> Any:
        call = _recorded_call(tool, signature, args, kwargs)
        return function(*args, **kwargs) if call is None else _as_declared(call, signature)

    @wraps(function)
    async def routed_async(*args: Any, **kwargs: Any) -> Any:
        call = _recorded_call(tool, signature, args, kwargs)
        return await function(*args, **kwargs) if call is None else _as_declared(call, signature)

    return routed_async if is_async(function) else routed


def _recorded_call(
    tool: str, signature: inspect.Signature, args: tuple[Any, ...], kwargs: dict[str, Any]
) -> RecordedCall | None:
    if (playback := _current.get()) is not None:
        return playback.take(tool, partial(_was_given, signature.bind(*args, **kwargs)))
    if _under_way and current_run.get() is None:
        # It may belong to a shadow replay, by way of a thread that did not inherit the context.
        raise AgentContractError(
            f"tool {tool!r} was not run: it was called outside any episode's context while a "
            "shadow replay is under way; start threads with contextvars.copy_context().run"
        )
    return None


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


def _is_safe(name: str, recording: Recording) -> bool:
    return name in recording.read_only or (
        name in _routed and not any(map(_is_bypassed, _routed[name]))
    )


def _unrouted(recording: Recording, declared: Iterable[str]) -> set[str]:
    known = {*declared, *(recording.tools or (call.name for call in recording.calls))}
    return {name for name in known if not _is_safe(name, recording)}


def _refusal(names: Iterable[str]) -> str:
    listed = ", ".join(map(repr, sorted(names)))
    return f"a shadow replay would really run {listed}; for each, {_REMEDY}"


def require_routed(served: ServedAgent, suite: Suite) -> None:
    """Refuse an agent that runs its own tools, unless each is routed or listed."""
    if served.tools is not None:
        return
    declared = [spec.name for spec in suite.tools]
    recordings = filter(None, map(recording_of, suite.cases))
    if names := {name for each in recordings for name in _unrouted(each, declared)}:
        raise ConfigurationError(_refusal(names))


def is_replaying_recording() -> bool:
    return _current.get() is not None


def follows_unrecorded_call(error: BaseException) -> bool:
    """Whether the agent itself failed, after a call that its recording lacks."""
    if (playback := _current.get()) is None or not playback.has_lacked:
        return False
    return not isinstance(error, AgentContractError) and not provider_trouble(error)


def guard(name: str) -> None:
    """Call it when a framework is about to run a tool. It stops one that no trace had shown."""
    if (playback := _current.get()) is not None and not _is_safe(name, playback.recording):
        playback.stopped.add(name)
        raise _UnroutedTool(name)


def _from_recording(playback: Playback, real: ToolDefinition) -> ToolDefinition:
    async def answer(**arguments: Any) -> Any:
        plain = to_plain(arguments)
        call = playback.take(real.spec.name, lambda was, ignored: same_value(was, plain, ignored))
        if call is not None:
            return perform(call)
        if real.is_async:
            return await real.function(**arguments)
        return await in_thread(real.function, **arguments)

    return ToolDefinition(real.spec, answer, True)


def _check_nothing_ran(result: object, playback: Playback) -> None:
    if playback.stopped:
        raise AgentContractError(_refusal(playback.stopped))
    if isinstance(result, AgentResult):
        calls = result.trajectory.tool_calls
        executed = {c.name for c in calls if c.execution_state is ToolExecutionState.EXECUTED}
        for name in executed - playback.asked_for - set(playback.recording.read_only):
            raise AgentContractError(f"tool {name!r} did not go through the recording; {_REMEDY}")


async def play_recorded(job: Job, context: RunContext, recording: Recording) -> AgentResult:
    """Call the agent on the case without its recording, and answer its tools from that."""
    playback = Playback(recording, job.stage.design.ignore_arguments)
    if context.tools is not None:
        context.tools.reroute(partial(_from_recording, playback))
    elif names := _unrouted(recording, job.stage.tool_specs):
        raise AgentContractError(_refusal(names))
    # Each episode is a task of its own, so the variable ends with it.
    _current.set(playback)
    _under_way.add(token := object())
    try:
        result = await job.stage.served.agent.arun(without_recording(job.case), context)
    except (Exception, _UnroutedTool, BaseExceptionGroup) as error:
        # Not on a cancellation: an agent that timed out may live on in its thread.
        _under_way.discard(token)
        if playback.stopped:
            raise AgentContractError(_refusal(playback.stopped)) from None
        if follows_unrecorded_call(error):
            raise LeftRecordingError("it failed after a call that the recording lacks") from error
        raise
    _under_way.discard(token)
    _check_nothing_ran(result, playback)
    return result
