"""`dfah doctor`."""

import platform
import shutil
from importlib import metadata

import click

from dfah.cli._options import json_option
from dfah.cli._output import print_json, print_table, warn
from dfah_protocol import __version__

_REQUIRED = ("msgspec", "jsonschema-rs", "nats-py", "obstore", "opentelemetry-sdk")
# What is not always there, and what it is for.
_OPTIONAL = {
    "mcp": "a ready agent's mcp_servers",
    "openai": "agents of yours on the OpenAI SDK",
    "pytest": "the pytest plugin",
    "every-eval-ever": "export --validate",
}


def _version(distribution: str) -> str | None:
    try:
        return metadata.version(distribution)
    except metadata.PackageNotFoundError:
        return None


@click.command("doctor")
@json_option
def doctor_command(as_json: bool) -> None:
    """Show versions, and which optional parts are installed. It connects to nothing."""
    found = {
        "Python": platform.python_version(),
        "DFAH": __version__,
        **{name: _version(name) for name in (*_REQUIRED, *_OPTIONAL)},
        "nats-server": shutil.which("nats-server"),
    }
    uses = _OPTIONAL | {"nats-server": "run --workers"}
    problems = [
        f"{name} is missing; reinstall dfah-fleet" for name in _REQUIRED if found[name] is None
    ]
    if _version("dfah-bench") is not None:
        problems.append(
            "dfah-bench is installed too, and both own the name `dfah`; "
            "uninstall both, then install dfah-fleet again"
        )
    if as_json:
        print_json({"found": found, "problems": problems})
    else:
        absent = {name: f"optional / not installed (for {use})" for name, use in uses.items()}
        rows = [(name, status or absent.get(name, "missing")) for name, status in found.items()]
        print_table(("Check", "Status"), rows)
    for problem in problems:
        warn(problem)
    if problems:
        raise click.exceptions.Exit(1)
