"""Runs and groups whose replays are written out in a table.

A replay is (decision, calls). A call is a tool's name, or (name, arguments). A decision of None
makes the replay fail.
"""

from click.testing import CliRunner

import dfah
from dfah.cli import cli
from dfah_coordinator.measures.groups import measure_group
from dfah_protocol.formats.pack import Outcome
from dfah_protocol.states import ChannelState, EpisodeStatus
from support.runs import replay
from support.scripted import answer, manifest_of


def _call(call):
    return (call, {}) if isinstance(call, str) else call


async def _found(**_):
    return "found"


def run_table(
    out, table, *, model="m", suite=None, task=lambda _: "default", report=None, **settings
):
    """Run {case id: replays}. `report(context)` gives more fields of each AgentResult."""
    names = {_call(c)[0] for replays in table.values() for _, calls in replays for c in calls}
    described = dfah.Suite(
        **{"suite_id": "tabled", "suite_version": "1.0.0", **(suite or {})},
        decisions=("yes", "no", "maybe"),
        cases=[dfah.Case(case_id=name, task=task(name), input=0) for name in table],
        tools=[dfah.ToolSpec(name=n, input_schema={"type": "object"}) for n in sorted(names)],
    )
    tools = dfah.ToolRegistry()
    for spec in described.tools:
        tools.register(spec, _found)

    async def play(case, context):
        decision, calls = table[case.case_id][context.replay_index]
        for name, arguments in map(_call, calls):
            await context.tools.call(name, **arguments)
        if decision is None:
            raise RuntimeError("scripted failure")
        result = answer(case, context, decision, model=model)
        return result.model_copy(update=report(context)) if report else result

    manifest = manifest_of(described, model)
    agent = dfah.agent(play, manifest=manifest, tools=tools, suite=described)
    return replay(agent, out, replays=len(next(iter(table.values()))), concurrency=16, **settings)


def group(replays, case_id="case", task="default"):
    """A measured group, without a run. Its calls are names only."""
    outcomes = [
        Outcome(
            *(
                0,
                0,
                EpisodeStatus.VALID if decision else EpisodeStatus.PROVIDER_ERROR,
                0,
                0,
                0,
                True,
            ),
            error_kind=None if decision else "RuntimeError",
            decision=decision,
            trajectory_state=ChannelState.OBSERVED_NONEMPTY
            if decision
            else ChannelState.UNAVAILABLE,
            tool_names=tuple(calls),
            tool_identities=bytes(65 * len(calls)),
        )
        for decision, calls in replays
    ]
    return measure_group(case_id, task, outcomes, [])


def command(*arguments, expect=0):
    """Run a `dfah` command in this process."""
    result = CliRunner().invoke(cli, list(map(str, arguments)), catch_exceptions=False)
    assert result.exit_code == expect, result.output
    return result
