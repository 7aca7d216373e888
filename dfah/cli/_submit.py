"""`dfah plan` and `dfah submit`."""

import os
import sys
from contextlib import redirect_stdout
from pathlib import Path
from typing import Any

import click

from dfah._loading.runs import FleetRun, load_fleet_run
from dfah._loops import run_blocking
from dfah._operating.interface import Operator
from dfah.cli._options import json_option
from dfah.cli._outlook import outlook_fields, say_outlook, warn_of_late_pass
from dfah.cli._output import print_json, say, warn
from dfah.cli._run_flags import PLAN_SCOPES, run_flag, run_flags
from dfah.cli._target import target_options
from dfah.cli._waiting import wait_and_conclude
from dfah_coordinator.planning.settings import worst_case_micros
from dfah_protocol.errors import ConfigurationError
from dfah_protocol.money import format_usd, to_usd
from dfah_storage.frozen_plans import encode_frozen_plan, plan_hash

_file_argument = click.argument("file", required=False, type=click.Path(path_type=Path))


def _prepare(file: Path | None, flags: dict[str, Any]) -> FleetRun:
    if file is None and flags["agent"] is None:
        raise click.UsageError("give a spec file, or --agent")
    with redirect_stdout(sys.stderr):
        return load_fleet_run(file, flags)


@click.command("plan")
@_file_argument
@click.option("-o", "--output", type=click.Path(path_type=Path), help="Write the plan here.")
@run_flags(*PLAN_SCOPES)
@json_option
def plan_command(file: Path | None, output: Path | None, as_json: bool, **flags: Any) -> None:
    """Freeze a YAML or JSON run spec. Its keys are the flags of `dfah run`.

    The plan file holds the cases' inputs, so that submitting it needs neither agent nor suite.
    """
    prepared, fresh = _prepare(file, flags)
    if output is not None:
        if file is not None and output.exists() and output.samefile(file):
            raise ConfigurationError(f"the plan would overwrite its spec {file}; choose another -o")
        output.parent.mkdir(parents=True, exist_ok=True)
        with open(os.open(output, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o600), "wb") as written:
            written.write(encode_frozen_plan(prepared))
        if fresh:
            warn("a plan does not hold `fresh`; give --fresh when you submit it")
    plan, controls = prepared.plan, prepared.controls
    worst = worst_case_micros(plan, controls) if controls.reservation_micros else None
    if as_json:
        warn_of_late_pass(prepared)
        print_json(
            {
                "plan": output and str(output),
                "plan_sha256": plan_hash(plan),
                "cases": plan.groups,
                "replays": plan.design.replays,
                "episodes": plan.episodes,
                "worst_case_cost_usd": None if worst is None else to_usd(worst),
                **outlook_fields(prepared),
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
    say_outlook(prepared)
    say(f"plan_sha256={plan_hash(plan)}")


@click.command("submit")
@_file_argument
@run_flags(*PLAN_SCOPES)
@click.option("--name", help="The run's folder in the store. The same name again resumes it.")
@run_flag("fresh", default=False)
@click.option("--wait", is_flag=True, help="Wait for the run, and print its measures.")
@target_options(needs_fleet=True)
@json_option
def submit_command(
    *,
    file: Path | None,
    name: str | None,
    fresh: bool,
    wait: bool,
    operator: Operator,
    as_json: bool,
    **flags: Any,
) -> None:
    """Hand a run to the fleet. FILE is a run spec, or a plan from `dfah plan`."""
    prepared, fresh_in_spec = _prepare(file, flags)
    warn_of_late_pass(prepared)
    submitted = run_blocking(operator.submit(prepared, name, fresh=fresh or fresh_in_spec))
    run, reuse = submitted.run, submitted.warning
    if not as_json:
        say(f"run={run}")
    elif wait:
        click.echo(f"run={run}", err=True)
    else:
        print_json({"run": run, "plan_sha256": submitted.plan_sha256})
    if wait:
        wait_and_conclude(operator, run, as_json=as_json, reuse=reuse, submitted=prepared)
    elif reuse:
        warn(reuse)
