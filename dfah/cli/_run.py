"""`dfah run`."""

import asyncio
import gc
import os
import shlex
import sys
from functools import partial
from typing import Any

import click

from dfah._loading.runs import load_run
from dfah._loops import run_until_stopped
from dfah._runtime.local import SealedRun, expanded, folder_for, run_locally
from dfah.cli._exit_codes import EXIT_INTERRUPTED
from dfah.cli._options import json_option
from dfah.cli._outlook import warn_of_late_pass
from dfah.cli._output import say
from dfah.cli._progress import showing_progress
from dfah.cli._run_flags import PLAN_SCOPES, run_flags
from dfah.cli._summary import conclude
from dfah_coordinator.runs.status import progress_of
from dfah_coordinator.runs.view import RunView
from dfah_protocol.errors import ConfigurationError
from dfah_protocol.options import RunOptions, Scope, make_options
from dfah_protocol.plan import PreparedRun
from dfah_worker.agents.served import ServedAgent


async def _run(
    prepared: PreparedRun, served: ServedAgent, options: RunOptions, stop: asyncio.Event
) -> SealedRun | None:
    opened: list[RunView] = []

    def announce(view: RunView) -> None:
        opened.append(view)
        say(f"run={view.run.url}")

    async with showing_progress(lambda: progress_of(opened[0]) if opened else None):
        return await run_locally(prepared, served, options, stop, announce)


def _require_utf8(flags: dict[str, Any]) -> None:
    """The options and the working directory are stored as JSON, for `dfah resume`."""
    named = {f"--{name.replace('_', '-')}": value for name, value in flags.items()}
    for name, value in (named | {"the working directory": os.getcwd()}).items():
        for text in value if isinstance(value, tuple) else [value]:
            if isinstance(text, str) and text.encode(errors="ignore").decode() != text:
                shown = os.fsencode(text).decode(errors="backslashreplace")
                raise ConfigurationError(f"{name} is not valid UTF-8 ({shown}); use another name")


@click.command("run")
@run_flags(*PLAN_SCOPES, Scope.LOCAL, agent={"required": True})
@json_option
def run_command(*, as_json: bool, **flags: Any) -> None:
    """Replay a suite on this machine. The same command again resumes the run."""
    _require_utf8(flags)
    options = make_options(flags | {"out": flags["out"] or None})
    if options.out is not None and "://" in options.out:
        raise ConfigurationError("--out takes a directory; use `dfah submit` to run into a bucket")
    prepared, served = load_run(options, for_fleet=False)
    warn_of_late_pass(prepared)
    named = expanded(folder_for(options, prepared.plan.manifest, prepared.plan.design))
    folder = named.absolute()
    if (sealed := run_until_stopped(partial(_run, prepared, served, options))) is None:
        command = "The same command" + " without --fresh" * options.fresh
        click.echo(f"Interrupted; nothing was lost. {command} resumes the run.", err=True)
        raise click.exceptions.Exit(EXIT_INTERRUPTED)
    again = ["dfah", *(word for word in sys.argv[1:] if word != "--fresh")]
    reuse, known = sealed
    # Cycles hold the driver's plan and journal, and the verification is about to read its own.
    gc.collect()
    conclude(
        str(folder), as_json=as_json, again=again, shown_as=str(named), reuse=reuse, known=known
    )
    if not as_json:
        for case_id in prepared.plan.design.only_cases[:1]:
            inspect = shlex.join(["dfah", "inspect", str(named), "--case", case_id])
            say(f"See its replays with: {inspect}")
