"""Reads run options from a file."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from msgspec.structs import asdict

from dfah._files.documents import read_as
from dfah_protocol.options import OPTIONS, RunOptions, listed_names


def beside(path: Path, name: str) -> str:
    """A name in the file at `path`: the file of that name beside it, if there is one."""
    return str(path.parent / name) if (path.parent / name).exists() else name


def with_paths_beside(path: Path, keys: Mapping[str, Any]) -> dict[str, Any]:
    """Those of a file's keys that are run options, with paths taken as relative to the file."""
    options = {
        name: beside(path, value) if value and OPTIONS[name].about.is_path else value
        for name, value in keys.items()
        if name in OPTIONS
    }
    if scorers := options.get("scorers"):  # A rubric is a file, whose name has a dot.
        options["scorers"] = tuple(
            beside(path, each) if "." in each else each for each in listed_names(scorers)
        )
    return options


def read_spec(path: Path) -> dict[str, Any]:
    """The settings in a spec. Keys may be written as flags."""
    return with_paths_beside(path, asdict(read_as(path, RunOptions)))
