"""Printing."""

import sys
from collections.abc import Sequence
from typing import Any

import click
import msgspec

from dfah_protocol.canonical import to_plain

_ESCAPES = {code: f"\\x{code:02x}" for code in (*range(32), *range(127, 160))}


def printable(text: str) -> str:
    """Users' text, with the characters that a terminal would obey made visible."""
    return text.translate(_ESCAPES)


def say(line: str) -> None:
    click.echo(printable(line))


def warn(line: str) -> None:
    click.echo(f"Warning: {printable(line)}", err=True)


def print_json(value: Any) -> None:
    sys.stdout.flush()
    click.echo(msgspec.json.encode(value, enc_hook=to_plain))


def print_table(headings: Sequence[str], rows: Sequence[Sequence[str]]) -> None:
    lines = [list(map(printable, row)) for row in (headings, *rows)]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    for line in lines:
        click.echo("  ".join(map(str.ljust, line, widths)).rstrip())
