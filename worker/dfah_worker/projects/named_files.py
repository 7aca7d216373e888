"""Finds the files that a module's source names outright, and whether it reads or writes them.

Watching imports cannot show what is read before dfah is imported, or later in an episode.
"""

import ast
import os
import re
from collections.abc import Iterator, Mapping
from pathlib import Path

_OPENS = ("open", "read_text", "read_bytes")
_READS = re.compile(r"_?(read|load)(_\w+)?|\w+_(load|file)|i?glob")
_WRITES = re.compile(r"_?(write_\w+|(save|dump)(_\w+)?|to_(csv|json|parquet|pickle))")
_WRITING_MODE = re.compile(r"[rbt]?[wax+][bt+]?")
_JOINS = (
    *("Path", "str", "join", "joinpath", "with_name", "resolve", "absolute"),
    *("abspath", "realpath", "dirname", "glob", "iglob"),
)
_FOLDERS = ("files", "cwd", "getcwd")
_MAIN_GUARD = "__name__ == '__main__'"
_MOST_STEPS = 12

# What each name was last given. None where that is not known.
_Names = Mapping[str, ast.expr | None]


class NamedFiles:
    def __init__(self, tree: ast.Module, folders: list[Path]) -> None:
        """A relative name is looked for in each of `folders` in turn."""
        self.read: set[Path] = set()
        self.written: set[Path] = set()
        # Whether it opens a file whose name is worked out as it runs.
        self.reads_unnamed = False
        self._folders = folders
        self._program = _main_program(tree)
        attributes = {key: value for key, value in _assigned(ast.walk(tree)) if "." in key}
        self._visit(tree, attributes, is_agent=True, is_default=False)

    def _visit(self, node: ast.AST, names: _Names, *, is_agent: bool, is_default: bool) -> None:
        if isinstance(node, ast.Module | ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda):
            names = {**names, **dict(_assigned(_in_scope(node)))}
        elif isinstance(node, ast.If):
            # A file that is written only if it is missing is the user's to edit.
            is_default |= bool(re.fullmatch(r"not .*(exists|is_?file)\(.*", ast.unparse(node.test)))
        is_agent &= node not in self._program
        if isinstance(node, ast.Call) and not ast.unparse(node.func).startswith(
            ("dfah.", "Suite.")
        ):
            self._note(node, names, is_agent=is_agent, is_default=is_default)
        for child in ast.iter_child_nodes(node):
            self._visit(child, names, is_agent=is_agent, is_default=is_default)

    def _note(self, call: ast.Call, names: _Names, *, is_agent: bool, is_default: bool) -> None:
        name = _called(call)
        modes = [*call.args, *(each.value for each in call.keywords if each.arg == "mode")]
        writes = _WRITES.fullmatch(name) or (name == "open" and any(map(_is_writing_mode, modes)))
        if is_default if writes else not (is_agent and (name == "open" or _READS.fullmatch(name))):
            return
        owner = call.func.value if isinstance(call.func, ast.Attribute) else None
        path = _parts(call if "glob" in name else owner, names)
        if path is None and call.args and not name.endswith(("_text", "_bytes")):
            path = _parts(call.args[0], names)
        if path is None:
            self.reads_unnamed |= not writes and name in _OPENS
        else:
            (self.written if writes else self.read).update(self._existing(path))

    def _existing(self, parts: list[str]) -> list[Path]:
        try:
            name = Path(*parts)
            for folder in () if name.is_absolute() or not name.parts else self._folders:
                matches = folder.glob(str(name)) if "*" in str(name) else [folder / name]
                if found := [Path(os.path.abspath(each)) for each in matches if each.is_file()]:
                    return found
        except (OSError, ValueError):  # Text that is no file's name.
            pass
        return []


def _main_program(tree: ast.Module) -> set[ast.AST]:
    """The part that runs only as a script: the guard, and the functions that only it calls."""
    guards = [n for n in tree.body if isinstance(n, ast.If) and ast.unparse(n.test) == _MAIN_GUARD]
    rest = (node for each in tree.body if each not in guards for node in ast.walk(each))
    called = {_called(n) for guard in guards for n in ast.walk(guard) if isinstance(n, ast.Call)}
    called -= {node.id for node in rest if isinstance(node, ast.Name)}
    functions = (n for n in tree.body if isinstance(n, ast.FunctionDef | ast.AsyncFunctionDef))
    return {*guards, *(n for n in functions if n.name in called and not n.args.args)}


def _in_scope(scope: ast.AST) -> Iterator[ast.AST]:
    for child in ast.iter_child_nodes(scope):
        if not isinstance(child, ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda):
            yield child
            yield from _in_scope(child)


def _assigned(nodes: Iterator[ast.AST]) -> Iterator[tuple[str, ast.expr | None]]:
    values: dict[str, ast.expr | None] = {}
    for node in nodes:
        given: list[tuple[str, ast.expr | None]] = []
        if isinstance(node, ast.arg):
            given = [(node.arg, None)]
        elif isinstance(node, ast.Assign):
            given = [(ast.unparse(target), node.value) for target in node.targets]
        elif isinstance(node, ast.AnnAssign | ast.NamedExpr):
            given = [(ast.unparse(node.target), node.value)]
        elif isinstance(node, ast.For | ast.comprehension):
            given = [(ast.unparse(node.target), None)]
        # A name that is given twice may stand for either file.
        values |= {key: None if key in values else value for key, value in given}
    yield from values.items()


def _called(call: ast.Call) -> str:
    return str(getattr(call.func, "attr", None) or getattr(call.func, "id", ""))


def _is_writing_mode(node: ast.expr) -> bool:
    return isinstance(node, ast.Constant) and bool(_WRITING_MODE.fullmatch(str(node.value)))


def _parts(node: ast.expr | None, names: _Names, steps: int = 0) -> list[str] | None:
    """The path that an expression spells, less the module's own folder. None if it is not known."""
    pieces: list[ast.expr | None]
    match node:
        case _ if steps > _MOST_STEPS:
            return None
        case ast.Constant(value=str(text)):
            return [text]
        case ast.Name(id="__file__"):
            return []
        case ast.Attribute(attr="parent") | ast.Subscript(value=ast.Attribute(attr="parents")):
            of_module = _parts(node.value, names, steps + 1) == []
            return [] if of_module else None
        case ast.Attribute(attr="parents"):
            pieces = [node.value]
        case ast.Name() | ast.Attribute():
            pieces = [names.get(ast.unparse(node))]
        case ast.BinOp(op=ast.Div()):
            pieces = [node.left, node.right]
        case ast.Call() if _called(node) in _FOLDERS:
            return []
        case ast.Call() if _called(node) in _JOINS:
            owner = node.func.value if isinstance(node.func, ast.Attribute) else None
            is_module = owner is None or ast.unparse(owner) in ("os.path", "pathlib", "glob")
            pieces = [*([] if is_module else [owner]), *node.args]
        case _:
            return None
    found = [_parts(piece, names, steps + 1) for piece in pieces]
    return None if None in found else [part for parts in found for part in parts or ()]
