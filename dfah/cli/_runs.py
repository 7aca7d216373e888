"""`dfah runs`."""

from datetime import UTC, datetime

import click

from dfah._loops import run_blocking
from dfah.cli._options import json_option
from dfah.cli._output import print_json, print_table, say, warn
from dfah.cli._progress import spending
from dfah.cli._run_arguments import local_store_option
from dfah_coordinator.runs.service import RunService
from dfah_coordinator.runs.status import Detail, RunState, Status
from dfah_coordinator.runs.summary import Summary
from dfah_storage.locations import open_store

_HEADINGS = (
    *("Run", "Opened (UTC)", "Agent", "Suite", "State", "Episodes"),
    *("Coverage", "DAR", "TARseq", "Spent", "Verdict"),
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
        _UNKNOWN if status.imported else spending(progress),
        verdict(summary) or _UNKNOWN,
    )


@click.command("runs")
@local_store_option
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
    store: str,
    agent: str,
    suite: str,
    wanted_state: str | None,
    wanted_verdict: str | None,
    since: datetime | None,
    as_json: bool,
) -> None:
    """List the runs in a store, the oldest first.

    Coverage is the eligible cases of those planned. A sealed run's figures are those of its seal,
    which `dfah verify` checks.
    """

    def is_wanted(status: Status) -> bool:
        given = status.summary and status.summary.verdict
        return (
            agent.casefold() in status.agent.casefold()
            and suite.casefold() in status.suite.casefold()
            and wanted_state in (None, status.state)
            and wanted_verdict in (None, given or "none")
            and (since is None or status.opened_at >= since.replace(tzinfo=UTC))
        )

    detail = Detail.FAILURES if as_json else Detail.SEAL
    found = run_blocking(RunService().statuses(open_store(store), warn, detail))
    listed = list(filter(is_wanted, found))
    if as_json:
        print_json(listed)
    elif listed:
        print_table(_HEADINGS, list(map(_row, listed)))
    else:
        say(f"none of the {len(found)} runs in {store} matches" if found else f"no runs in {store}")
