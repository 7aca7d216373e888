"""Makes an adapter of a function."""

from collections.abc import Awaitable, Callable
from functools import partial
from typing import Any, Concatenate, overload

from dfah_protocol.records.episode import AgentResult
from dfah_protocol.records.manifest import Manifest
from dfah_protocol.records.suite import Case, Suite
from dfah_worker.agents.interface import RunContext
from dfah_worker.state.hooks import Hooks, checked_hooks
from dfah_worker.threads import in_thread, is_async
from dfah_worker.tools.registry import ToolRegistry

# It takes a case and a context, and may take `history` or `conversation_id`.
AgentFunction = Callable[Concatenate[Case, RunContext, ...], AgentResult | Awaitable[AgentResult]]


class CallableAgent:
    """An agent made from a function. A synchronous one runs in a thread."""

    def __init__(
        self,
        function: AgentFunction,
        manifest: Manifest,
        tools: ToolRegistry | None = None,
        suite: Suite | None = None,
        hooks: Hooks | None = None,
    ) -> None:
        self.hooks = checked_hooks(hooks)
        self._function: Callable[..., Any] = function
        self._is_async = is_async(function)
        self._manifest = manifest
        self._tools = tools
        self._suite = suite

    @property
    def manifest(self) -> Manifest:
        return self._manifest

    @property
    def tools(self) -> ToolRegistry | None:
        return self._tools

    @property
    def suite(self) -> Suite | None:
        return self._suite

    async def arun(self, case: Case, context: RunContext, **keywords: Any) -> AgentResult:
        result: AgentResult = await (
            self._function(case, context, **keywords)
            if self._is_async
            else in_thread(partial(self._function, **keywords), case, context)
        )
        return result


@overload
def agent(
    function: AgentFunction,
    *,
    manifest: Manifest,
    tools: ToolRegistry | None = None,
    suite: Suite | None = None,
    hooks: Hooks | None = None,
) -> CallableAgent: ...


@overload
def agent(
    function: None = None,
    *,
    manifest: Manifest,
    tools: ToolRegistry | None = None,
    suite: Suite | None = None,
    hooks: Hooks | None = None,
) -> Callable[[AgentFunction], CallableAgent]: ...


def agent(
    function: AgentFunction | None = None,
    *,
    manifest: Manifest,
    tools: ToolRegistry | None = None,
    suite: Suite | None = None,
    hooks: Hooks | None = None,
) -> CallableAgent | Callable[[AgentFunction], CallableAgent]:
    """Make an agent of a function `(case, context)`, as a decorator or by a direct call."""

    def wrap(wrapped: AgentFunction) -> CallableAgent:
        return CallableAgent(wrapped, manifest, tools, suite, hooks)

    return wrap if function is None else wrap(function)
