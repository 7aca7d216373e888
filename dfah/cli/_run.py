"""`dfah run`."""

import asyncio
import sys
from contextlib import nullcontext, redirect_stdout
from pathlib import Path
from typing import Any

import click

from dfah._runtime.loading import load_agent, manifest_for, suite_for
from dfah._runtime.local import LocalRun, default_folder, run_locally
from dfah._runtime.loops import run_until_stopped
from dfah._runtime.planning import plan_for
from dfah._runtime.spec import RunSpec, make_spec
from dfah.cli import INTERRUPTED
from dfah.cli._options import isolation_option, json_option, plan_options
from dfah.cli._output import say
from dfah.cli._progress import showing_progress
from dfah.cli._summary import conclude
from dfah_coordinator.runs.status import progress_of
from dfah_coordinator.runs.view import RunView
from dfah_protocol.errors import ConfigurationError
from dfah_worker.jobs import ServedAgent


def _prepare(spec: RunSpec) -> LocalRun:
    if spec.out is not None and "://" in spec.out:
        raise ConfigurationError("--out takes a directory; use `dfah submit` to run into a bucket")
    controls = spec.controls()  # A bad policy is refused before the agent is imported.
    agent = load_agent(str(spec.agent))
    suite = suite_for(agent, spec.suite)
    served = ServedAgent.of(agent, suite=suite)
    plan = plan_for(spec, manifest_for(served, suite), suite)
    folder = Path(spec.out).expanduser() if spec.out else default_folder(plan.manifest, plan.design)
    return LocalRun(spec, served, suite, plan, controls, folder)


async def _run(local: LocalRun, stop: asyncio.Event) -> bool:
    opened: list[RunView] = []

    def announce(view: RunView) -> None:
        opened.append(view)
        say(f"run={local.folder}")

    async with showing_progress(lambda: progress_of(opened[0]) if opened else None):
        return await run_locally(local, stop, announce)


@click.command("run")
@click.option("--agent", required=True, metavar="MODULE:NAME|FILE", help="The agent to replay.")
@plan_options
@click.option("--out", metavar="DIR", help="The run's folder.  [default: under .dfah/runs]")
@click.option(
    "--concurrency",
    type=click.IntRange(min=1),
    help="Episodes at once.  [default: 1, or 16 for each of --workers]",
)
@click.option("--workers", type=int, metavar="N", help="Use N processes and a private nats-server.")
@isolation_option
@click.option("--recover-stale-lease/--no-recover-stale-lease", default=None, hidden=True)
@json_option
def run_command(*, as_json: bool, **flags: Any) -> None:
    """Replay a suite on this machine. The same command again resumes the run."""
    # With --json, nothing but the report may reach stdout, whatever the agent prints.
    with redirect_stdout(sys.stderr) if as_json else nullcontext():
        local = _prepare(make_spec(flags))
        folder = local.folder.absolute()
        if not run_until_stopped(lambda stop: _run(local, stop)):
            click.echo("Interrupted; nothing was lost. The same command resumes the run.", err=True)
            raise click.exceptions.Exit(INTERRUPTED)
    conclude(
        str(folder), as_json=as_json, again=["dfah", *sys.argv[1:]], shown_as=str(local.folder)
    )
