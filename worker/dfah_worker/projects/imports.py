"""Watches which files each module reads while it is imported."""

import os
import sys
from types import FrameType
from typing import Any, NamedTuple

# They open a file for their caller.
_HELPERS = ("pathlib", "codecs", "configparser", "importlib", "gzip", "tokenize")
OUR_PACKAGES = (
    "dfah",
    "dfah_coordinator",
    "dfah_worker",
    "dfah_storage",
    "dfah_tracing",
    "dfah_protocol",
)
_WRITING = os.O_WRONLY | os.O_RDWR
# A script's "import" lasts as long as the program, which may read any number of files.
_MOST_READS = 10_000

Stamp = tuple[int, int]


class Read(NamedTuple):
    # Tells whether the file is still the one that was read.
    stamp: Stamp
    # The source file whose code opened it.
    opened_by: str
    is_relative: bool


# By the module's file, and then by the file that it read.
_reads: dict[str, dict[str, Read]] = {}
_watched: set[str] = set()


def watch_imports() -> None:
    sys.addaudithook(_audit)


def reads_of(module_file: str) -> dict[str, Read]:
    return dict(_reads.get(module_file, {}))


def was_watched(module_file: str) -> bool:
    """False for a module that has not been imported, or of whose reads some were not noted."""
    return module_file in _watched


def stamp_of(path: str | os.PathLike[str]) -> Stamp:
    status = os.stat(path)
    return status.st_mtime_ns, status.st_size


def _audit(event: str, arguments: tuple[Any, ...]) -> None:
    if event != "open" and event != "exec":
        return
    try:
        if event == "open":
            _note_open(*arguments)
        elif arguments[0].co_name == "<module>" and arguments[0].co_filename.endswith(".py"):
            _watched.add(module_file := os.path.abspath(arguments[0].co_filename))
            _reads.pop(module_file, None)
    except Exception:  # It would fail the user's own call, as for a file that is not there.
        return


def _note_open(path: Any, _mode: Any, flags: int) -> None:
    if isinstance(path, int) or flags & _WRITING:
        return
    name = os.fsdecode(path)
    # Whether a source file is opened depends on what was compiled before.
    if name.endswith((".py", ".pyc")):
        return
    frame: FrameType | None = sys._getframe(2)
    opened_by = None
    while frame is not None:
        names = frame.f_globals
        package = str(names.get("__name__")).partition(".")[0]
        if package in OUR_PACKAGES:  # A suite, a report, or an episode's own doing.
            return
        if opened_by is None and package not in _HELPERS:
            opened_by = os.path.abspath(frame.f_code.co_filename)
        if frame.f_code.co_name == "<module>" and "__spec__" in names and "__file__" in names:
            module_file = os.path.abspath(names["__file__"])
            if len(reads := _reads.setdefault(module_file, {})) < _MOST_READS:
                read = Read(stamp_of(name), opened_by or module_file, not os.path.isabs(name))
                reads[os.path.abspath(name)] = read
            else:
                _watched.discard(module_file)
            return
        frame = frame.f_back
