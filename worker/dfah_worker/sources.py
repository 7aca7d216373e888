"""Identifies the code of a user's function."""

import inspect
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

from dfah_protocol.canonical import content_hash
from dfah_worker.projects.data_files import data_hashes
from dfah_worker.projects.modules import file_hash, project_of


def source_hash(function: Callable[..., Any]) -> str | None:
    """The hash of the file that defines a function."""
    with suppress(TypeError, OSError):
        return file_hash(Path(inspect.getfile(inspect.unwrap(function))))
    return None


def tool_hash(function: Callable[..., Any]) -> str | None:
    """The `source_hash`, and with it any files that the function's project reads."""
    project = project_of(getattr(inspect.unwrap(function), "__module__", ""))
    files = data_hashes(project) if project else []
    return content_hash([source_hash(function), files]) if files else source_hash(function)


def module_hashes(module_name: str) -> list[str] | None:
    """Of a module, the modules of the same project that it imports, and the files they read."""
    if (project := project_of(module_name)) is None:
        return None
    return sorted(source.hash for source in project.sources.values()) + data_hashes(project)
