"""Writes the files that `analyze` and `compare` are asked for."""

from collections.abc import Iterable
from pathlib import Path

import click

from dfah_coordinator.evidence.locations import locate
from dfah_storage import keys

_EVIDENCE = (keys.PLAN, *keys.EVIDENCE_FOLDERS)


def refuse_evidence_folders(paths: Iterable[str | None], runs: Iterable[str]) -> None:
    """Before any work. A stray file among a run's evidence would stop it from verifying."""
    folders = [Path(locate(run)[0]).resolve() for run in runs]
    targets: set[Path] = set()
    for path in filter(None, paths):
        if path == "-" or "://" in path:
            raise click.UsageError(f"cannot write to {path}; name a file on this machine")
        if (target := Path(path).resolve()) in targets:
            raise click.UsageError(f"{path} is named twice; give each document its own file")
        targets.add(target)
        for run in folders:
            if any(target.is_relative_to(run / name) for name in _EVIDENCE):
                raise click.UsageError(f"{path} is among the run's evidence; write it elsewhere")


def write_document(path: str, content: str | bytes) -> None:
    target = Path(path)
    target.parent.mkdir(parents=True, exist_ok=True)
    target.write_bytes(content.encode() if isinstance(content, str) else content)
