"""An agent as a worker holds it."""

import dataclasses
from collections.abc import AsyncIterator, Iterable
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass
from typing import Self

import anyio

from dfah_protocol.agent_description import AgentDescription
from dfah_protocol.builds import route_of
from dfah_protocol.records.manifest import Manifest
from dfah_protocol.records.suite import Suite
from dfah_worker.agents.adapter.agent import as_base_agent
from dfah_worker.agents.interface import BaseAgent
from dfah_worker.state.hooks import Hooks, with_hooks
from dfah_worker.tools.recorded_tool import recorded_tool_names
from dfah_worker.tools.registry import ToolRegistry

_STOP_S = 5.0


@dataclass(frozen=True)
class ServedAgent:
    agent: BaseAgent
    tools: ToolRegistry | None
    # The suites whose inputs the worker has without reading the store.
    suites: tuple[Suite, ...]
    # How another process can load it. None for an object that was handed over in Python.
    reference: str | None = None

    @classmethod
    def of(
        cls, candidate: object, *, tools: ToolRegistry | None = None, reference: str | None = None
    ) -> Self:
        agent = as_base_agent(candidate)
        tools = tools or agent.tools
        if tools is not None:
            tools.freeze()
        return cls(agent, tools, () if agent.suite is None else (agent.suite,), reference)

    @property
    def hooks(self) -> Hooks | None:
        return self.agent.hooks

    @property
    def manifest(self) -> Manifest:
        """The agent's own, with its hooks pinned too."""
        manifest = self.agent.manifest
        return manifest if self.hooks is None else with_hooks(manifest, self.hooks)

    @property
    def route(self) -> str:
        return route_of(self.manifest)

    def holding(self, suites: Iterable[Suite]) -> Self:
        return dataclasses.replace(self, suites=(*suites, *self.suites))

    def describe(self) -> AgentDescription:
        agent = self.agent
        return AgentDescription(
            manifest=self.manifest,
            abilities=agent.abilities,
            tools=None if self.tools is None else self.tools.specs,
            suite_tools=() if agent.suite is None else agent.suite.tools,
            suite_hash=None if agent.suite is None else agent.suite.fixture_hash,
            name=self.reference or agent.display_name,
            conversation_remedy=agent.conversation_remedy,
            hooks_s=0.0 if self.hooks is None else 2 * self.hooks.timeout_s,
            local_functions=agent.local_functions,
            recorded_tools=recorded_tool_names(),
        )


@asynccontextmanager
async def started(agents: Iterable[ServedAgent]) -> AsyncIterator[None]:
    async with AsyncExitStack() as stack:
        for served in agents:
            await served.agent.start()
            stack.push_async_callback(_stop, served.agent)
        yield


async def _stop(agent: BaseAgent) -> None:
    with anyio.move_on_after(_STOP_S, shield=True):
        await agent.stop()


def one_for_each_build(agents: Iterable[ServedAgent]) -> list[ServedAgent]:
    return list({served.route: served for served in agents}.values())
