"""A module, and the modules of the same project that it imports."""

import ast
import hashlib
import sys
from collections.abc import Iterator
from importlib.util import find_spec
from pathlib import Path
from typing import NamedTuple

INSTALLED = ("site-packages", "dist-packages")


class Source(NamedTuple):
    hash: str
    tree: ast.Module


class Project(NamedTuple):
    # The folder from which its top-level modules are imported.
    root: Path
    # The folder that holds nothing but the project. Beside an installed one lie other people's.
    own: Path
    sources: dict[Path, Source]


def project_of(module_name: str) -> Project | None:
    """None for a module that has no source file, as a notebook has not."""
    module = sys.modules.get(module_name)
    start = Path(getattr(module, "__file__", None) or "").absolute()
    if start.suffix != ".py" or not start.is_file():
        return None
    package = getattr(module, "__package__", None) or ""
    depth = len(package.split(".")) if package else 0
    return _project(start.parents[min(depth, len(start.parents) - 1)], [start])


def project_before_import(module_name: str) -> Project | None:
    """Runs none of its code. None for a module that has no source file."""
    parts = tuple(module_name.split("."))
    try:
        top = find_spec(parts[0])
    except ValueError:  # The name is empty, or its package was made without an import.
        return None
    if top is None:
        return None
    for place in top.submodule_search_locations or ([top.origin] if top.origin else []):
        if files := list(_files(root := Path(place).absolute().parent, parts)):
            return _project(root, files)
    return None


def _project(root: Path, starts: list[Path]) -> Project:
    own_package = starts[0].relative_to(root).parts[0]
    is_installed = root.name in INSTALLED
    sources: dict[Path, Source] = {}
    waiting = list(starts)
    while waiting:
        path = waiting.pop()
        if path in sources:
            continue
        sources[path] = source = _read(path)
        for parts in _imports(source.tree, path.relative_to(root).parts[:-1]):
            if parts[0] != "dfah" and (not is_installed or parts[0] == own_package):
                waiting += _files(root, parts)
    return Project(root, root / own_package if is_installed else root, sources)


def file_hash(path: Path) -> str:
    """The same whatever the file's line endings."""
    digest = hashlib.sha256()
    with path.open("rb") as file:
        for line in file:
            digest.update(line[:-2] + b"\n" if line.endswith(b"\r\n") else line)
    return digest.hexdigest()


def _read(path: Path) -> Source:
    try:
        tree = ast.parse(path.read_bytes())
    except (SyntaxError, ValueError):
        tree = ast.Module([], [])
    return Source(file_hash(path), tree)


def _imports(tree: ast.Module, package: tuple[str, ...]) -> Iterator[tuple[str, ...]]:
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from (tuple(alias.name.split(".")) for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            base = package[: len(package) - node.level + 1] if node.level else ()
            base += tuple(node.module.split(".")) if node.module else ()
            yield from ((*base, alias.name) for alias in node.names)


def _files(root: Path, parts: tuple[str, ...]) -> Iterator[Path]:
    for end in range(1, len(parts) + 1):
        stem = root.joinpath(*parts[:end])
        yield from filter(Path.is_file, (stem / "__init__.py", stem.with_name(f"{stem.name}.py")))
