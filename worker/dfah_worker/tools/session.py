"""Runs an agent's tools and records each call as hashes."""

import asyncio
import threading
from collections.abc import Callable, Mapping
from concurrent import futures
from time import perf_counter, sleep
from typing import Any, NamedTuple, NoReturn

from msgspec import Struct

from dfah_protocol.canonical import bytes_hash, content_hash, encode_plain, to_plain
from dfah_protocol.errors import AgentContractError, ToolExecutionError
from dfah_protocol.frozen import EMPTY, freeze
from dfah_protocol.paths import identifying
from dfah_protocol.records.base import unchecked_copy
from dfah_protocol.records.episode import ToolCall, Trajectory
from dfah_protocol.records.suite import ToolSpec
from dfah_protocol.states import ChannelState, ToolExecutionState
from dfah_worker.threads import in_thread
from dfah_worker.tools.call_limit import CallLimit
from dfah_worker.tools.exchanges import CodeError, ToolExchange, is_error_result
from dfah_worker.tools.spans import UNKNOWN_TOOL, describe_call, tool_span, tracer_for_live_spans

_EMPTY_RESULTS = frozenset({b"null", b'""', b"[]", b"{}"})
_UNHASHABLE_ARGUMENTS = content_hash("arguments with no JSON form")
_LATE_CALLS_REFUSED = 8
_LATE_PAUSE_S = 0.5
_ENDED = "this episode has ended, so its tools can no longer be called"
_NO_CALLS = Trajectory(state=ChannelState.OBSERVED_EMPTY)
_BLANK_CALL = ToolCall(name="blank", execution_state=ToolExecutionState.REQUESTED)


class ToolDefinition(NamedTuple):
    spec: ToolSpec
    function: Callable[..., Any]
    is_async: bool


class _Request(Struct, gc=False):
    name: str
    arguments_hash: str
    captured_arguments: Mapping[str, Any] | None
    call_id: str

    def record(
        self,
        execution_state: ToolExecutionState,
        result_state: ChannelState,
        output_hash: str | None = None,
        latency_ms: float | None = None,
    ) -> ToolCall:
        return unchecked_copy(
            _BLANK_CALL,
            name=self.name,
            arguments=freeze(self.captured_arguments) if self.captured_arguments else EMPTY,
            arguments_hash=self.arguments_hash,
            arguments_redacted=self.captured_arguments is None,
            call_id=self.call_id,
            output_hash=output_hash,
            result_state=result_state,
            execution_state=execution_state,
            latency_ms=latency_ms,
        )

    def record_failure(self, started: float) -> ToolCall:
        latency_ms = (perf_counter() - started) * 1000
        return self.record(ToolExecutionState.ERROR, ChannelState.MALFORMED, None, latency_ms)


class EpisodeOver(BaseException):
    """Ends a thread that goes on calling tools after its episode. It passes `except Exception`."""


class ToolSession:
    """The tool calls of one episode, in the order they were requested."""

    def __init__(
        self,
        *,
        definitions: Mapping[str, ToolDefinition],
        id_prefix: str,
        capture_arguments: bool,
        otel: bool,
    ) -> None:
        self._definitions = definitions
        self._id_prefix = id_prefix
        self._capture_arguments = capture_arguments
        self._calls: list[_Request | ToolCall] = []
        # By a call's position, how many later calls were made without its result.
        self._overlaps: dict[int, int] = {}
        # The tool and the cause, for each failed call that has one.
        self._failure_causes: tuple[tuple[str, str], ...] = ()
        self._is_closed = False
        self._late_calls = 0
        # The content of each call, kept only where a scorer or a transcript needs it.
        self._exchanges: list[ToolExchange] | None = None
        self._ignored: tuple[str, ...] = ()
        self._limit: CallLimit | None = None
        self._loop = asyncio._get_running_loop()
        if otel:
            self._tracer = tracer_for_live_spans()
            self.call = self._call_in_span  # type: ignore[method-assign]

    def follow(self, ignored_arguments: tuple[str, ...], limit: CallLimit) -> None:
        """Apply a plan's rules. A captured call keeps its full hash until it is stored."""
        self._ignored = () if self._capture_arguments else ignored_arguments
        self._limit = limit

    def keep_content(self) -> list[ToolExchange]:
        """Call it before the first call. The list fills as they are made."""
        self._exchanges = []
        return self._exchanges

    def reroute(self, change: Callable[[ToolDefinition], ToolDefinition]) -> None:
        """Put something in the place of each tool, for this episode only."""
        self._definitions = {name: change(real) for name, real in self._definitions.items()}

    def _expect_together(self, count: int) -> None:
        """The next calls were asked for at once, so none rests on another, however quick."""
        first = len(self._calls)
        self._overlaps |= {first + at: count - 1 - at for at in range(count - 1)}

    async def call(self, name: str, /, **arguments: Any) -> Any:
        """Validate the arguments, run the tool, and return what it returned.

        Raises ToolExecutionError for an unknown tool, arguments that break the schema, a tool that
        raises, and a result with no stable JSON form. A result with MCP's error flag is returned,
        but recorded as a failed call.
        """
        if self._is_closed:
            await self._hold_back()
        if self._limit is not None:
            self._limit.count()
        position = len(self._calls)
        request, definition = self._admit(name, arguments)
        started = perf_counter()
        try:
            if definition.is_async:
                result = await definition.function(**arguments)
            else:
                result = await in_thread(definition.function, **arguments)
            encoded = encode_plain(plain := to_plain(result))
        except Exception as error:
            if self._exchanges is not None:
                self._exchanges[position].fail(error)
            if isinstance(error, CodeError):
                self._failure_causes += ((request.name, error.cause),)
            self._calls[position] = request.record_failure(started)
            raise ToolExecutionError(f"tool {name!r} failed: {type(error).__name__}") from error
        if is_error_result(plain):
            if self._exchanges is not None:
                self._exchanges[position].fail_with_result(plain)
            self._calls[position] = request.record_failure(started)
            return result
        if self._exchanges is not None:
            self._exchanges[position].succeed(plain)
        if later := len(self._calls) - 1 - position:
            self._overlaps[position] = max(later, self._overlaps.get(position, 0))
        is_empty = encoded in _EMPTY_RESULTS if len(encoded) < 5 else False
        self._calls[position] = request.record(
            ToolExecutionState.EXECUTED,
            ChannelState.OBSERVED_EMPTY if is_empty else ChannelState.OBSERVED_NONEMPTY,
            bytes_hash(encoded),
            (perf_counter() - started) * 1000,
        )
        return result

    async def _call_in_span(self, name: str, /, **arguments: Any) -> Any:
        position = len(self._calls)
        with tool_span(self._tracer, name if name in self._definitions else UNKNOWN_TOOL) as span:
            try:
                return await type(self).call(self, name, **arguments)
            finally:
                made = self._calls[position : position + 1]
                if made and isinstance(made[0], ToolCall):
                    describe_call(span, made[0].execution_state, made[0].result_state)
                else:
                    describe_call(span, ToolExecutionState.REQUESTED, ChannelState.UNAVAILABLE)

    def call_sync(self, name: str, /, **arguments: Any) -> Any:
        """`call`, for a synchronous agent."""
        if asyncio._get_running_loop() is not None:
            raise AgentContractError("call_sync blocks; in an async agent, use `await call(...)`")
        if self._loop is None:
            return asyncio.run(self.call(name, **arguments))
        if not self._is_closed:
            pending = asyncio.run_coroutine_threadsafe(self.call(name, **arguments), self._loop)
            # The loop stops with the run, and then nothing would end this wait.
            while not pending.done() and (self._loop.is_running() or not self._is_closed):
                futures.wait([pending], _LATE_PAUSE_S)
            if pending.done() and not pending.cancelled():
                return pending.result()
        return self._stop_thread()

    def _stop_thread(self) -> NoReturn:
        """As `_hold_back`, but a thread that the program waits for at its exit has to end."""
        self._late_calls += 1
        if self._late_calls <= _LATE_CALLS_REFUSED:
            raise ToolExecutionError(_ENDED)
        if threading.current_thread().daemon:
            threading.Event().wait()
        sleep(_LATE_PAUSE_S)
        raise EpisodeOver(_ENDED)

    async def _hold_back(self) -> None:
        """Park an agent that catches everything and tries again, or it would spin and spend."""
        self._late_calls += 1
        loop = asyncio._get_running_loop() or self._loop
        if self._late_calls > _LATE_CALLS_REFUSED and loop is not None:
            await loop.create_future()

    def _admit(self, name: str, arguments: dict[str, Any]) -> tuple[_Request, ToolDefinition]:
        if self._is_closed:
            raise ToolExecutionError(_ENDED)
        try:
            plain = to_plain(arguments)
            identity = identifying(name, plain, self._ignored) if self._ignored else plain
            arguments_hash, problem = bytes_hash(encode_plain(identity)), None
        except (ValueError, RecursionError) as error:
            plain, arguments_hash, problem = None, _UNHASHABLE_ARGUMENTS, str(error)
        request = _Request(
            str.__str__(name) if isinstance(name, str) and name else "unnamed",
            arguments_hash,
            plain if self._capture_arguments else None,
            f"{self._id_prefix}-{len(self._calls):04d}",
        )
        if self._exchanges is not None:
            self._exchanges.append(
                ToolExchange(request.name, plain, error=ToolExecutionState.REJECTED)
            )
        definition = self._definitions.get(name)
        if definition is None:
            self._calls.append(
                request.record(ToolExecutionState.REJECTED, ChannelState.UNAVAILABLE)
            )
            raise ToolExecutionError(f"no tool named {name!r} is registered")
        if problem := problem or definition.spec.argument_problem(plain):
            self._calls.append(request.record(ToolExecutionState.REJECTED, ChannelState.MALFORMED))
            raise ToolExecutionError(f"tool {name!r} was not run: {problem}")
        self._calls.append(request)
        if self._exchanges is not None:
            self._exchanges[-1].error = ToolExecutionState.REQUESTED
        return request, definition

    @property
    def calls(self) -> tuple[ToolCall, ...]:
        return tuple(
            [
                call.record(ToolExecutionState.REQUESTED, ChannelState.UNAVAILABLE)
                if isinstance(call, _Request)
                else call
                for call in self._calls
            ]
        )

    def trajectory(self) -> Trajectory:
        if not self._calls:
            return _NO_CALLS
        return unchecked_copy(
            _NO_CALLS, state=ChannelState.OBSERVED_NONEMPTY, tool_calls=self.calls
        )

    def close(self) -> None:
        self._is_closed = True
