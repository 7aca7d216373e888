"""The one way to prepare a run, whoever asks for it."""

from functools import partial

from msgspec.structs import replace

from dfah_coordinator.planning.conversations import require_playable
from dfah_coordinator.planning.plans import freeze
from dfah_coordinator.planning.prices import price_of
from dfah_coordinator.planning.settings import RunSettings, check_controls
from dfah_protocol.agent_description import AgentDescription
from dfah_protocol.errors import ConfigurationError
from dfah_protocol.paths import identifying
from dfah_protocol.plan import Plan, PreparedRun
from dfah_protocol.production import production_of
from dfah_protocol.recording import (
    has_recordings,
    read_only_refusal,
    recording_of,
    unsafe_tools,
    unsafe_tools_refusal,
)
from dfah_protocol.records.manifest import Manifest
from dfah_protocol.records.suite import Suite, ToolSpec, suite_fields, tool_schema_hash


def prepare_run(
    agent: AgentDescription, suite: Suite, settings: RunSettings, *, any_suite: bool = False
) -> PreparedRun:
    """With `any_suite`, the agent may replay a suite that its manifest does not name, if the
    tools are the same. That is how one fleet serves each new suite.
    """
    suite = suite_as_replayed(agent, suite)
    manifest = _manifest_for(agent, suite, any_suite)
    require_playable(agent, suite)
    plan = freeze(manifest, suite, settings.design)
    if has_recordings(suite):
        plan = _with_production(plan, suite)
    price = price_of(manifest, settings.prices)
    plan = replace(plan, price=price, judge_price=settings.judge_price, hooks_s=agent.hooks_s)
    check_controls(plan, settings.controls)
    return PreparedRun(plan, settings.controls, suite, agent.suite_hash == suite.fixture_hash)


def suite_as_replayed(agent: AgentDescription, suite: Suite) -> Suite:
    # Traces show no schemas, so a suite that is made of them takes the agent's.
    if agent.abilities.brings_tools or (not suite.tools and has_recordings(suite)):
        return with_tools(suite, agent.suite_tools if agent.tools is None else agent.tools)
    return suite


def with_tools(suite: Suite, tools: tuple[ToolSpec, ...]) -> Suite:
    if tool_schema_hash(tools) == suite.tool_schema_hash:
        return suite
    return suite.model_copy(update={"tools": tools})


def _manifest_for(agent: AgentDescription, suite: Suite, any_suite: bool) -> Manifest:
    manifest, fields = agent.manifest, suite_fields(suite)
    tools = {"tool_schema_hash": suite.tool_schema_hash}
    if is_recorded := has_recordings(suite):
        _require_safe_tools(agent, suite)
    if any_suite or is_recorded or agent.abilities.takes_any_suite:
        manifest = manifest.model_copy(
            update=fields | tools if agent.abilities.is_observed else fields
        )
    for name, value in (fields | tools).items():
        if getattr(manifest, name) != value:
            raise ConfigurationError(
                f"the agent's manifest and the suite {suite.suite_id!r} differ in {name}; "
                "build the manifest from this suite"
            )
    if agent.tools is not None and tool_schema_hash(agent.tools) != suite.tool_schema_hash:
        raise ConfigurationError(
            f"the agent's tool registry does not match the tools of the suite {suite.suite_id!r}; "
            "register exactly the suite's ToolSpecs"
        )
    return manifest


def _require_safe_tools(agent: AgentDescription, suite: Suite) -> None:
    """Refuse an agent that runs its own tools, unless each is recorded or read-only."""
    if agent.tools is not None:
        return
    declared, unsafe = [spec.name for spec in suite.tools], set[str]()
    for recording in filter(None, map(recording_of, suite.cases)):
        if agent.abilities.runs_tools_elsewhere:
            if refusal := read_only_refusal(recording, declared):
                raise ConfigurationError(refusal)
        else:
            unsafe |= unsafe_tools(recording, declared, agent.recorded_tools)
    if agent.local_functions is not None:  # The worker checks the others, once servers list theirs.
        unsafe &= agent.local_functions
    if unsafe:
        raise ConfigurationError(unsafe_tools_refusal(unsafe))


def _with_production(plan: Plan, suite: Suite) -> Plan:
    counted = partial(identifying, ignored=plan.design.ignore_arguments)
    if (production := production_of(suite, plan.case_ids, counted)) is None:
        return plan
    # An error that production got past is replayed too, and must not cost the case.
    design = replace(plan.design, tool_errors_as_steps=True)
    return replace(plan, design=design, production=production)
