"""`dfah import`."""

from pathlib import Path

import click

from dfah._logs.importing import import_logs
from dfah.cli._options import json_option
from dfah.cli._output import say
from dfah.cli._summary import conclude
from dfah_protocol.formats.plan import MAX_REPLAYS
from dfah_protocol.wording import counted


@click.command("import")
@click.argument("files", metavar="FILE...", nargs=-1, required=True)
@click.option("--out", required=True, metavar="RUN", help="A new or empty folder for the run.")
@click.option(
    "--model", metavar="NAME", help="The model to import, or its name if the log gives none."
)
@click.option(
    "--score", metavar="NAME", help="The score that is the outcome, if there are several."
)
@click.option(
    "--replays",
    type=click.IntRange(2, MAX_REPLAYS),
    help="Take the first N repeats of each case.  [default: as many as any case has]",
)
@json_option
def import_command(
    *,
    files: tuple[str, ...],
    out: str,
    model: str | None,
    score: str | None,
    replays: int | None,
    as_json: bool,
) -> None:
    """Turn logs of repeated runs into a sealed run, and print its measures.

    It reads tau-bench and tau2-bench results, Inspect logs, and JSON Lines with the keys case,
    replay, decision, and calls or messages.
    """
    if "://" in out or not out:
        raise click.UsageError("--out must be a folder on this machine")
    paths = [Path(each).expanduser() for each in files]
    read = import_logs(paths, Path(out).expanduser(), model=model, score=score, replays=replays)
    if not as_json:
        say(f"run={out}")
        for file in read:
            say(f"imported {counted(file.episodes, 'episode')} from {file.name} ({file.format})")
    conclude(out, as_json=as_json)
