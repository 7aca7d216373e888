"""`dfah status`, `cancel`, `resume` and `delete`."""

import os
from typing import Any

import click
from msgspec.structs import asdict

from dfah._loops import run_blocking
from dfah._operating.interface import Operator
from dfah._operating.store import LocalRunError
from dfah._pages.spending_text import spending
from dfah._runtime.last_command import recall_command
from dfah.cli._numbers import FiniteRange
from dfah.cli._options import json_option
from dfah.cli._output import print_json, say, warn
from dfah.cli._run_arguments import run_arguments
from dfah.cli._run_flags import run_flag, run_flags
from dfah.cli._runs import measure, state, verdict
from dfah.cli._target import target_options
from dfah.cli._waiting import wait_and_conclude, watch
from dfah_coordinator.runs.lifecycle import resumed_limits
from dfah_coordinator.runs.service import RunService
from dfah_coordinator.runs.status import Status
from dfah_coordinator.runs.view import RunView
from dfah_protocol.errors import ConfigurationError
from dfah_protocol.options import Scope
from dfah_storage.locations import open_store

_KEPT_NAMED = 5


def _print_status(status: Status, as_json: bool) -> None:
    if as_json:
        print_json(status)
        return
    progress = status.progress
    say(f"run={status.run}")
    say(
        f"{status.suite}: {state(status)}, {progress.done}/{progress.planned} episodes done, "
        f"{progress.failed} failed, {progress.outstanding} outstanding, cost {spending(progress)}"
    )
    if summary := status.summary:
        figures = f"DAR={measure(summary.dar)} TARseq={measure(summary.tar_seq)}"
        say(
            f"coverage: {summary.eligible_cases}/{summary.planned_cases} cases eligible, "
            + (figures if summary.eligible_cases else "so nothing was measured")
        )
        missed = f": {summary.missed_limits}" if summary.missed_limits else ""
        say(f"verdict: {verdict(summary) or 'none, since no policy was applied'}{missed}")
        if summary.warnings:
            say(f"warnings: {summary.warnings}, which the run's report gives")
    if status.waiting_for:
        say(f"waiting for {status.waiting_for}")
    for each in status.unable_workers:
        if each.worker not in (status.waiting_for or ""):
            say(f"worker {each.worker} is hindered ({each.reason}): {each.cause}")


@click.command("status")
@click.argument("run")
@click.option("--watch", "watches", is_flag=True, help="Follow the run until it is sealed.")
@target_options()
@json_option
def status_command(*, run: str, watches: bool, operator: Operator, as_json: bool) -> None:
    """Show a run's progress, and what it waits for. With --nats it asks the fleet too."""
    status = watch(operator, run) if watches else run_blocking(operator.status(run))
    _print_status(status, as_json)


@click.command("delete")
@run_arguments(newest=False)
@click.option(
    "--wait-s",
    type=FiniteRange(min=0),
    help="The longest wait for running episodes.  [default: the episode timeout and 15 s]",
)
@json_option
def delete_command(*, run: str, wait_s: float | None, as_json: bool) -> None:
    """Cancel a run, wait for its running episodes, and remove it for good.

    Files in its folder are kept unless they are named like dfah's own.
    """

    def tell(episodes: int, longest_s: float) -> None:
        click.echo(f"waiting up to {longest_s:g} s for {episodes} running episodes", err=True)

    folder = open_store(run)
    kept = run_blocking(RunService().delete(folder, wait_s, tell))
    if as_json:
        print_json({"run": folder.url, "deleted": True, "kept": kept})
        return
    say(f"deleted {folder.url}")
    if kept:
        more = f" and {len(kept) - _KEPT_NAMED} more" if len(kept) > _KEPT_NAMED else ""
        say(f"kept what is not part of the run: {', '.join(kept[:_KEPT_NAMED])}{more}")


@click.command("cancel")
@click.argument("run")
@target_options()
@json_option
def cancel_command(*, run: str, operator: Operator, as_json: bool) -> None:
    """Stop a run for good. Running episodes finish, and what is done is sealed."""
    answer = run_blocking(operator.cancel(run))
    if as_json:
        print_json({"run": answer.run, "cancelled": answer.cancelled})
    else:
        say(f"{answer.run} had already ended" if answer.had_ended else f"cancelled {answer.run}")


def _repeat_local_run(run: str, limits: dict[str, Any], as_json: bool) -> None:
    from dfah.cli._run import run_command

    view = run_blocking(RunView.open(open_store(run)))
    last = run_blocking(recall_command(view.run))
    if last is None:
        raise ConfigurationError(
            f"{view.run.url} was not started by a `dfah run` on this machine; "
            "repeat the command or the Replay that made it, with any new limits"
        )
    given = resumed_limits(view, limits)
    flags = asdict(last.spec) | given | {"out": os.path.abspath(view.run.url)}
    os.chdir(last.working_directory)
    click.get_current_context().invoke(run_command, as_json=as_json, **flags)


@click.command("resume")
@click.argument("run")
@run_flags(Scope.LIMIT)
@run_flag("stop_early", help="Go on stopping early.  [default: finish a run that has stopped so]")
@click.option("--wait", is_flag=True, help="Wait for the run, and print its measures.")
@target_options()
@json_option
def resume_command(
    *,
    run: str,
    wait: bool,
    operator: Operator,
    as_json: bool,
    **limits: Any,
) -> None:
    """Continue a run. A limit that is left out stays as it was.

    For a local run this repeats its last `dfah run`, and so imports the agent that it named.
    """
    try:
        answer = run_blocking(operator.resume(run, limits))
    except LocalRunError:
        _repeat_local_run(run, limits, as_json)
        return
    if not as_json:
        say(f"run={answer.run}")
        if not answer.resumed:
            say("nothing is left to do within these limits")
    elif not wait:
        print_json({"run": answer.run, "resumed": answer.resumed})
    if wait:
        wait_and_conclude(operator, answer.run, as_json=as_json, reuse=answer.warning)
    elif answer.warning:
        warn(answer.warning)
