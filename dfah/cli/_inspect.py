"""`dfah inspect`."""

from collections.abc import Sequence
from typing import Any

import click
from msgspec.structs import asdict

from dfah._loops import run_blocking
from dfah._pages import wording
from dfah._pages.analysis import Analysis
from dfah._pages.answer_values import read_answer_values
from dfah._pages.text import format_metric, shortened
from dfah.cli._inspect_scores import RunScores, case_json, case_means, replay_scores, score_cell
from dfah.cli._inspect_transcripts import print_side_by_side
from dfah.cli._options import json_option, only_tools_option
from dfah.cli._output import print_json, print_table, say, warn
from dfah.cli._run_arguments import run_arguments
from dfah_coordinator.evidence.filtered import read_filtered, require_calls
from dfah_coordinator.evidence.locations import locate, read_case
from dfah_coordinator.evidence.reading import Reading
from dfah_coordinator.evidence.transcripts import read_side_by_side, usual_pair
from dfah_coordinator.evidence.warnings import warnings_of
from dfah_coordinator.measures.alignment import AlignedStep, Alignment, Cell, Change, Lane
from dfah_coordinator.measures.episodes import explain
from dfah_coordinator.measures.groups import Group
from dfah_coordinator.measures.review import Finding, ReviewQueue, decision_counts, finding_of
from dfah_coordinator.measures.side_by_side import SideBySide
from dfah_coordinator.measures.similarity import path_similarity
from dfah_coordinator.measures.tool_filter import filtered_group
from dfah_protocol.errors import ConfigurationError
from dfah_protocol.formats.plan import Scorer
from dfah_protocol.records.report import CaseExplanation, CaseReport
from dfah_protocol.wording import counted
from dfah_storage.locations import open_store

_MOST_LANES = 16
_MOST_STEPS = 500
_MOST_LISTED_CALLS = 20


def _listed(calls: Sequence[str], separator: str) -> str:
    listed, more = separator.join(calls[:_MOST_LISTED_CALLS]), len(calls) - _MOST_LISTED_CALLS
    return f"{listed} and {more:,} more" if more > 0 else listed


def _print_replays(case: CaseExplanation, group: Group, scorers: Sequence[Scorer]) -> None:
    names, scores = [scorer.name for scorer in scorers], replay_scores(group)
    rows = [
        (
            str(episode.replay_index),
            episode.status,
            episode.decision or "—",
            *(score_cell(scores[episode.replay_index], name) for name in names),
            _listed(episode.tool_sequence, " → ") or "—",
            _listed(
                [
                    f"{call.name}:{call.arguments_hash[:8]}:{(call.output_hash or '—')[:8]}"
                    for call in episode.tool_calls
                ],
                ", ",
            ),
        )
        for episode in case.episodes
    ]
    headings = ("Replay", "Status", "Decision", *names, "Tool sequence", "Strong identities")
    print_table(headings, rows)


def _cell_text(row: AlignedStep, cell: Cell, lane: Lane) -> str:
    if not lane.captured:
        return "?"
    text, notes = shortened(cell.tool or "—", 60), wording.cell_notes(cell, row)
    return f"{text} ({', '.join(notes)})" if notes else text


def _print_alignment(alignment: Alignment) -> None:
    lanes, divergence = alignment.lanes, alignment.first_divergence
    rows = [
        (
            f"{'>' if row.step == divergence else ' '} {row.step}"
            + (f" (turn {row.turn})" if row.turn else ""),
            *(_cell_text(row, *pair) for pair in zip(row.cells, lanes, strict=True)),
        )
        for row in alignment.rows
    ]
    rows.append(
        ("Decision", *(lane.decision or f"— ({lane.error or 'free text'})" for lane in lanes))
    )
    print_table(("Step", *map(wording.lane_name, lanes)), rows)
    if divergence is not None:
        turn = (
            f" in turn {alignment.first_divergent_turn}," if alignment.first_divergent_turn else ""
        )
        say(f"The first divergence is{turn} at step {divergence}, marked >.")
    if not all(lane.captured for lane in lanes):
        say("A ? stands for a path that was not captured.")
    starts_late = alignment.rows and alignment.rows[0].step > 1
    if alignment.replays_left_out or alignment.later_steps_left_out or starts_late:
        say("Some replays or steps are left out here; `episodes` in --json has them all.")


def _transcripts(
    run: str, reading: Reading, group: Group, replays: tuple[int, int] | None, *, is_asked: bool
) -> SideBySide | None:
    design = reading.plan.design
    if is_asked and not design.transcripts:
        raise ConfigurationError("--pair needs transcripts; play the case again with --transcripts")
    if replays is None or not design.transcripts:
        return None
    pair = run_blocking(read_side_by_side(open_store(locate(run)[0]), design, group, replays))
    if pair is None:
        warn(f"the run does not hold the transcripts of both replays {replays[0]} and {replays[1]}")
    return pair


def _show_case(
    run: str,
    case_id: str,
    only_tools: tuple[str, ...],
    asked: tuple[int, int] | None,
    as_json: bool,
) -> None:
    reading = run_blocking(read_filtered(run, only_tools))
    require_calls(reading)
    report = reading.report
    sealed_id = report.report_id if report.artifacts_verified else None
    group = run_blocking(read_case(run, case_id, report_id=sealed_id))
    if only_tools:
        group = filtered_group(group, only_tools)
    case, analysis = explain(report.manifest, group), Analysis(report, reading=reading)
    alignment = analysis.aligned(group, most_lanes=_MOST_LANES, most_steps=_MOST_STEPS)
    warnings = warnings_of(reading)
    pair = _transcripts(run, reading, group, asked or usual_pair(alignment), is_asked=bool(asked))
    store, design = open_store(locate(run)[0]), reading.plan.design
    values = run_blocking(read_answer_values(store, design, [group])).get(group.case_id, {})
    if as_json:
        print_json(
            {**asdict(case), "alignment": alignment, "reasons": group.reasons, "warnings": warnings}
            | case_json(group, reading.plan)
            | ({"side_by_side": pair} if pair else {})
            | ({"values": values} if values else {})
        )
    else:
        _print_case(case, group, alignment, reading)
        for decision, value in values.items():
            say(f"{decision} was read as {shortened(value, 200)}")
        if pair is not None:
            say("")
            print_side_by_side(pair)
    for warning in warnings:
        warn(warning)


def _print_case(
    case: CaseExplanation, group: Group, alignment: Alignment, reading: Reading
) -> None:
    say(f"{case.suite_id}@{case.suite_version} · {case.task}/{case.case_id}")
    if expected := reading.plan.expected_label(group.case_id):
        say(f"Expected: {expected}")
    _print_replays(case, group, reading.plan.design.scorers)
    if alignment.lanes:
        say("")
        _print_alignment(alignment)
    changes = {cell.change for row in alignment.rows for cell in row.cells if not cell.arguments}
    could_capture = not (reading.plan.design.capture_tool_arguments or reading.plan.imported)
    if Change.ARGUMENTS in changes and could_capture:
        say("A run with --capture-tool-arguments shows which argument differed.")
    if alignment.lanes[1:] and not reading.plan.design.transcripts and not reading.plan.imported:
        say("A run with --transcripts shows what the model saw and said there.")
    if group.reasons:
        say(f"The case is ineligible: {', '.join(group.reasons)}")


def _entry(group: Group, case: CaseReport, scorers: Sequence[Scorer]) -> dict[str, Any]:
    return {
        "case_id": case.case_id,
        "task": case.task,
        "finding": finding_of(case),
        "decisions": dict(decision_counts(group)),
        "dar": case.dar,
        "tar_seq": case.tar.seq,
        "first_divergent_turn": case.first_divergent_turn,
        "path_similarity": path_similarity(group),
        **({"scores": case_means(group, scorers)} if scorers else {}),
    }


def _queue_row(group: Group, case: CaseReport) -> list[str]:
    said = wording.FINDINGS[finding_of(case)].text
    if case.first_divergent_turn:
        said += f" (paths part in turn {case.first_divergent_turn})"
    measures = map(format_metric, (case.dar, case.tar.seq, path_similarity(group)))
    return [case.case_id, case.task, said, *measures, wording.decisions(group)]


def _print_queue(
    analysis: Analysis, varied: list[tuple[Group, CaseReport]], failed: list[Group]
) -> None:
    report = analysis.report
    say(f"{wording.headline(analysis).text}.")
    say(f"Coverage: {wording.coverage(report)}.")
    if varied:
        say("")
        headings = ("Case", "Task", "Finding", "DAR", "TARseq", "Similarity", "Decisions")
        print_table(headings, [_queue_row(*pair) for pair in varied])
    if failed:
        say("")
        rows = [(g.case_id, g.task, wording.errors(g), ", ".join(g.reasons)) for g in failed]
        print_table(("Ineligible case", "Task", "Errors", "Reasons"), rows)
    if more := analysis.varied + report.ineligible_groups - len(varied) - len(failed):
        say(f"{counted(more, 'more case')} not shown; raise --limit, or use `analyze --csv`.")


def _show_queue(run: str, limit: int, only_tools: tuple[str, ...], as_json: bool) -> None:
    queue = ReviewQueue(limit)
    reading = run_blocking(read_filtered(run, only_tools, [queue]))
    require_calls(reading)
    report = reading.report
    analysis, failed = Analysis(report, warnings_of(reading)), queue.ineligible()
    varied = [
        (group, group.report)
        for group in queue.head()
        if group.report and finding_of(group.report) is not Finding.NONE
    ]
    scores = RunScores(reading, limit)
    if as_json:
        print_json(
            {
                "varied_groups": analysis.varied,
                "ineligible_groups": report.ineligible_groups,
                "queue": [_entry(*pair, reading.plan.design.scorers) for pair in varied],
                "ineligible": [
                    {"case_id": g.case_id, "task": g.task, "reasons": g.reasons} for g in failed
                ],
                "warnings": analysis.warnings,
                **scores.as_json(),
            }
        )
    else:
        _print_queue(analysis, varied, failed)
        scores.show()
    for warning in analysis.warnings:
        warn(warning)


@click.command("inspect")
@run_arguments()
@click.option("--case", "case_id", metavar="ID", help="The case to show.")
@click.option(
    "--limit", type=click.IntRange(min=1), default=50, show_default=True, help="Most cases to list."
)
@click.option(
    "--pair",
    type=(int, int),
    metavar="A B",
    help="The two replays whose transcripts to show.  [default: a usual one and a dissenting one]",
)
@only_tools_option
@json_option
def inspect_command(
    run: str,
    case_id: str | None,
    limit: int,
    pair: tuple[int, int] | None,
    only_tools: tuple[str, ...],
    as_json: bool,
) -> None:
    """List the cases to review, decision flips first, or align the replays of one case."""
    if case_id is not None:
        _show_case(run, case_id, only_tools, pair, as_json)
    elif pair is None:
        _show_queue(run, limit, only_tools, as_json)
    else:
        raise click.UsageError("--pair names two replays of one case; give --case too")
