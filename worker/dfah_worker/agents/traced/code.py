"""Pins an agent by its source, so that an edit makes another build and a copy does not."""

import ast
import inspect
import marshal
import sys
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

from dfah_protocol.canonical import bytes_hash, content_hash

_INSTALLED = ("site-packages", "dist-packages")


def implementation_hash(function: Callable[..., Any]) -> str:
    """Covers the function's module, and the modules of the same project that it imports."""
    while isinstance(function, partial):
        function = function.func
    function = inspect.unwrap(function)
    defined = function if inspect.isroutine(function) else type(function)
    code = getattr(defined, "__code__", None)
    identity = [defined.__qualname__, code and code.co_firstlineno]
    module = sys.modules.get(defined.__module__)
    path = Path(getattr(module, "__file__", None) or "")
    if path.suffix == ".py" and path.is_file():
        package = getattr(module, "__package__", None) or ""
        return content_hash([identity, _source_hashes(path.absolute(), package)])
    # A notebook has no file.
    compiled = code and marshal.dumps(code.replace(co_filename=""), 2)
    return content_hash([identity, bytes_hash(compiled or b"")])


def _source_hashes(start: Path, package: str) -> list[str]:
    depth = len(package.split(".")) if package else 0
    root = start.parents[min(depth, len(start.parents) - 1)]
    own_package = start.relative_to(root).parts[0]
    hashes: dict[Path, str] = {}
    waiting = [start]
    while waiting:
        path = waiting.pop()
        if path in hashes:
            continue
        source = path.read_bytes().replace(b"\r\n", b"\n")
        hashes[path] = bytes_hash(source)
        for parts in _imports(source, path.relative_to(root).parts[:-1]):
            # Beside an installed package lie other people's.
            if parts[0] != "dfah" and (root.name not in _INSTALLED or parts[0] == own_package):
                waiting += _files(root, parts)
    return sorted(hashes.values())


def _imports(source: bytes, package: tuple[str, ...]) -> Iterator[tuple[str, ...]]:
    try:
        tree = ast.parse(source)
    except (SyntaxError, ValueError):
        return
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
