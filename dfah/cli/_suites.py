"""`dfah suites`."""

from typing import Any

import click

from dfah.cli._options import json_option
from dfah.cli._output import print_json, print_table, say
from dfah.suite import Suite, list_suites


def _facts(suite: Suite) -> dict[str, Any]:
    return {
        "suite_id": suite.suite_id,
        "suite_version": suite.suite_version,
        "description": suite.description,
        "decisions": suite.decisions,
        "cases": len(suite.cases),
        "fixture_hash": suite.fixture_hash,
        "tool_schema_hash": suite.tool_schema_hash,
    }


@click.group("suites")
def suites_command() -> None:
    """List the built-in suites, or check a suite file."""


@suites_command.command("list")
@json_option
def list_command(as_json: bool) -> None:
    """List the built-in suites."""
    if as_json:
        print_json([_facts(suite) for suite in list_suites()])
        return
    rows = [
        (suite.suite_id, suite.suite_version, str(len(suite.cases)), suite.description)
        for suite in list_suites()
    ]
    print_table(("Suite", "Version", "Cases", "Purpose"), rows)


@suites_command.command("validate")
@click.argument("source")
@json_option
def validate_command(source: str, as_json: bool) -> None:
    """Read a suite file or a built-in suite, and print its hashes."""
    suite = Suite.load(source)
    if as_json:
        print_json({"valid": True} | _facts(suite))
    else:
        hashes = f"fixture={suite.fixture_hash[:12]} tools={suite.tool_schema_hash[:12]}"
        say(f"valid {suite.suite_id}@{suite.suite_version} {hashes}")
