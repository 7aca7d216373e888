"""`dfah rescore`."""

import asyncio
import sys
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import redirect_stdout
from dataclasses import replace
from typing import Any

import click

from dfah._grading.played import PlayedRun, read_played
from dfah._grading.rescoring import Rescored, Rescorer
from dfah._loading.runs import load_controls, load_settings
from dfah._loops import run_blocking, run_until_stopped
from dfah._pages.study import ChangeRow
from dfah.cli._exit_codes import EXIT_INTERRUPTED
from dfah.cli._options import json_option
from dfah.cli._output import print_json, say, warn
from dfah.cli._run_arguments import given_store, run_arguments
from dfah.cli._run_flags import run_flag
from dfah.suite import Suite as SuiteFile
from dfah_coordinator.measures.scores import described, scores_of
from dfah_coordinator.studies.differences import add_differences
from dfah_coordinator.studies.rescored import rescored_tally
from dfah_protocol.errors import ConfigurationError
from dfah_protocol.money import format_usd, to_usd
from dfah_protocol.options import make_options
from dfah_protocol.records.suite import Suite
from dfah_protocol.scores import SCORE_DOUBTS
from dfah_protocol.wording import counted
from dfah_storage.plans import read_inputs


def _suite(given: str | None, run: PlayedRun) -> Suite:
    run.require_transcripts()
    if given is not None:
        return SuiteFile.load(given)
    if (stored := run_blocking(read_inputs(run.store))) is None:
        raise ConfigurationError("the run does not hold its ground truth; give --suite")
    return stored


def _changed(rescored: Rescored) -> dict[str, int]:
    """For each scorer that the run had too, the episodes whose score is now another."""
    run, _, record = rescored
    sealed = {each.outcome.attempt[:]: scores_of(each.outcome) for each in run.episodes()}
    had = {pin.name for pin in run.reading.plan.design.scorers}
    return {
        name: sum(
            a.scores.get(name) != sealed[a.episode, a.attempt].get(name) for a in record.attempts
        )
        for name in (pin.name for pin in record.scorers)
        if name in had
    }


def _results(rescored: Sequence[Rescored]) -> Iterator[dict[str, Any]]:
    tallies = [rescored_tally(run.reading.plan, run.groups, record) for run, _, record in rescored]
    pairs = [(tally, tally.result("", "", "")) for tally in tallies]
    for each, tally in zip(rescored, tallies, strict=True):
        if each.run.is_baseline:
            add_differences(tally, [pair for pair in pairs if pair[0] is not tally])
    for each, (_, result) in zip(rescored, pairs, strict=True):
        differences = result.differences.get("scores", {})
        yield {
            "variant": each.run.variant or None,
            "record": f"{each.run.store.url}/{each.key}",
            "root_sha256": each.record.root_sha256,
            "scores": result.scores,
            "changed": _changed(each),
            "differences": {n: replace(d, exploratory=True) for n, d in differences.items()},
        }


def _show(result: dict[str, Any]) -> None:
    if result["variant"]:
        say(f"{result['variant']}:")
    for name, summary in result["scores"].items():
        line = f"  {name} {described(summary)}"
        if name in result["changed"]:
            line += f"; {counted(result['changed'][name], 'score')} changed"
        say(line)
        if paired := result["differences"].get(name):
            row = ChangeRow("", paired, 3)
            say(f"    {row.point} ({row.span}) from the baseline: {paired.verdict} (exploratory)")
    say(f"  record={result['record']}")


@click.command("rescore")
@run_arguments(run="RUN|STUDY")
@run_flag("scorers", required=True)
@run_flag("suite", help="The run's suite, whose ground truth may have been corrected.")
@run_flag("prices")
@run_flag("budget_usd", help="Cap on what a judge is paid.")
@run_flag("max_episode_cost_usd", help="The most that a judge may cost for one episode.")
@run_flag("concurrency", type=click.IntRange(1, 1000), default=8, show_default=True)
@json_option
def rescore_command(*, run: str, as_json: bool, **flags: Any) -> None:
    """Apply scorers to the transcripts of a sealed run or a study, without calling the agent.

    The scores are stored beside the evidence, which stays as it was sealed.
    """
    options = make_options(flags)
    controls = load_controls(options)
    runs = run_blocking(read_played(run, given_store()))
    with redirect_stdout(sys.stderr):
        suite = _suite(flags["suite"], runs[0])
        rescorer = Rescorer(suite, load_settings(options, controls, suite), flags["concurrency"])

        async def rescore(stop: asyncio.Event) -> tuple[list[Rescored], bool]:
            return await rescorer.rescore(runs, stop), stop.is_set()

        rescored, was_interrupted = run_until_stopped(rescore)
    results, charged = list(_results(rescored)), rescorer.charged_micros
    doubts = Counter(d for each in rescored for a in each.record.attempts for d in a.doubts)
    warnings = [*rescorer.warnings()]
    warnings += [f"in {counted(n, 'episode')}, {SCORE_DOUBTS[d]}" for d, n in doubts.items()]
    if as_json:
        print_json({"runs": results, "charged_usd": to_usd(charged), "warnings": warnings})
    else:
        for result in results:
            _show(result)
        say(f"charged={format_usd(charged)}")
    for warning in warnings:
        warn(warning)
    if was_interrupted:
        raise click.exceptions.Exit(EXIT_INTERRUPTED)
