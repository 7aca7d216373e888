"""The files besides its source that make an agent what it is, such as its prompt."""

import os
import re
import sys
from pathlib import Path

from dfah_protocol.canonical import content_hash
from dfah_protocol.log import log
from dfah_worker.projects.imports import Stamp, reads_of, stamp_of, was_watched
from dfah_worker.projects.modules import INSTALLED, Project, file_hash
from dfah_worker.projects.named_files import NamedFiles

_OF_THE_MACHINE = ("/proc/", "/sys/", "/dev/", "/run/", "/var/run/")
_TEXT = (".md", ".txt", ".j2", ".jinja", ".prompt")
# Secrets differ between machines, and caches and logs between runs.
_CHANGING = re.compile(
    r"(?<![a-z])(secrets?|credentials?|api.?keys?|token|passwords?|caches?|pycache)(?![a-z])"
    r"|\.(env|pem|key|crt|log|lock|db|sqlite3?)$"
)


def data_hashes(project: Project) -> list[str]:
    """Of the contents alone, so that a copy of the project in another folder has the same."""
    named = {path: _named_in(project, path) for path in project.sources}
    files: dict[Path, Stamp | None] = {file: None for each in named.values() for file in each.read}
    for source in project.sources:
        for name, read in reads_of(os.path.abspath(source)).items():
            path, is_chosen = Path(name), Path(read.opened_by) in project.sources
            if is_chosen or read.is_relative or _is_inside(project, path):
                files[path] = read.stamp
    kept = {path for path in files if path.suffix != ".py" and _is_steady(project, path)}
    if written := kept & {file for each in named.values() for file in each.written}:
        log.warning(
            "files_not_in_build",
            files=_names(project, written),
            hint="the agent's code also writes them; after editing one by hand, give --fresh",
        )
    unseen = {path for path, each in named.items() if each.reads_unnamed and _was_missed(path)}
    if unseen:
        log.warning(
            "reads_not_seen",
            modules=_names(project, unseen),
            hint="files that they read before dfah was imported, or after thousands of others, "
            "are not in the build; import dfah first",
        )
    hashes = (_hash(path, files[path]) for path in sorted(kept - written))
    return [each for each in hashes if each is not None]


def _named_in(project: Project, source: Path) -> NamedFiles:
    highest = project.root.parent if project.own == project.root else project.own
    folders = [folder for folder in source.parents if folder.is_relative_to(highest)]
    return NamedFiles(project.sources[source].tree, folders)


def _was_missed(source: Path) -> bool:
    """Whether the module has been imported, and not all of its reads were noted."""
    name = os.path.abspath(source)
    loaded = (getattr(module, "__dict__", {}).get("__file__") for module in [*sys.modules.values()])
    return not was_watched(name) and name in loaded


def _is_inside(project: Project, path: Path) -> bool:
    """An environment may lie in the project's folder, and is no part of it."""
    if not path.is_relative_to(project.own):
        return False
    return not set(INSTALLED) & set(path.relative_to(project.own).parts)


def _is_steady(project: Project, path: Path) -> bool:
    if str(path).startswith(_OF_THE_MACHINE) and not path.is_relative_to(project.own):
        return False
    parts = [
        part.lower() for part in Path(os.path.relpath(path, project.own)).parts if part != ".."
    ]
    if "prompt" in path.name.lower() and path.suffix in _TEXT:
        return True
    is_hidden = any(part.startswith(".") for part in parts) and path.suffix not in _TEXT
    return not is_hidden and not any(map(_CHANGING.search, parts))


def _hash(path: Path, stamp: Stamp | None) -> str | None:
    try:
        if stamp is None or stamp == stamp_of(path):
            return file_hash(path) if path.is_file() else None
    except OSError:
        pass
    # This process holds what the file no longer does, so it shares a build with no later one.
    return content_hash(["changed since it was read", str(stamp)])


def _names(project: Project, paths: set[Path]) -> str:
    return ", ".join(sorted(os.path.relpath(path, project.root) for path in paths))
