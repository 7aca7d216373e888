"""`dfah runs`, `status`, `cancel` and `resume`."""

import os
from typing import Any

import click
from msgspec.structs import asdict

from dfah._loops import run_blocking
from dfah._runtime.last_command import recall_command
from dfah.cli._nats_options import nats_options
from dfah.cli._options import json_option, run_argument
from dfah.cli._output import print_json, print_table, say, warn
from dfah.cli._progress import spending
from dfah.cli._run_flags import run_flags
from dfah.cli._summary import conclude
from dfah.cli._waiting import run_service, wait_for
from dfah_coordinator.evidence.reading import NoRunError
from dfah_coordinator.runs.service import RunService
from dfah_coordinator.runs.status import Status
from dfah_coordinator.runs.view import RunView
from dfah_protocol.errors import ConfigurationError
from dfah_protocol.messages import RUN_NAME
from dfah_protocol.options import Scope
from dfah_protocol.queue.settings import NatsSettings
from dfah_storage.locations import open_store

_store_option = click.option(
    "--store",
    envvar="DFAH_STORE",
    show_envvar=True,
    metavar="DIR|URL",
    help="Lets RUN be just a name in this store.",
)


def _open(run: str, store: str | None) -> RunView:
    try:
        return run_blocking(RunView.open(open_store(run)))
    except NoRunError:
        if store is None or not RUN_NAME.match(run):
            raise
        return run_blocking(RunView.open(open_store(store).child(run)))


def _state(status: Status) -> str:
    return f"{status.state} ({status.stop})" if status.stop else str(status.state)


def _print_status(status: Status, as_json: bool) -> None:
    if as_json:
        print_json(status)
        return
    progress = status.progress
    say(f"run={status.run}")
    say(
        f"{status.suite}: {_state(status)}, {progress.done}/{progress.planned} episodes done, "
        f"{progress.failed} failed, {progress.outstanding} outstanding, {spending(progress)} spent"
    )
    if status.waiting_for:
        say(f"waiting for {status.waiting_for}")


@click.command("runs")
@click.option(
    "--store",
    envvar="DFAH_STORE",
    show_envvar=True,
    default=".dfah/runs",
    show_default=True,
    metavar="DIR|URL",
    help="Where runs are kept.",
)
@json_option
def runs_command(store: str, as_json: bool) -> None:
    """List the runs in a store."""

    listed = run_blocking(RunService().statuses(open_store(store), warn))
    if as_json:
        print_json(listed)
    elif not listed:
        say(f"no runs in {store}")
    else:
        rows = [
            (
                s.run,
                s.suite,
                _state(s),
                f"{s.progress.done}/{s.progress.planned}",
                spending(s.progress),
            )
            for s in listed
        ]
        print_table(("Run", "Suite", "State", "Episodes", "Spent"), rows)


@click.command("status")
@run_argument
@click.option("--watch", is_flag=True, help="Follow the run until it is sealed.")
@_store_option
@nats_options(required=False)
@json_option
def status_command(
    *, run: str, watch: bool, store: str | None, nats: NatsSettings | None, as_json: bool
) -> None:
    """Show a run's progress, and what it waits for. With --nats it asks the fleet too."""
    view = _open(run, store)
    status = wait_for(view, nats) if watch else run_blocking(run_service(nats).status(view))
    _print_status(status, as_json)


@click.command("cancel")
@run_argument
@_store_option
@nats_options(required=False)
@json_option
def cancel_command(
    *, run: str, store: str | None, nats: NatsSettings | None, as_json: bool
) -> None:
    """Stop a run for good. Running episodes finish, and what is done is sealed."""
    view = _open(run, store)
    cancelled = run_blocking(run_service(nats).cancel(view))
    if as_json:
        print_json({"run": view.run.url, "cancelled": view.history.is_cancelled})
    else:
        say(f"cancelled {view.run.url}" if cancelled else f"{view.run.url} had already ended")


def _repeat_local_run(view: RunView, limits: dict[str, Any], as_json: bool) -> None:
    from dfah.cli._run import run_command

    last = run_blocking(recall_command(view.run))
    if last is None:
        raise ConfigurationError(
            f"{view.run.url} was not started by a `dfah run` on this machine; "
            "repeat the command or the Replay that made it, with any new limits"
        )
    given = {name: value for name, value in limits.items() if value is not None}
    flags = asdict(last.spec) | given | {"out": os.path.abspath(view.run.url)}
    os.chdir(last.working_directory)
    click.get_current_context().invoke(run_command, as_json=as_json, **flags)


@click.command("resume")
@run_argument
@run_flags(Scope.LIMIT)
@click.option("--wait", is_flag=True, help="Wait for the run, and print its measures.")
@_store_option
@nats_options(required=False)
@json_option
def resume_command(
    *,
    run: str,
    wait: bool,
    store: str | None,
    nats: NatsSettings | None,
    as_json: bool,
    **limits: Any,
) -> None:
    """Continue a run. A limit that is left out stays as it was.

    For a local run this repeats its last `dfah run`, and so imports the agent that it named.
    """
    view = _open(run, store)
    if view.journal.opening.local:
        _repeat_local_run(view, limits, as_json)
        return
    run_blocking(run_service(nats).resume(view, limits))
    is_open = view.history.seal is None
    if not as_json:
        say(f"run={view.run.url}")
        if not is_open:
            say("nothing is left to do within these limits")
    elif not wait:
        print_json({"run": view.run.url, "resumed": is_open})
    if wait:
        wait_for(view, nats)
        conclude(view.run.url, as_json=as_json)
