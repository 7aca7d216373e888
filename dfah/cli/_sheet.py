"""`dfah sheet`."""

from pathlib import Path

import click

from dfah._files import Document
from dfah._files.rubrics import rubric_in
from dfah._files.writing import write_shared
from dfah._grading.played import read_played
from dfah._grading.sheet import grading_sheet
from dfah._loops import run_blocking
from dfah.cli._documents import refuse_evidence_folders
from dfah.cli._options import json_option
from dfah.cli._output import print_json, say, warn
from dfah.cli._run_arguments import given_store, run_arguments
from dfah_protocol.errors import ConfigurationError
from dfah_protocol.wording import counted


@click.command("sheet")
@run_arguments(run="RUN|STUDY")
@click.option(
    "--out", required=True, type=click.Path(path_type=Path, dir_okay=False), help="A new CSV file."
)
@click.option(
    "--rubric",
    type=click.Path(path_type=Path),
    help="Its criteria become the columns.  [default: one column, score]",
)
@click.option(
    "--tool-calls",
    is_flag=True,
    help="Show the calls and their results, which may give the variant away.",
)
@json_option
def sheet_command(
    *, run: str, out: Path, rubric: Path | None, tool_calls: bool, as_json: bool
) -> None:
    """Write the answers of a run or a study as a shuffled sheet that hides the variant.

    STUDY is the folder that holds study.json. `dfah grades` reads the sheet once it is filled in.
    """
    if (out := out.expanduser()).exists():
        raise ConfigurationError(f"{out} exists and may hold grades; choose another --out")
    read = rubric_in(Document.read(rubric.expanduser())) if rubric else None
    criteria, tasks = (list(read.criteria), read.tasks) if read else (["score"], ())
    runs = run_blocking(read_played(run, given_store()))
    refuse_evidence_folders([str(out)], [each.store.url for each in runs], as_json=as_json)
    sheet = run_blocking(grading_sheet(runs, criteria, tasks, tool_calls))
    for warning in sheet.warnings:
        warn(warning)
    if not sheet.rows:
        raise ConfigurationError(f"there is no answer{' of these tasks' * bool(tasks)} to grade")
    write_shared(out, sheet.text.encode("utf-8-sig"))  # Excel reads UTF-8 only after this mark.
    if as_json:
        print_json({"sheet": str(out), "rows": sheet.rows, "warnings": sheet.warnings})
    else:
        say(f"Wrote {counted(sheet.rows, 'answer')} to {out}. Give each grader a copy.")
