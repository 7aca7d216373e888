"""Turns an expected error into one line and an exit code."""

import click

from dfah._loading.modules import AgentImportError
from dfah.cli._exit_codes import EXIT_USAGE
from dfah.cli._output import printable
from dfah_coordinator.evidence.reading import NoRunError
from dfah_protocol.errors import DFAHError, ValidationError
from dfah_protocol.redaction import mask

_MOST_NOTES = 3


class RefusalError(click.ClickException):
    exit_code = EXIT_USAGE


def _one_line(error: Exception) -> str:
    text = "; ".join([str(error), *getattr(error, "__notes__", ())[:_MOST_NOTES]])
    return printable(mask(" ".join(text.splitlines())))


def as_click_error(error: Exception) -> click.ClickException | None:
    """None for a bug, which keeps its traceback."""
    if isinstance(error, (AgentImportError, NoRunError)):
        return RefusalError(_one_line(error))
    if isinstance(error, (DFAHError, ValidationError)):
        return click.ClickException(_one_line(error))
    if isinstance(error, OSError) and error.strerror and not isinstance(error, BrokenPipeError):
        return click.ClickException(f"{error.filename or 'cannot write'}: {error.strerror}")
    if isinstance(error, UnicodeEncodeError) and error.reason == "surrogates not allowed":
        around = mask(error.object)[max(0, error.start - 80) : error.end + 20]
        return click.ClickException(f"{printable(around)} is not UTF-8; give it another name")
    # pathlib has no class for it, and any file of any command may start with `~`.
    if isinstance(error, RuntimeError) and str(error) == "Could not determine home directory.":
        return click.ClickException("a path starts with ~ and an unknown user; write it in full")
    return None
