"""`traced_agent`: an agent made of a function from a case's input to its answer."""

import re
import sys
from collections.abc import Callable
from functools import cached_property, partial, update_wrapper
from typing import TYPE_CHECKING, Any, Concatenate, overload

from msgspec.structs import replace

from dfah_protocol.agent_kinds import TRACED, Abilities
from dfah_protocol.canonical import to_plain
from dfah_protocol.errors import AgentContractError, ConfigurationError, ToolExecutionError
from dfah_protocol.records.episode import AgentResult
from dfah_protocol.records.manifest import Manifest
from dfah_protocol.records.suite import Case, Suite
from dfah_worker.agents.conversation_parameters import REMEDY, ConversationParameters
from dfah_worker.agents.interface import BaseAgent, RunContext
from dfah_worker.agents.manifests import build_manifest
from dfah_worker.agents.observed import UNSPECIFIED, needs_decision, observed_result
from dfah_worker.state.hooks import Hooks, checked_hooks
from dfah_worker.threads import in_thread, is_async
from dfah_worker.tools.recorded_tool import follows_unrecorded_call
from dfah_worker.tools.spans import note_tool_starts
from dfah_worker.tools.watched import watch_calls

if TYPE_CHECKING:
    from opentelemetry.trace import TracerProvider

    from dfah_worker.agents.traced.code import Implementation

_Function = Callable[Concatenate[Any, ...], Any]
# As frameworks name a model. Elsewhere a colon is part of the name, as in llama3:8b.
_WITH_PROVIDER = re.compile(
    r"(openai|anthropic|google|azure|bedrock|groq|ollama|openrouter)(?:[-_][a-z_-]+)?:(.+)"
)
_ONE_LOOP_REMEDY = (
    "the agent's client was used from several event loops, as asyncio.run does; "
    "make the function `async def`, and await the framework's own async call, "
    "or create the client inside the function"
)
# Stands in a manifest until the agent is given a suite.
_NO_SUITE = Suite(
    suite_id="unbound",
    suite_version="0.0.0",
    decisions=("yes", "no"),
    cases=(Case(case_id="none", input=None),),
)


class TracedAgent(BaseAgent):
    """It can still be called like the function that it wraps."""

    conversation_remedy = REMEDY

    def __init__(
        self,
        function: _Function,
        manifest: Callable[[str], Manifest],
        implementation_hash: str | None,
        suite: Suite | None,
        tracer_provider: "TracerProvider | None",
        hooks: Hooks | None = None,
    ) -> None:
        update_wrapper(self, function, updated=())
        self.suite = suite
        self.hooks = checked_hooks(hooks)
        self._function = function
        self._parameters = ConversationParameters(function, positional=1)
        self._build_manifest = manifest
        self._manifest: Manifest | None = None
        self._given_hash = implementation_hash
        self._implementation: Implementation | None = None
        self._runs_under_way = 0
        self._tracer_provider = tracer_provider

    @property
    def manifest(self) -> Manifest:
        # Built on first use, so that a program which only calls the function pays nothing.
        if self._manifest is None or not self._runs_under_way:
            code = self._given_hash or self._code().hash()
            if self._manifest is None or self._manifest.implementation_hash != code:
                self._manifest = self._build_manifest(code)
        return self._manifest

    @property
    def abilities(self) -> Abilities:
        return self._parameters.added_to(TRACED.abilities)

    @property
    def display_name(self) -> str:
        return getattr(self._function, "__qualname__", str(TRACED.adapter))

    def _code(self) -> "Implementation":
        from dfah_worker.agents.traced.code import Implementation

        self._implementation = self._implementation or Implementation(self._function)
        return self._implementation

    @cached_property
    def local_functions(self) -> frozenset[str] | None:  # type: ignore[override]
        from dfah_worker.mcp_tools.clients import local_functions
        from dfah_worker.projects.modules import project_of

        return local_functions(project_of(self._code().module_name))

    def before_set_up(self) -> None:
        # A library may be the client. Its failed calls are seen all the same.
        if self.local_functions is not None or "mcp" in sys.modules:
            from dfah_worker.mcp_tools.playback import intercept_sdk

            intercept_sdk()

    async def start(self) -> None:
        self.before_set_up()  # A child process runs no set-up.
        self._runs_under_way += 1

    async def stop(self) -> None:
        self._runs_under_way -= 1
        if self._implementation is not None and not self._runs_under_way:
            self._implementation.note_end_of_run()

    def __call__(self, *arguments: Any, **keywords: Any) -> Any:
        return self._function(*arguments, **keywords)

    async def arun(self, case: Case, context: RunContext) -> AgentResult:
        from dfah_tracing.capture import capturing
        from dfah_tracing.model_turns import turns_of_spans
        from dfah_tracing.partial import calls_shown
        from dfah_tracing.reader import read_episode
        from dfah_tracing.runs import Unavailable
        from dfah_worker.agents.traced.guard import ToolCallGuard, ended_in_tool_error
        from dfah_worker.agents.traced.shared_loop import call_with_shared_loop

        # A copy of its own, which the agent may change without touching the next replay.
        given = to_plain(case.input)
        function = partial(self._function, **self._parameters.keywords(context))
        with capturing(self._tracer_provider, ToolCallGuard(context._call_limit)) as capture:
            watch_calls(lambda: calls_shown(capture.spans + capture.unfinished_spans))
            if context._messages is not None:
                context._messages.follow(
                    lambda: turns_of_spans(capture.spans + capture.unfinished_spans)
                )
            try:
                if is_async(self._function):
                    answer = await function(given)
                else:
                    answer = await in_thread(call_with_shared_loop, function, given)
            except Exception as error:
                if follows_unrecorded_call(error):
                    seen = observed_result(self.manifest, "", read_episode(capture.spans))
                    if seen.problem is None:
                        return replace(seen, cut_short="left_recording")
                if ended_in_tool_error(capture.spans):
                    raise ToolExecutionError(f"a tool failed: {type(error).__name__}") from error
                if _mixed_event_loops(error):
                    raise AgentContractError(_ONE_LOOP_REMEDY) from error
                raise
        run = Unavailable.PARTIAL_RUN if capture.has_work_under_way else read_episode(capture.spans)
        if not isinstance(run, Unavailable):
            note_tool_starts([call.started_ns for call in run.calls or ()])
        return observed_result(self.manifest, answer, run, needs_decision(case, context))


def _mixed_event_loops(error: BaseException) -> bool:
    causes = filter(None, (error, error.__cause__, error.__cause__ and error.__cause__.__cause__))
    signs = ("different event loop", "different loop", "Event loop is closed")
    return any(
        isinstance(cause, RuntimeError) and sign in str(cause) for cause in causes for sign in signs
    )


@overload
def traced_agent(
    function: _Function,
    *,
    model: str | None = None,
    provider: str | None = None,
    suite: Suite | None = None,
    implementation_hash: str | None = None,
    tracer_provider: "TracerProvider | None" = None,
    hooks: Hooks | None = None,
) -> TracedAgent: ...


@overload
def traced_agent(
    function: None = None,
    *,
    model: str | None = None,
    provider: str | None = None,
    suite: Suite | None = None,
    implementation_hash: str | None = None,
    tracer_provider: "TracerProvider | None" = None,
    hooks: Hooks | None = None,
) -> Callable[[_Function], TracedAgent]: ...


def traced_agent(
    function: _Function | None = None,
    *,
    model: str | None = None,
    provider: str | None = None,
    suite: Suite | None = None,
    implementation_hash: str | None = None,
    tracer_provider: "TracerProvider | None" = None,
    hooks: Hooks | None = None,
) -> TracedAgent | Callable[[_Function], TracedAgent]:
    """Make an agent of a function from a case's input to text or a typed label.

    The tool path is read from the OpenTelemetry spans that the function causes. `provider` and
    `model` are pinned, and select the price. Give `tracer_provider` only if the instrumentation
    writes to another than the global one.
    """
    if suite is not None and not isinstance(suite, Suite):
        raise ConfigurationError("traced_agent takes a Suite; read a file with dfah.Suite.load")
    if named := _WITH_PROVIDER.fullmatch(model or ""):
        provider, model = provider or named[1], named[2]

    def manifest(code: str) -> Manifest:
        return build_manifest(
            suite or _NO_SUITE,
            provider=provider or UNSPECIFIED,
            model=model or UNSPECIFIED,
            adapter=str(TRACED.adapter),
            request_parameters={},
            implementation_hash=code,
        )

    def wrap(wrapped: _Function) -> TracedAgent:
        if not callable(wrapped):
            raise ConfigurationError(
                f"traced_agent takes a function, not {type(wrapped).__name__}; "
                "write one that runs your agent on an input and returns its answer"
            )
        return TracedAgent(wrapped, manifest, implementation_hash, suite, tracer_provider, hooks)

    return wrap if function is None else wrap(function)
