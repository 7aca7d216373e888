"""Puts any object with the public interface behind the worker's own."""

from collections.abc import Coroutine
from typing import Any

from msgspec.structs import replace

from dfah_protocol.agent_kinds import Abilities
from dfah_protocol.errors import AgentContractError
from dfah_protocol.records.episode import AgentResult
from dfah_protocol.records.manifest import Manifest
from dfah_protocol.records.suite import Case, Suite
from dfah_worker.agents.adapter.functions import CallableAgent
from dfah_worker.agents.conversation_parameters import REMEDY, ConversationParameters
from dfah_worker.agents.interface import Agent, BaseAgent, RunContext
from dfah_worker.state.hooks import Hooks


class AdapterAgent(BaseAgent):
    conversation_remedy = REMEDY

    def __init__(self, adapter: Agent) -> None:
        self._adapter = adapter
        self._function = adapter._function if isinstance(adapter, CallableAgent) else adapter.arun
        self._parameters = ConversationParameters(self._function, positional=2)
        self.tools = getattr(adapter, "tools", None)
        suite = getattr(adapter, "suite", None)
        self.suite = suite if isinstance(suite, Suite) else None
        hooks = getattr(adapter, "hooks", None)
        self.hooks = hooks if isinstance(hooks, Hooks) else None

    @property
    def manifest(self) -> Manifest:
        return self._adapter.manifest

    @property
    def abilities(self) -> Abilities:
        abilities = self._parameters.added_to(super().abilities)
        # Programs written for 0.2.0 may set this attribute.
        if getattr(self._adapter, "replays_any_suite", False):
            return replace(abilities, takes_any_suite=True)
        return abilities

    @property
    def display_name(self) -> str:
        return getattr(self._function, "__qualname__", super().display_name)

    def arun(self, case: Case, context: RunContext) -> Coroutine[Any, Any, AgentResult]:
        # Not `async`, since each wait of the agent would pass through one more coroutine.
        return self._adapter.arun(case, context, **self._parameters.keywords(context))


def require_agent(candidate: object) -> Agent:
    if not isinstance(candidate, Agent) or not isinstance(candidate.manifest, Manifest):
        raise AgentContractError(
            f"{type(candidate).__name__} is not an agent: it needs `manifest` and `arun`; "
            "wrap a function with dfah.agent, or one that runs a framework's agent with "
            "dfah.traced_agent"
        )
    return candidate


def as_base_agent(candidate: object) -> BaseAgent:
    checked = require_agent(candidate)
    return checked if isinstance(checked, BaseAgent) else AdapterAgent(checked)
