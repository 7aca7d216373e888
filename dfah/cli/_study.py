"""`dfah study`."""

import asyncio
import sys
from collections import defaultdict
from contextlib import redirect_stdout
from functools import partial
from pathlib import Path
from typing import Any

import click
import msgspec

from dfah._files.study import read_study
from dfah._loading.studies import load_study
from dfah._loops import run_blocking, run_until_stopped
from dfah._pages.study import KINDS, changes, mean_of, primary_rows, study_page
from dfah._pages.text import format_metric
from dfah._runtime.local_study import LocalStudyRuntime
from dfah.cli._exit_codes import EXIT_INTERRUPTED, EXIT_NO_USABLE_GROUP
from dfah.cli._nats_options import nats_options
from dfah.cli._options import json_option
from dfah.cli._output import print_json, print_table, say, warn
from dfah.cli._progress import showing_progress
from dfah.cli._run_flags import run_flag, run_flags
from dfah.cli._waiting import WaitLogger
from dfah_coordinator.measures.intervals import Interval, Verdict
from dfah_coordinator.measures.scores import ScoreSummary
from dfah_coordinator.runs.status import Progress, progress_of, status_of
from dfah_coordinator.runs.view import RunView
from dfah_coordinator.studies.primary import PrimaryVerdict
from dfah_coordinator.studies.results import Paired
from dfah_coordinator.studies.running import StudyInterrupted, StudyRunner, StudyRuns, outline_of
from dfah_coordinator.studies.runtime import FleetStudyRuntime, StudyRuntime
from dfah_coordinator.studies.study import Study
from dfah_coordinator.studies.summary import Summary, summarise
from dfah_protocol.formats.journal import Stop
from dfah_protocol.money import to_usd
from dfah_protocol.obstacles import WaitReason
from dfah_protocol.options import Scope
from dfah_protocol.queue.jetstream import open_jetstream
from dfah_protocol.queue.settings import NatsSettings
from dfah_storage.directory import DirectoryStore
from dfah_storage.locations import open_store
from dfah_worker.service.hosting import DEFAULT_CONCURRENCY


def _progress(study: Study, study_runs: StudyRuns) -> Progress | None:
    if not (each := [progress_of(view) for view in study_runs.runs or study_runs.snapshot_runs]):
        return None
    ledgers = [view.ledger for view in study_runs.snapshot_runs + study_runs.runs]
    return Progress(
        planned=sum(progress.planned for progress in each),
        done=sum(progress.done for progress in each),
        failed=sum(progress.failed for progress in each),
        outstanding=sum(progress.outstanding for progress in each),
        spent_usd=to_usd(study_runs.spent_micros),
        budget_usd=study.budget_usd,
        unknown_costs=sum(ledger.unknown_costs for ledger in ledgers),
        known_cost_usd=to_usd(sum(ledger.known_cost_micros for ledger in ledgers)),
    )


def _run_study(study: Study, runtime: StudyRuntime) -> StudyRuns:
    loggers: defaultdict[str, WaitLogger] = defaultdict(WaitLogger)

    async def tell_obstacles(view: RunView) -> None:
        if isinstance(runtime, FleetStudyRuntime):
            status = await status_of(view)
            if status.reason is not WaitReason.NEXT_ROUND:
                loggers[status.run].note(status)

    running = StudyRunner(study, runtime, tell_obstacles)

    async def run(stop: asyncio.Event) -> bool:
        async with showing_progress(lambda: _progress(study, running.so_far)):
            try:
                await running.run(stop)
            except StudyInterrupted:
                return False
        return True

    if not run_until_stopped(run):
        click.echo("Interrupted; nothing was lost. The same command resumes the study.", err=True)
        raise click.exceptions.Exit(EXIT_INTERRUPTED)
    return running.so_far


def _point(interval: Interval | None) -> str:
    return format_metric(interval.point if interval else None)


def _score(score: ScoreSummary) -> str:
    failed = f", {score.failed_as_worst} failed" if score.failed_as_worst else ""
    return f"{_point(score.mean)} ({score.scored}/{score.episodes}{failed})"


def _verdict(paired: Paired) -> str:
    return f"{paired.verdict} (exploratory)" if paired.exploratory else paired.verdict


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
        usable = f"{each.eligible_groups}/{summary.cases}"
        failed_calls = sum(calls.failed for calls in each.failed_tool_calls)
        failures = format_metric(each.failure_rate), str(failed_calls)
        rows.append([each.name, *agreement, usable, *failures, shown_cost])
    say("")
    headings = ["DAR", "TARseq", "TARstrong", "usable", "failure rate", "failed calls"]
    print_table(["AGREEMENT", *headings, "cost/episode"], rows)
    if rows := [
        [each.name, str(met.injected), str(met.episodes), f"{met.same_decision}/{met.compared}"]
        for each in variants
        if (met := each.survival)
    ]:
        say("")
        print_table(["TOOL FAULTS", "injected", "episodes", "same decision as the baseline"], rows)
    rows = [
        [change.variant, heading, change.point, change.span, _verdict(change.paired)]
        for kind in KINDS
        for heading, found in changes(summary, kind).items()
        for change in found
        if change.paired.verdict is not Verdict.INCONCLUSIVE
    ]
    say("")
    if rows:
        print_table([f"AGAINST {summary.baseline}", "measure", "change", "interval", ""], rows)
    say(f"{summary.comparisons - len(rows)} of {summary.comparisons} comparisons are inconclusive")
    if primary := summary.primary:
        rows = [
            [name, *((change.point, change.span) if change else ("—", "—")), verdict]
            for name, verdict, _, change in primary_rows(summary)
        ]
        say("")
        print_table([f"PRIMARY {primary.measure}", "change", "interval", ""], rows)
        say(f"margin={primary.margin:g} registration_sha256={primary.sha256}")


@click.command("study")
@click.argument("spec", type=click.Path(path_type=Path))
@click.option("--name", help="The same name again resumes the study.  [default: the spec's]")
@click.option(
    "--out",
    type=click.Path(path_type=Path, file_okay=False),
    help="For the page, the JSON and a local study's runs.  [default: .dfah/studies/NAME]",
)
@run_flags(Scope.LIMIT, budget_usd={"help": "Cap on the whole study."})
@click.option(
    "--fail-on-regression", is_flag=True, help="Exit 1 if a primary result is worse or unavailable."
)
@run_flag("transcripts")
@run_flag(
    "concurrency",
    type=click.IntRange(1, 100_000),
    default=DEFAULT_CONCURRENCY,
    show_default=True,
    help="Episodes at once, in each process on this machine.",
)
@run_flag("workers")
@run_flag("isolation")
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
    fail_on_regression: bool,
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
    file = read_study(spec, flags)
    if fail_on_regression and file.primary is None:
        raise file.document.error((), "--fail-on-regression needs a `primary` measure; name one")
    folder = (out or Path(".dfah/studies") / file.slug).expanduser()
    local_store = DirectoryStore(folder.absolute() / "runs")
    with redirect_stdout(sys.stderr):
        study, agents = load_study(file, to_run=nats is None)
        runtime: StudyRuntime = (
            FleetStudyRuntime(open_store(store), partial(open_jetstream, nats))
            if store and nats
            else LocalStudyRuntime(local_store, agents, file.run)
        )
        study_runs = _run_study(study, runtime)
    summary = run_blocking(summarise(outline_of(study, study_runs), study_runs))
    folder.mkdir(parents=True, exist_ok=True)
    # From here and not from the file, so that a script can hand `run` to the next command.
    stored = summary.relative_to(str(Path.cwd()))
    (folder / "study.json").write_bytes(msgspec.json.format(msgspec.json.encode(stored)) + b"\n")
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
        raise click.exceptions.Exit(EXIT_NO_USABLE_GROUP)
    verdicts = set(summary.primary.results.values() if summary.primary else ())
    if fail_on_regression and verdicts & {PrimaryVerdict.WORSE, PrimaryVerdict.UNAVAILABLE}:
        raise click.exceptions.Exit(1)
