"""`dfah runs`."""

from datetime import datetime
from typing import Literal

import click

from dfah._loops import run_blocking
from dfah._operating.interface import Operator, RunFilter
from dfah._pages.spending_text import spending
from dfah.cli._options import json_option
from dfah.cli._output import print_json, print_table, say, warn
from dfah.cli._run_arguments import LOCAL_STORE
from dfah.cli._target import target_options
from dfah_coordinator.runs.status import Detail, RunState, Status
from dfah_coordinator.runs.summary import Summary

_HEADINGS = (
    *("Run", "Opened (UTC)", "Agent", "Suite", "State", "Episodes"),
    *("Coverage", "DAR", "TARseq", "Cost", "Warnings", "Verdict"),
)
_UNKNOWN = "-"


def state(status: Status) -> str:
    detail = "imported" if status.imported else status.reason or status.stop
    return f"{status.state} ({detail})" if detail else str(status.state)


def measure(value: float | None) -> str:
    return _UNKNOWN if value is None else f"{value:.3f}"


def verdict(summary: Summary | None) -> str | None:
    if summary is None or summary.verdict is None:
        return None
    return f"{summary.verdict} ({summary.gate_mode or 'a record in gates/'})"


def _row(status: Status) -> tuple[str, ...]:
    summary, progress = status.summary, status.progress
    return (
        status.run,
        f"{status.opened_at:%Y-%m-%d %H:%M}",
        status.agent,
        status.suite,
        state(status),
        f"{progress.done}/{progress.planned}",
        f"{summary.eligible_cases}/{summary.planned_cases}" if summary else _UNKNOWN,
        measure(summary.dar if summary else None),
        measure(summary.tar_seq if summary else None),
        spending(progress),
        _UNKNOWN if summary is None or summary.warnings is None else str(summary.warnings),
        verdict(summary) or _UNKNOWN,
    )


@click.command("runs")
@target_options(nats=False, default_store=LOCAL_STORE)
@click.option("--agent", default="", metavar="TEXT", help="Only if its adapter or model has this.")
@click.option("--suite", default="", metavar="TEXT", help="Only if its suite's name has this.")
@click.option(
    "--state",
    "wanted_state",
    type=click.Choice([str(each) for each in RunState]),
    help="Only runs in this state.",
)
@click.option(
    "--verdict",
    "wanted_verdict",
    type=click.Choice(["passed", "failed", "damaged", "none"]),
    help="Only runs whose latest verdict is this.",
)
@click.option(
    "--since", type=click.DateTime(), metavar="DATE", help="Only runs opened since (UTC)."
)
@json_option
def runs_command(
    *,
    operator: Operator,
    agent: str,
    suite: str,
    wanted_state: str | None,
    wanted_verdict: Literal["passed", "failed", "damaged", "none"] | None,
    since: datetime | None,
    as_json: bool,
) -> None:
    """List the runs in a store, the oldest first.

    Coverage is the eligible cases of those planned. A sealed run's figures are those of its seal,
    which `dfah verify` checks. `dfah analyze` gives its warnings.
    """
    wanted = RunFilter(
        agent=agent,
        suite=suite,
        state=RunState(wanted_state) if wanted_state else None,
        verdict=wanted_verdict,
        since=since,
    )
    listing = run_blocking(operator.runs(wanted, Detail.FAILURES if as_json else Detail.SEAL))
    for warning in listing.warnings:
        warn(warning)
    if as_json:
        print_json(listing.runs)
    elif listing.runs:
        print_table(_HEADINGS, list(map(_row, listing.runs)))
    elif listing.total:
        say(f"none of the {listing.total} runs in {operator.url} matches")
    else:
        say(f"no runs in {operator.url}")
