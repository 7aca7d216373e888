"""Writes the files that `analyze` and `compare` are asked for."""

from collections.abc import Iterable
from pathlib import Path

import click

from dfah.report._reading import locate
from dfah_storage import keys

_EVIDENCE = (keys.PLAN, *keys.EVIDENCE_FOLDERS)


def refuse_evidence_folders(paths: Iterable[str | None], runs: Iterable[str]) -> None:
    """A stray file among a run's evidence would stop the run from verifying."""
    folders = [Path(locate(run)[0]).resolve() for run in runs]
    for path in filter(None, paths):
        target = Path(path).resolve()
        for run in folders:
            if any(target.is_relative_to(run / name) for name in _EVIDENCE):
                raise click.UsageError(f"{path} is among the run's evidence; write it elsewhere")


def write_document(path: str, content: str | bytes) -> None:
    target = Path(path)
    target.parent.mkdir(parents=True, exist_ok=True)
    target.write_bytes(content.encode() if isinstance(content, str) else content)
