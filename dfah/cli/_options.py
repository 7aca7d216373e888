"""Options that several commands share."""

from collections.abc import Callable
from typing import Any, TypeVar

import click

from dfah.cli._output import keep_stdout_for_json

_Command = TypeVar("_Command", bound=Callable[..., Any])
_Decorator = Callable[[Any], Any]


def stacked(*options: _Decorator) -> Callable[[_Command], _Command]:
    def apply(command: _Command) -> _Command:
        for option in reversed(options):
            command = option(command)
        return command

    return apply


def _on_json(context: click.Context, _option: click.Parameter, is_given: bool) -> bool:
    if is_given:
        keep_stdout_for_json(context)
    return is_given


json_option = click.option(
    "--json", "as_json", is_flag=True, callback=_on_json, help="Print the result as JSON."
)
store_option = click.option(
    "--store", envvar="DFAH_STORE", show_envvar=True, required=True, metavar="DIR|URL",
    help="Where runs are kept.",
)  # fmt: skip
