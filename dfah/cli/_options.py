"""Options that several commands share."""

from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

import click

from dfah.cli._output import keep_stdout_for_json
from dfah_protocol.addresses import parse_address
from dfah_protocol.tool_patterns import tool_patterns

Address = tuple[str, int]
# Whoever reads it says what is wrong with it.
SECRET_FILE = click.Path(path_type=Path, readable=False)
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


def _on_patterns(
    _context: click.Context, _option: click.Parameter, given: tuple[str, ...]
) -> tuple[str, ...]:
    try:
        return tool_patterns(given) if given else ()
    except ValueError as error:
        raise click.BadParameter(str(error)) from None


def _on_address(_context: click.Context, _option: object, text: str | None) -> Address | None:
    try:
        return None if text is None else parse_address(text)
    except ValueError as error:
        raise click.BadParameter(str(error)) from None


def address_option(*names: str, **details: Any) -> Callable[[_Command], _Command]:
    return click.option(*names, metavar="HOST:PORT", callback=_on_address, **details)


only_tools_option = click.option(
    "--only-tools", multiple=True, callback=_on_patterns, metavar="PATTERNS",
    help="Measure paths on the calls of these tools alone, as in 'book_*,cancel_*'.",
)  # fmt: skip
json_option = click.option(
    "--json", "as_json", is_flag=True, callback=_on_json, help="Print the result as JSON."
)
store_option = click.option(
    "--store", envvar="DFAH_STORE", show_envvar=True, required=True, metavar="DIR|URL",
    help="Where runs are kept.",
)  # fmt: skip
