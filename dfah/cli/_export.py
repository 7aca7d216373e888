"""`dfah export`."""

import sys
from contextlib import ExitStack
from typing import Any

import click
from click.core import ParameterSource

from dfah._export import export_every_eval_ever
from dfah._export.layout import DEFAULT_SCHEMA, RELATIONSHIPS, TABLE_NAMES, VALIDATOR_RELEASES
from dfah._loops import run_blocking
from dfah.cli._documents import STDOUT, refuse_evidence_folders
from dfah.cli._options import json_option
from dfah.cli._output import print_json, say, warn
from dfah.cli._run_arguments import run_arguments
from dfah_protocol.errors import ConfigurationError

_TABLE_FORMATS = ("csv", "jsonl")


def _check_format(context: click.Context, option: click.Parameter, name: str) -> str:
    # Not a click.Choice, whose exit code would be 2 where dfah-bench gives 1.
    if name.lower() not in ("every-eval-ever", "eee", *_TABLE_FORMATS):
        raise ConfigurationError(
            f"unknown export format {name!r}; use every-eval-ever, csv or jsonl"
        )
    return name.lower()


def _export_tables(
    run: str, out: str | None, form: str, names: tuple[str, ...], as_json: bool
) -> None:
    from dfah._export.tables import write_tables
    from dfah._export.writing import export_folder
    from dfah._files.writing import private_file
    from dfah_coordinator.evidence.locations import read_report
    from dfah_coordinator.evidence.warnings import warnings_of

    is_one_file = out is not None and (out == STDOUT or out.lower().endswith(f".{form}"))
    if is_one_file and len(names) > 1:
        raise click.UsageError(f"--out {out} takes one --table; name a folder for several")
    refuse_evidence_folders([out], [run], as_json=as_json)
    reading = run_blocking(read_report(run))
    for warning in (warnings := warnings_of(reading)):
        warn(warning)
    if out == STDOUT:
        run_blocking(write_tables(reading, {names[0]: sys.stdout.buffer}, form))
        return
    target = export_folder(out, run, reading, "tables")
    paths = {name: target if is_one_file else target / f"{name}.{form}" for name in names}
    with ExitStack() as opened:
        files = {name: opened.enter_context(private_file(paths[name])) for name in paths}
        counts = run_blocking(write_tables(reading, files, form))
    if as_json:
        tables = {name: {"path": str(paths[name]), "rows": counts[name]} for name in paths}
        print_json({"tables": tables, "warnings": warnings})
        return
    for name, path in paths.items():
        say(f"{name}={path} rows={counts[name]}")


@click.command("export", context_settings={"show_default": True})
@run_arguments()
@click.option(
    "--format",
    "form",
    metavar="[csv|jsonl|every-eval-ever|eee]",
    callback=_check_format,
    default="every-eval-ever",
    help="Flat tables, or Every Eval Ever by either of its names.",
)
@click.option(
    "--table",
    "tables",
    type=click.Choice(TABLE_NAMES),
    multiple=True,
    help="With csv or jsonl: write only this one. May be repeated.",
)
@click.option(
    "--schema-version",
    type=click.Choice(list(VALIDATOR_RELEASES)),
    default=DEFAULT_SCHEMA,
    help="The version of Every Eval Ever.",
)
@click.option(
    "--out",
    metavar="DIR",
    help="By default under exports/ in RUN, or in .dfah if RUN is in a bucket or was written by "
    "dfah-bench. One table may go to a file, or to - for stdout.",
)
@click.option("--aggregate-only", is_flag=True, help="Leave out the row for each episode.")
@click.option("--validate", is_flag=True, help="Check the files with every-eval-ever.")
@click.option("--source-organization-name", default="unspecified", help="Who ran it.")
@click.option(
    "--evaluator-relationship",
    metavar=f"[{'|'.join(RELATIONSHIPS)}]",
    default="other",
    help="How they relate to the model's maker.",
)
@json_option
def export_command(
    run: str, out: str | None, form: str, tables: tuple[str, ...], as_json: bool, **options: Any
) -> None:
    """Write a run as flat tables, or in the Every Eval Ever format. Nothing is uploaded."""
    if form in _TABLE_FORMATS:
        source = click.get_current_context().get_parameter_source
        if given := [name for name in options if source(name) is ParameterSource.COMMANDLINE]:
            flag = f"--{given[0].replace('_', '-')}"
            raise click.UsageError(f"{flag} is for Every Eval Ever, and not for --format {form}")
        _export_tables(run, out, form, tables or TABLE_NAMES, as_json)
        return
    if tables:
        raise click.UsageError("--table needs --format csv or --format jsonl")
    include_instances = not options.pop("aggregate_only")
    result = export_every_eval_ever(run, out, include_instances=include_instances, **options)
    for warning in result.warnings:
        warn(warning)
    if as_json:
        print_json(result)
        return
    say(f"aggregate={result.aggregate_path}")
    if result.instances_path is not None:
        rows = f"rows={result.instance_count} sha256={result.instances_sha256}"
        say(f"instances={result.instances_path} {rows}")
    validated = "upstream" if result.officially_validated else "not-requested"
    say(f"evaluation_id={result.evaluation_id} validated={validated}")
