"""The interfaces of an agent: the public one, and the one that every kind has inside the worker."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from contextlib import AbstractAsyncContextManager, nullcontext
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Protocol, runtime_checkable

from dfah_protocol.agent_kinds import Abilities, kind_of_adapter
from dfah_protocol.records.episode import AgentResult
from dfah_protocol.records.manifest import Manifest
from dfah_protocol.records.suite import Case, Suite
from dfah_worker.agents.conversation import Conversation
from dfah_worker.agents.cost_limit import CostLimit
from dfah_worker.state.hooks import Hooks
from dfah_worker.tools.call_limit import CallLimit
from dfah_worker.tools.registry import ToolRegistry
from dfah_worker.tools.session import ToolSession

if TYPE_CHECKING:
    from dfah_worker.agents.message_log import MessageLog
    from dfah_worker.agents.span_inbox import SpanInbox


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
    # For kinds whose model calls the worker sends. None without a price or a reservation.
    _cost_limit: CostLimit | None = field(default=None, repr=False, compare=False)
    # None for a case with neither turns nor a history.
    _conversation: Conversation | None = field(default=None, repr=False, compare=False)
    # None unless the run keeps transcripts.
    _messages: "MessageLog | None" = field(default=None, repr=False, compare=False)

    def keep_messages(self, messages: list[Any]) -> None:
        """Name the list of messages that you send to your model, for the episode's transcript.

        The list is read when the episode ends, so call this once and go on appending to it.
        """
        if self._messages is not None:
            self._messages.follow_list(messages)


@runtime_checkable
class Agent(Protocol):
    """An agent may also have the attributes `tools`, `suite` and `hooks`."""

    @property
    def manifest(self) -> Manifest: ...

    async def arun(self, case: Case, context: RunContext) -> AgentResult: ...


class BaseAgent(ABC):
    """One kind of agent. Other code knows it by its description, and never asks for its class."""

    # The tools that we run for it, and the suite that it is bound to.
    tools: ToolRegistry | None = None
    suite: Suite | None = None
    # Where the spans that it exports from another process arrive.
    span_inbox: "SpanInbox | None" = None
    hooks: Hooks | None = None
    # For one whose MCP calls a recording answers: the names that cannot be a server's tools.
    local_functions: frozenset[str] | None = None
    # What to tell a user whose agent lacks the abilities for a conversation.
    conversation_remedy = "use cases with a single `input`"

    @property
    @abstractmethod
    def manifest(self) -> Manifest: ...

    @property
    def abilities(self) -> Abilities:
        return kind_of_adapter(self.manifest.adapter).abilities

    @property
    def display_name(self) -> str:
        return self.manifest.adapter

    def conversing(self, context: RunContext) -> AbstractAsyncContextManager[None]:
        """Holds what all turns of one conversation share, such as a process."""
        return nullcontext()

    def before_set_up(self) -> None:  # noqa: B027 (most kinds need none of these three)
        """Called before the worker's set-up hook, to follow what that does."""

    async def start(self) -> None:  # noqa: B027
        """Get what episodes share, such as connections, in the process that will play them.

        Runs may overlap, so it can be called again before `stop`.
        """

    async def stop(self) -> None:  # noqa: B027
        """Called once for each `start` that returned, after the last episode."""

    @abstractmethod
    async def arun(self, case: Case, context: RunContext) -> AgentResult:
        """Play one episode, or one turn of a conversation.

        A kind that knows more than an AgentResult returns a DetailedResult.
        """
