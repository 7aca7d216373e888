"""Reads a run spec from a file."""

from pathlib import Path
from typing import Any

from msgspec.structs import asdict

from dfah._files.documents import read_as
from dfah._runtime.spec import RunSpec

_PATH_KEYS = ("suite", "policy", "agent", "prices")


def read_spec(path: Path) -> dict[str, Any]:
    """The settings in a spec. Keys may be written as flags, and paths are relative to the file."""
    settings = asdict(read_as(path, RunSpec))
    for key in _PATH_KEYS:
        if isinstance(settings.get(key), str) and (path.parent / settings[key]).exists():
            settings[key] = str(path.parent / settings[key])
    return settings
