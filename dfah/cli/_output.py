"""Printing."""

import json
import os
import sys
from collections.abc import Sequence
from contextlib import redirect_stdout
from typing import IO, Any

import click
import msgspec

from dfah_protocol.canonical import to_plain
from dfah_protocol.forks import kept_from_forks

_JSON_STREAM = "dfah.json_stream"
_ESCAPES = {code: f"\\x{code:02x}" for code in (*range(32), *range(127, 160))}
# Python keeps each byte of a name that is not UTF-8 as one of these, which cannot be printed.
_ESCAPES |= {0xDC00 + byte: f"\\x{byte:02x}" for byte in range(128, 256)}


def printable(text: str) -> str:
    """Users' text, with the characters that a terminal would obey made visible."""
    return text if text.isprintable() else text.translate(_ESCAPES)


def say(line: str) -> None:
    click.echo(printable(line))


def warn(line: str) -> None:
    click.echo(f"Warning: {printable(line)}", err=True)


def keep_stdout_for_json(context: click.Context) -> None:
    """From now on only `print_json` reaches stdout. Whatever else is printed goes to stderr."""
    stream: IO[Any] = sys.stdout
    if stream is sys.__stdout__ and stream is not None and sys.stderr is not None:
        # Subprocesses and native code write to the descriptor. It is never given back, because
        # an agent's threads and exit handlers may print after the command has ended.
        stream.flush()
        stream = context.with_resource(os.fdopen(os.dup(1), "wb"))
        context.with_resource(kept_from_forks(stream.fileno()))
        os.dup2(2, 1)
    context.meta[_JSON_STREAM] = stream
    context.with_resource(redirect_stdout(sys.stderr))


def print_json(value: Any) -> None:
    stream = click.get_current_context().meta.get(_JSON_STREAM)
    try:
        encoded = msgspec.json.encode(value, enc_hook=to_plain)
    except UnicodeEncodeError:  # A file's name is not UTF-8. This encoder escapes it.
        encoded = json.dumps(msgspec.to_builtins(value, enc_hook=to_plain)).encode()
    click.echo(encoded, file=stream)


def print_table(headings: Sequence[str], rows: Sequence[Sequence[str]]) -> None:
    lines = [list(map(printable, row)) for row in (headings, *rows)]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    click.echo("\n".join("  ".join(map(str.ljust, line, widths)).rstrip() for line in lines))
