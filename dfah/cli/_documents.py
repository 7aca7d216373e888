"""Writes the documents that commands are asked for, to files or to stdout."""

import sys
from collections.abc import Iterable
from contextlib import AbstractContextManager, nullcontext, redirect_stdout
from pathlib import Path

import click

from dfah._files.writing import write_shared
from dfah_coordinator.evidence.locations import locate
from dfah_storage import keys

STDOUT = "-"
_EVIDENCE = (keys.PLAN, *keys.EVIDENCE_FOLDERS)


def refuse_evidence_folders(
    paths: Iterable[str | None], runs: Iterable[str], *, as_json: bool = False
) -> None:
    """Before any work. A stray file among a run's evidence would stop it from verifying."""
    folders = [Path(locate(run)[0]).resolve() for run in runs]
    named = list(filter(None, paths))
    if named.count(STDOUT) + as_json > 1:
        raise click.UsageError("stdout takes one document, or --json; name a file for the others")
    targets: set[Path] = set()
    for path in named:
        if "://" in path:
            raise click.UsageError(f"cannot write to {path}; name a file on this machine")
        if (target := Path(path).resolve()) in targets:
            raise click.UsageError(f"{path} is named twice; give each document its own file")
        targets.add(target)
        for run in folders:
            if any(target.is_relative_to(run / name) for name in _EVIDENCE):
                raise click.UsageError(f"{path} is among the run's evidence; write it elsewhere")


def write_document(path: str, content: str | bytes) -> None:
    if path == STDOUT:
        click.echo(content.encode() if isinstance(content, str) else content, nl=False)
    else:
        write_shared(path, content)


def apart_from(*paths: str | None) -> AbstractContextManager[object]:
    """What is printed in this block goes to stderr, if one of these documents has stdout."""
    return redirect_stdout(sys.stderr) if STDOUT in paths else nullcontext()
