"""The files that make a program what it is."""

import glob
import os
import re
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from dfah_protocol.errors import ConfigurationError
from dfah_worker.projects.imports import stamp_of
from dfah_worker.projects.modules import INSTALLED, file_hash

_MOST_FILES = 20_000
_GENERATED = frozenset({"node_modules", "__pycache__", "venv", *INSTALLED})
# Secrets differ between machines, and logs and databases between runs.
_CHANGING = re.compile(r"\.(env(\.\w+)?|pem|key|crt|log|pid|db|sqlite3?)$")
_INTERPRETER = re.compile(r"(python|node|deno|bun|java|dotnet|ruby|php|(ba|z)?sh|env|uv)[\d.]*")
_WORD = re.compile(r"""[^\s=;&|'"]+""")


class ProgramFiles:
    """Their hashes by name, so that a copy in another folder has the same."""

    def __init__(self, folder: Path, command: Sequence[str], more: Sequence[str]) -> None:
        self._folder = folder
        self.named = list(_named_in(command, folder))
        names = set(map(os.path.normpath, (*self.named, *_listed(more, folder))))
        try:
            self._stamps = {name: stamp_of(folder / name) for name in names}
            self.hashes = {name: file_hash(folder / name) for name in sorted(names)}
        except OSError as error:
            raise ConfigurationError(f"{error.filename} cannot be read: {error.strerror}") from None

    def changed(self) -> str | None:
        """One that was edited since. Each episode reads them anew, so it would be another agent."""
        return next((name for name in self.hashes if not self._is_same(name)), None)

    def _is_same(self, name: str) -> bool:
        try:
            stamp = stamp_of(self._folder / name)
            if stamp != self._stamps[name] and file_hash(self._folder / name) != self.hashes[name]:
                return False
        except OSError:
            return False
        self._stamps[name] = stamp
        return True


def _named_in(command: Sequence[str], folder: Path) -> Iterator[str]:
    """Also in `--config=FILE`, in a line for `sh -c`, and as Python's `-m MODULE`."""
    program, *arguments = command
    # An interpreter, like anything found on PATH, is the machine's own.
    is_own = os.sep in program and not _INTERPRETER.fullmatch(os.path.basename(program))
    words = [program] if is_own else []
    for argument in arguments:
        words += [argument, *_WORD.findall(argument)]
    for flag, module in zip(command, arguments, strict=False):
        if flag == "-m" and all(map(str.isidentifier, module.split("."))):
            words.append(f"{module.replace('.', os.sep)}.py")
            yield from _inside(module.partition(".")[0], folder)
    for word in words:
        if os.path.isfile(folder / word) and not _CHANGING.search(word):
            yield word


def _listed(entries: Iterable[str], folder: Path) -> Iterator[str]:
    for entry in entries:
        is_plain = os.path.exists(folder / entry)
        matches = [entry] if is_plain else glob.glob(entry, root_dir=folder, recursive=True)
        unwanted = _GENERATED - set(Path(entry).parts)
        names: set[str] = set()
        for match in (each for each in matches if unwanted.isdisjoint(Path(each).parts)):
            names.update([match] if os.path.isfile(folder / match) else _inside(match, folder))
        if not names:
            raise ConfigurationError(f"files: {entry!r} matches no file in {folder}")
        yield from names


def _inside(name: str, folder: Path) -> Iterator[str]:
    found = 0
    for parent, folders, files in os.walk(top := folder / name):
        folders[:] = [each for each in folders if each[0] != "." and each not in _GENERATED]
        if (found := found + len(files)) > _MOST_FILES:
            raise ConfigurationError(
                f"{name!r} holds more than {_MOST_FILES:,} files; list only the program's own"
            )
        for path in (os.path.join(parent, each) for each in files if each[0] != "."):
            if os.path.isfile(path) and not _CHANGING.search(path):
                yield os.path.join(name, os.path.relpath(path, top))
