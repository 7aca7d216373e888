"""The interface that an agent implements."""

from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, Protocol, overload, runtime_checkable

from dfah_protocol.records.episode import AgentResult
from dfah_protocol.records.manifest import Manifest
from dfah_protocol.records.suite import Case, Suite
from dfah_worker.path_rules import CallLimit
from dfah_worker.threads import in_thread, is_async
from dfah_worker.tools import ToolRegistry, ToolSession


@dataclass(frozen=True)
class RunContext:
    """What an agent knows about its episode. Give `idempotency_key` to providers that take one."""

    manifest_hash: str
    case_id: str
    replay_index: int
    seed: int
    idempotency_key: str
    metadata: Mapping[str, Any] = field(default_factory=dict)
    tools: ToolSession | None = None
    # The labels of the suite that is being replayed.
    decisions: tuple[str, ...] = ()
    # For adapters that watch an agent run its own tools. `tools` counts its calls itself.
    _call_limit: CallLimit | None = field(default=None, repr=False, compare=False)


@runtime_checkable
class Agent(Protocol):
    """An agent may also have the attributes `tools` and `suite`."""

    @property
    def manifest(self) -> Manifest: ...

    async def arun(self, case: Case, context: RunContext) -> AgentResult: ...


AgentFunction = Callable[[Case, RunContext], AgentResult | Awaitable[AgentResult]]


class CallableAgent:
    """An agent made from a function. A synchronous one runs in a thread."""

    def __init__(
        self,
        function: AgentFunction,
        manifest: Manifest,
        tools: ToolRegistry | None = None,
        suite: Suite | None = None,
    ) -> None:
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

    async def arun(self, case: Case, context: RunContext) -> AgentResult:
        result: AgentResult = await (
            self._function(case, context)
            if self._is_async
            else in_thread(self._function, case, context)
        )
        return result


@overload
def agent(
    function: AgentFunction,
    *,
    manifest: Manifest,
    tools: ToolRegistry | None = None,
    suite: Suite | None = None,
) -> CallableAgent: ...


@overload
def agent(
    function: None = None,
    *,
    manifest: Manifest,
    tools: ToolRegistry | None = None,
    suite: Suite | None = None,
) -> Callable[[AgentFunction], CallableAgent]: ...


def agent(
    function: AgentFunction | None = None,
    *,
    manifest: Manifest,
    tools: ToolRegistry | None = None,
    suite: Suite | None = None,
) -> CallableAgent | Callable[[AgentFunction], CallableAgent]:
    """Make an agent of a function `(case, context)`, as a decorator or by a direct call."""

    def wrap(wrapped: AgentFunction) -> CallableAgent:
        return CallableAgent(wrapped, manifest, tools, suite)

    return wrap if function is None else wrap(function)
