"""Finds the user's agent and suite, and checks that they belong together."""

import os
import re
import sys
import traceback
from importlib import import_module

from dfah.suite import Suite
from dfah_protocol.errors import AgentContractError, ConfigurationError, DFAHError
from dfah_protocol.log import log
from dfah_protocol.recording import has_recordings
from dfah_protocol.records import suite as records
from dfah_protocol.records.manifest import Manifest
from dfah_worker.agents import Agent
from dfah_worker.jobs import ServedAgent
from dfah_worker.manifests import suite_fields
from dfah_worker.recorded import require_routed

_VARIANT = re.compile(r"(.+?\.(?:ya?ml|json))#(.+)", re.IGNORECASE | re.DOTALL)


class AgentImportError(ConfigurationError):
    """What `--agent` names cannot be loaded."""


def find_modules_in(folder: str | os.PathLike[str]) -> None:
    if (absolute := os.path.abspath(folder)) not in sys.path:
        sys.path.insert(0, absolute)


def import_object(reference: str) -> object:
    """Import `module:name`. Modules in the current folder are found."""
    module_name, _, attribute = reference.rpartition(":")
    if not module_name or not attribute:
        raise AgentImportError(f"{reference!r} must look like module:name")
    module_name = module_name.removesuffix(".py").removeprefix("./").replace("/", ".")
    find_modules_in(".")
    try:
        found: object = import_module(module_name)
    except ModuleNotFoundError as error:
        if f"{module_name}.".startswith(f"{error.name}."):
            cause = f"there is no module {error.name!r} in this folder or environment"
        else:
            cause = f"it needs the module {error.name!r}; install that in this environment"
        raise AgentImportError(f"cannot import {reference}: {cause}") from None
    except DFAHError as error:
        raise AgentImportError(f"cannot import {reference}: {error}") from None
    except Exception as error:
        log.error("import_failed", reference=reference, exception=traceback.format_exc().rstrip())
        raise AgentImportError(
            f"cannot import {reference}: {type(error).__name__}: {error}"
        ) from None
    for name in attribute.split("."):
        if not hasattr(found, name):
            raise AgentImportError(f"module {module_name!r} has no {attribute!r}")
        found = getattr(found, name)
    return found


def require_agent(candidate: object) -> Agent:
    if not isinstance(candidate, Agent) or not isinstance(candidate.manifest, Manifest):
        raise AgentContractError(
            f"{type(candidate).__name__} is not an agent: it needs `manifest` and `arun`; "
            "wrap a function with dfah.agent, or one that runs a framework's agent with "
            "dfah.traced_agent"
        )
    return candidate


def is_file(reference: str) -> bool:
    return reference.lower().endswith((".yaml", ".yml", ".json"))


def load_agents(reference: str) -> dict[str, Agent]:
    """What a worker serves, by reference: one agent, or every variant of a study."""
    if is_file(reference) and not _VARIANT.fullmatch(reference):
        from dfah._study.agents import agents_of_study

        if (agents := agents_of_study(reference)) is not None:
            return agents
    return {reference: load_agent(reference)}


def load_agent(reference: str | os.PathLike[str], *, to_run: bool = True) -> Agent:
    """The agent in `module:name` or in a ready agent's file. Only running one needs its key."""
    reference = os.fspath(reference)
    if variant := _VARIANT.fullmatch(reference):
        from dfah._study.agents import load_variant

        return load_variant(variant[1], variant[2], to_run=to_run)
    if is_file(reference):
        from dfah._ready import load_ready_agent

        return load_ready_agent(reference, to_run=to_run)
    try:
        return require_agent(import_object(reference))
    except AgentContractError as error:
        raise AgentImportError(f"{reference}: {error}") from None


def suite_for(agent: Agent, source: str | os.PathLike[str] | records.Suite | None) -> records.Suite:
    """The suite that was asked for, or else the agent's own."""
    suite = _find_suite(agent, source)
    # A ready agent offers its model its own tools, whichever the suite lists.
    own = getattr(agent, "own_tool_specs", None)
    if own is None and not suite.tools and has_recordings(suite):
        own = _declared_tools(agent)
    if own is None or records.tool_schema_hash(own) == suite.tool_schema_hash:
        return suite
    return suite.model_copy(update={"tools": own})


def _declared_tools(agent: Agent) -> tuple[records.ToolSpec, ...]:
    """Traces show no schemas, so a suite made of them takes the agent's."""
    if (registry := getattr(agent, "tools", None)) is not None:
        return tuple(registry.specs)
    return tuple(getattr(getattr(agent, "suite", None), "tools", ()))


def _find_suite(
    agent: Agent, source: str | os.PathLike[str] | records.Suite | None
) -> records.Suite:
    if isinstance(source, records.Suite):
        return source
    if source is not None:
        return Suite.load(os.fspath(source))
    if isinstance(bound := getattr(agent, "suite", None), records.Suite):
        return bound
    try:
        return Suite.load(agent.manifest.suite_id)
    except ConfigurationError:
        raise ConfigurationError("the agent is bound to no suite; give --suite") from None


def manifest_for(served: ServedAgent, suite: records.Suite, *, any_suite: bool = False) -> Manifest:
    """The manifest of a run of this agent on this suite.

    With `any_suite`, the agent may replay a suite that its manifest does not name, if the tools are
    the same. That is how one fleet serves each new suite.
    """
    manifest, fields = served.agent.manifest, suite_fields(suite)
    if is_recorded := has_recordings(suite):
        require_routed(served, suite)
    if any_suite or is_recorded or getattr(served.agent, "replays_any_suite", False):
        tools = {"tool_schema_hash": suite.tool_schema_hash} if manifest.is_observed else {}
        manifest = manifest.model_copy(update=fields | tools)
    for name, value in {**fields, "tool_schema_hash": suite.tool_schema_hash}.items():
        if getattr(manifest, name) != value:
            raise ConfigurationError(
                f"the agent's manifest and the suite {suite.suite_id!r} differ in {name}; "
                "build the manifest from this suite"
            )
    if served.tools is not None and served.tools.schema_hash != suite.tool_schema_hash:
        raise ConfigurationError(
            f"the agent's tool registry does not match the tools of the suite {suite.suite_id!r}; "
            "register exactly the suite's ToolSpecs"
        )
    return manifest
