"""`dfah inspect`."""

import click

from dfah._runtime.loops import run_blocking
from dfah.cli._options import json_option, run_argument
from dfah.cli._output import print_json, print_table, say
from dfah.report._reading import read_case, read_report
from dfah_coordinator.measures.episodes import explain


@click.command("inspect")
@run_argument
@click.option("--case", "case_id", required=True, metavar="ID", help="The case to show.")
@json_option
def inspect_command(run: str, case_id: str, as_json: bool) -> None:
    """Show each replay of a case: its decision, its tools, and their hashes."""
    report, _ = run_blocking(read_report(run))
    case = explain(report.manifest, run_blocking(read_case(run, case_id)))
    if as_json:
        print_json(case)
        return
    say(f"{case.suite_id}@{case.suite_version} · {case.task}/{case.case_id}")
    rows = [
        (
            str(episode.replay_index),
            episode.status,
            episode.decision or "—",
            " → ".join(episode.tool_sequence) or "—",
            ", ".join(
                f"{call.name}:{call.arguments_hash[:8]}:{(call.output_hash or '—')[:8]}"
                for call in episode.tool_calls
            ),
        )
        for episode in case.episodes
    ]
    print_table(("Replay", "Status", "Decision", "Tool sequence", "Strong identities"), rows)
