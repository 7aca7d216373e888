"""`dfah init`."""

import shlex
import sys
from pathlib import Path

import click

from dfah._starters import STARTERS, next_commands, write_starter
from dfah.cli._options import json_option
from dfah.cli._output import print_json, say

_KINDS = click.Choice(list(STARTERS), case_sensitive=False)
_LISTED = "\n".join(f"{kind:9}{starter.about}" for kind, starter in STARTERS.items())


def _asked() -> str:
    if sys.stdin is None or not sys.stdin.isatty():
        raise click.UsageError(f"name the kind of agent:\n{_LISTED}")
    click.echo(_LISTED, err=True)
    return str(click.prompt("Which is your agent?", type=_KINDS, show_choices=False, err=True))


@click.command("init", epilog=f"\b\n{_LISTED}")
@click.argument("kind", type=_KINDS, required=False, metavar="[KIND]")
@click.option(
    "--out", default=".", metavar="DIR", help="Where to write.  [default: the current folder]"
)
@json_option
def init_command(*, kind: str | None, out: str, as_json: bool) -> None:
    """Write an agent, a suite and a policy to start from. It never overwrites a file."""
    kind, folder = kind or _asked(), Path(out).expanduser()
    written, commands = write_starter(kind, folder), next_commands(kind)
    if folder.resolve() != Path.cwd():
        commands.insert(0, f"cd {shlex.quote(str(folder))}")
    if as_json:
        print_json({"kind": kind, "files": list(map(str, written)), "commands": commands})
        return
    say(f"Wrote {', '.join(map(str, written))}. Next:")
    for command in commands:
        say(f"  {command}")
