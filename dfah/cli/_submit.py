"""`dfah plan` and `dfah submit`."""

import os
import sys
from contextlib import redirect_stdout
from pathlib import Path
from typing import Any

import click

from dfah._runtime.frozen_runs import FrozenRun, encode_frozen_run, frozen_run_from
from dfah._runtime.loops import run_blocking
from dfah._runtime.remote import submit_frozen, supply_inputs_if_asked
from dfah.cli._nats_options import nats_options
from dfah.cli._options import json_option, plan_options, store_option
from dfah.cli._output import print_json, say
from dfah.cli._summary import conclude
from dfah.cli._waiting import wait_for
from dfah_coordinator.runs.view import RunView
from dfah_protocol.errors import ConfigurationError
from dfah_protocol.money import format_usd, to_usd
from dfah_protocol.queue.connection import NatsSettings
from dfah_protocol.queue.jetstream import open_jetstream
from dfah_storage.locations import open_store

_file_argument = click.argument("file", required=False, type=click.Path(path_type=Path))
_agent_option = click.option("--agent", metavar="MODULE:NAME|FILE", help="The agent to replay.")


def _freeze(file: Path | None, flags: dict[str, Any]) -> FrozenRun:
    if file is None and flags["agent"] is None:
        raise click.UsageError("give a spec file, or --agent")
    with redirect_stdout(sys.stderr):
        return frozen_run_from(file, flags)


def _worst_case_micros(frozen: FrozenRun) -> int | None:
    controls = frozen.controls
    if not controls.reservation_micros:
        return None
    uncapped = frozen.plan.episodes * (1 + controls.refill) * controls.reservation_micros
    return uncapped if controls.budget_micros is None else min(uncapped, controls.budget_micros)


@click.command("plan")
@_file_argument
@click.option("-o", "--output", type=click.Path(path_type=Path), help="Write the plan here.")
@_agent_option
@plan_options
@json_option
def plan_command(file: Path | None, output: Path | None, as_json: bool, **flags: Any) -> None:
    """Freeze a YAML or JSON run spec. Its keys are the flags of `dfah run`.

    The plan file holds the cases' inputs, so that submitting it needs neither agent nor suite.
    """
    frozen = _freeze(file, flags)
    if output is not None:
        if file is not None and output.exists() and output.samefile(file):
            raise ConfigurationError(f"the plan would overwrite its spec {file}; choose another -o")
        output.parent.mkdir(parents=True, exist_ok=True)
        with open(os.open(output, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o600), "wb") as written:
            written.write(encode_frozen_run(frozen))
    plan, worst = frozen.plan, _worst_case_micros(frozen)
    if as_json:
        print_json(
            {
                "plan": output and str(output),
                "plan_sha256": frozen.plan_sha256,
                "cases": plan.groups,
                "replays": plan.design.replays,
                "episodes": plan.episodes,
                "worst_case_cost_usd": None if worst is None else to_usd(worst),
            }
        )
        return
    if output is not None:
        say(f"plan={output}")
    cost = "unknown (give max_episode_cost_usd)" if worst is None else format_usd(worst)
    say(
        f"cases={plan.groups} replays={plan.design.replays} episodes={plan.episodes} "
        f"worst_case_cost={cost}"
    )
    say(f"plan_sha256={frozen.plan_sha256}")


@click.command("submit")
@_file_argument
@_agent_option
@plan_options
@click.option("--name", help="The run's folder in the store. The same name again resumes it.")
@click.option("--wait", is_flag=True, help="Wait for the run, and print its measures.")
@store_option
@nats_options()
@json_option
def submit_command(
    *,
    file: Path | None,
    name: str | None,
    wait: bool,
    store: str,
    nats: NatsSettings,
    as_json: bool,
    **flags: Any,
) -> None:
    """Hand a run to the fleet. FILE is a run spec, or a plan from `dfah plan`."""
    frozen = _freeze(file, flags)

    async def submit() -> RunView:
        async with open_jetstream(nats) as queue:
            return await submit_frozen(frozen, open_store(store), queue, name)

    view = run_blocking(submit())
    if not as_json:
        say(f"run={view.run.url}")
    elif wait:
        click.echo(f"run={view.run.url}", err=True)
    else:
        print_json({"run": view.run.url, "plan_sha256": view.stored.sha256})
    if wait:
        wait_for(view, nats, lambda status: supply_inputs_if_asked(view, frozen, status))
        conclude(view.run.url, as_json=as_json)
