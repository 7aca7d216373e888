"""`dfah export`."""

from typing import Any

import click

from dfah._export import export_every_eval_ever
from dfah._export.layout import DEFAULT_SCHEMA, RELATIONSHIPS, VALIDATOR_RELEASES
from dfah.cli._options import json_option
from dfah.cli._output import print_json, say, warn
from dfah.cli._run_arguments import run_arguments
from dfah_protocol.errors import ConfigurationError


def _check_format(context: click.Context, option: click.Parameter, name: str) -> None:
    # Not a click.Choice, whose exit code would be 2 where dfah-bench gives 1.
    if name.lower() not in ("every-eval-ever", "eee"):
        raise ConfigurationError(f"unknown export format {name!r}; use every-eval-ever")


@click.command("export", context_settings={"show_default": True})
@run_arguments()
@click.option(
    "--format",
    metavar="[every-eval-ever|eee]",
    callback=_check_format,
    default="every-eval-ever",
    expose_value=False,
    help="Two names for one format.",
)
@click.option(
    "--schema-version",
    type=click.Choice(list(VALIDATOR_RELEASES)),
    default=DEFAULT_SCHEMA,
    help="The version of the format.",
)
@click.option(
    "--out",
    metavar="DIR",
    help="By default exports/every-eval-ever in RUN, or in .dfah if RUN is in a bucket or was "
    "written by dfah-bench.",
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
    run: str, out: str | None, aggregate_only: bool, as_json: bool, **options: Any
) -> None:
    """Write a verified run in the Every Eval Ever format. Nothing is uploaded."""
    result = export_every_eval_ever(run, out, include_instances=not aggregate_only, **options)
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
