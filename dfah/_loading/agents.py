"""Finds the agent that a user names, and its suite.

The readers of files are slow to import, so they are imported only for a file.
"""

import os
import re

from dfah._loading.modules import AgentImportError, import_object, is_file
from dfah.suite import Suite as SuiteFile
from dfah_protocol.errors import AgentContractError, ConfigurationError
from dfah_protocol.records.suite import Suite
from dfah_worker.agents.adapter.agent import require_agent
from dfah_worker.agents.interface import Agent, BaseAgent
from dfah_worker.agents.served import ServedAgent

_VARIANT = re.compile(r"(.+?\.(?:ya?ml|json))#(.+)", re.IGNORECASE | re.DOTALL)


def serve_agent(reference: str, *, to_run: bool = True) -> ServedAgent:
    return ServedAgent.of(load_agent(reference, to_run=to_run), reference=reference)


def serve_agents(reference: str) -> list[ServedAgent]:
    """What a worker serves: one agent, or every variant of a study."""
    if is_file(reference) and not _VARIANT.fullmatch(reference):
        from dfah._loading.variants import agents_of_study

        if (agents := agents_of_study(reference)) is not None:
            return agents
    return [serve_agent(reference)]


def load_agent(reference: str | os.PathLike[str], *, to_run: bool = True) -> Agent:
    """The agent in `module:name` or in an agent file. Only running one needs its key."""
    reference = os.fspath(reference)
    if variant := _VARIANT.fullmatch(reference):
        from dfah._loading.variants import load_variant

        return load_variant(variant[1], variant[2], to_run=to_run)
    if is_file(reference):
        from dfah._loading.agent_files import load_agent_file

        return load_agent_file(reference, to_run=to_run)
    try:
        return require_agent(import_object(reference))
    except AgentContractError as error:
        raise AgentImportError(f"{reference}: {error}") from None


def find_suite(agent: BaseAgent, source: str | os.PathLike[str] | Suite | None) -> Suite:
    """The suite that was asked for, or else the agent's own."""
    if source is not None:
        return source if isinstance(source, Suite) else SuiteFile.load(os.fspath(source))
    if agent.suite is not None:
        return agent.suite
    try:
        return SuiteFile.load(agent.manifest.suite_id)
    except ConfigurationError:
        raise ConfigurationError("the agent is bound to no suite; give --suite") from None
