"""`dfah study`."""

import asyncio
import sys
from collections import defaultdict
from contextlib import redirect_stdout
from pathlib import Path
from typing import Any

import click
import msgspec

from dfah._runtime.loops import run_blocking, run_until_stopped
from dfah._runtime.workers import DEFAULT_CONCURRENCY
from dfah._study.page import changes, mean_of, study_page
from dfah._study.running import Played, StudyInterrupted, StudyRun
from dfah._study.spec import Study, read_study
from dfah._study.summary import Summary, summarise
from dfah._study.venues import Fleet, ThisMachine, Venue
from dfah.cli import INTERRUPTED
from dfah.cli._nats_options import nats_options
from dfah.cli._options import isolation_option, json_option
from dfah.cli._output import print_json, print_table, say, warn
from dfah.cli._progress import showing_progress
from dfah.cli._summary import NO_USABLE_GROUP
from dfah.cli._waiting import WaitTeller
from dfah.report._text import format_metric
from dfah_coordinator.measures.intervals import Interval, Verdict
from dfah_coordinator.measures.scores import ScoreSummary
from dfah_coordinator.runs.status import NEXT_ROUND, Progress, progress_of, status_of
from dfah_coordinator.runs.view import RunView
from dfah_protocol.money import to_usd
from dfah_protocol.queue.settings import NatsSettings
from dfah_storage.directory import DirectoryStore
from dfah_storage.entries import Stop
from dfah_storage.locations import open_store


def _progress(study: Study, played: Played) -> Progress | None:
    if not (each := [progress_of(view) for view in played.runs or played.recordings]):
        return None
    return Progress(
        planned=sum(progress.planned for progress in each),
        done=sum(progress.done for progress in each),
        failed=sum(progress.failed for progress in each),
        outstanding=sum(progress.outstanding for progress in each),
        spent_usd=to_usd(played.spent_micros),
        budget_usd=study.run.budget_usd,
    )


def _play(study: Study, venue: Venue) -> Played:
    tellers: defaultdict[str, WaitTeller] = defaultdict(WaitTeller)

    async def tell_obstacles(view: RunView) -> None:
        if isinstance(venue, Fleet) and (status := await status_of(view)).waiting_for != NEXT_ROUND:
            tellers[status.run].note(status)

    running = StudyRun(study, venue, tell_obstacles)

    async def play(stop: asyncio.Event) -> bool:
        async with showing_progress(lambda: _progress(study, running.played)):
            try:
                await running.run(stop)
            except StudyInterrupted:
                return False
        return True

    if not run_until_stopped(play):
        click.echo("Interrupted; nothing was lost. The same command resumes the study.", err=True)
        raise click.exceptions.Exit(INTERRUPTED)
    return running.played


def _point(interval: Interval | None) -> str:
    return format_metric(interval.point if interval else None)


def _score(score: ScoreSummary) -> str:
    return f"{_point(score.mean)} ({score.scored}/{score.episodes})"


def _print_tables(summary: Summary) -> None:
    variants = summary.variants
    say(f"cases={summary.cases}/{summary.cases_planned} replays={summary.replays}")
    if variants[0].scores:
        rows = [[each.name, *map(_score, each.scores.values())] for each in variants]
        say("")
        print_table(["SCORES", *variants[0].scores], rows)
    rows = []
    for each in variants:
        cost = mean_of(each, "cost_usd")
        agreement = [_point(each.agreement[name]) for name in ("dar", "tar_seq", "tar_strong")]
        shown_cost = "unknown" if cost is None else f"${cost:.6f}"
        rows.append([each.name, *agreement, f"{each.eligible_groups}/{summary.cases}", shown_cost])
    say("")
    print_table(["AGREEMENT", "DAR", "TARseq", "TARstrong", "usable", "cost/episode"], rows)
    rows = [
        [change.variant, heading, change.point, change.span, change.paired.verdict]
        for kind in ("scores", "agreement", "usage")
        for heading, found in changes(summary, kind).items()
        for change in found
        if change.paired.verdict is not Verdict.INCONCLUSIVE
    ]
    say("")
    if rows:
        print_table([f"AGAINST {summary.baseline}", "measure", "change", "interval", ""], rows)
    say(f"{summary.comparisons - len(rows)} of {summary.comparisons} comparisons are inconclusive")


@click.command("study")
@click.argument("spec", type=click.Path(path_type=Path))
@click.option("--name", help="The same name again resumes the study.  [default: the spec's]")
@click.option(
    "--out",
    type=click.Path(path_type=Path, file_okay=False),
    help="For the page, the JSON and a local study's runs.  [default: .dfah/studies/NAME]",
)
@click.option("--budget-usd", type=float, help="Cap on the whole study.")
@click.option("--max-episode-cost-usd", type=float, help="What is reserved for each episode.")
@click.option("--refill", type=int, metavar="N", help="New attempts for a lost episode.")
@click.option("--transcripts", is_flag=True, default=None, help="Keep each episode's content.")
@click.option(
    "--concurrency",
    type=click.IntRange(1, 100_000),
    default=DEFAULT_CONCURRENCY,
    show_default=True,
    help="Episodes at once, in each process on this machine.",
)
@click.option("--workers", type=int, metavar="N", help="Use N processes and a private nats-server.")
@isolation_option
@click.option(
    "--store", envvar="DFAH_STORE", show_envvar=True, metavar="DIR|URL", help="The fleet's store."
)
@nats_options(required=False)
@json_option
def study_command(
    *,
    spec: Path,
    out: Path | None,
    store: str | None,
    nats: NatsSettings | None,
    as_json: bool,
    **flags: Any,
) -> None:
    """Replay the variants in SPEC side by side, and compare each with the baseline.

    It runs on this machine or, with --nats and --store, on a fleet.
    """
    if (nats is None) != (store is None):
        raise click.UsageError("give both --nats and --store for a fleet, or neither")
    if nats and flags["workers"]:
        raise click.UsageError("--workers is for this machine; a fleet has its own workers")
    study = read_study(spec, flags)
    folder = (out or Path(".dfah/studies") / study.slug).expanduser()
    venue: Venue = (
        Fleet(open_store(store), nats)
        if store and nats
        else ThisMachine(DirectoryStore(folder.absolute() / "runs"), study.run)
    )
    with redirect_stdout(sys.stderr):
        played = _play(study, venue)
    summary = run_blocking(summarise(study, played))
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "study.json").write_bytes(msgspec.json.format(msgspec.json.encode(summary)) + b"\n")
    (folder / "study.html").write_text(study_page(summary), encoding="utf-8")
    if as_json:
        print_json(summary)
    else:
        _print_tables(summary)
        say(f"page={folder / 'study.html'}")
        say(f"json={folder / 'study.json'}")
    for warning in summary.warnings:
        warn(warning)
    if summary.stop is Stop.HALTED:
        raise click.exceptions.Exit(1)
    if not any(variant.eligible_groups for variant in summary.variants):
        raise click.exceptions.Exit(NO_USABLE_GROUP)
