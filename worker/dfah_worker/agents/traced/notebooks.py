"""Identifies a function that has no file by its compiled code, and by the values that it uses."""

import dis
import re
import sys
import sysconfig
from collections.abc import Iterator, Mapping
from contextlib import suppress
from datetime import date
from decimal import Decimal
from enum import Enum
from functools import partial
from pathlib import PurePath
from types import (
    CodeType,
    FunctionType,
    MemberDescriptorType,
    MethodType,
    ModuleType,
    SimpleNamespace,
)
from typing import Any

from dfah_protocol.canonical import content_hash
from dfah_worker.projects.imports import OUR_PACKAGES
from dfah_worker.projects.modules import INSTALLED
from dfah_worker.sources import module_hashes

_PLAIN = (str, bytes, int, float, complex, Decimal, date, PurePath, Enum, re.Pattern, type(None))
# A library's object holds ids, clocks and connections too. Only these parts of it are settings.
_SETTING = re.compile(
    r"prompt|instruction|template|system|description|content|model|temperature|top_[pk]|seed|settings"
    r"|reasoning|thinking|verbosity|penalty|tool_choice|response_format|max_\w*(tokens|steps|turns)"
)
_NO_SETTING = re.compile(r"client|logger|tracer|provider|session|cache|__(pydantic|orig)_")
_SECRET = re.compile(r"(?<![a-z])(key|apikey|token|secret|password|credentials?)$", re.IGNORECASE)
_STANDARD_LIBRARY = sysconfig.get_path("stdlib")
_DEEPEST = 40


def value_hashes(function: object, namespace: Mapping[str, Any]) -> dict[str, str]:
    """A hash for the function, and one for each of the notebook's globals that it leads to."""
    walk = _Walk(namespace)
    hashes = {"": walk.hash_of(function)}
    while names := sorted(walk.globals_used - set(hashes)):
        hashes |= {name: walk.hash_of(namespace[name]) for name in names}
    return hashes


class _Walk:
    def __init__(self, namespace: Mapping[str, Any]) -> None:
        self.globals_used: set[str] = set()
        self._namespace = namespace
        self._modules: dict[str, list[str]] = {}
        # The values are kept, so that no id is used again.
        self._seen: dict[tuple[int, bool], object] = {}

    def hash_of(self, value: object) -> str:
        self._seen.clear()
        return content_hash(list(self._facts(value, True, 0)))

    def _facts(self, value: Any, counts: bool, depth: int) -> Iterator[str]:
        """`counts` is false inside a library's object, where only settings and our code do."""
        if issubclass(type(value), _PLAIN):
            yield from [ascii(value)] if counts else []
        elif depth < _DEEPEST and (id(value), counts) not in self._seen:
            self._seen[id(value), counts] = value
            for label, part, part_counts in self._parts(value, counts):
                if facts := list(self._facts(part, part_counts, depth + 1)):
                    yield content_hash([label, facts])

    def _parts(self, value: Any, counts: bool) -> Iterator[tuple[str, object, bool]]:
        kind = type(value)
        if issubclass(kind, dict):
            for key, item in list(value.items()):
                label = key if isinstance(key, str) else content_hash([*self._facts(key, True, 1)])
                if not _SECRET.search(label) or not isinstance(item, str):
                    yield ascii(label), item, counts or bool(_SETTING.search(label))
        elif issubclass(kind, list | tuple):
            yield from (("", item, counts) for item in list(value))
        elif issubclass(kind, set | frozenset):
            yield "", sorted(ascii(item) for item in value if isinstance(item, _PLAIN)), counts
        elif kind is CodeType:
            yield "code", (value.co_code, value.co_names, value.co_varnames, value.co_consts), True
            self.globals_used.update(filter(self._is_variable, _globals_loaded(value)))
        elif kind is FunctionType:
            yield from self._of_function(value)
        elif kind is MethodType:
            yield "method", (value.__func__, value.__self__), counts
        elif kind is partial:
            yield "partial", (value.func, value.args, value.keywords), counts
        elif issubclass(kind, ModuleType):
            yield "module", self._of_module(value.__name__), True
        elif issubclass(kind, type):
            yield from self._of_class(value)
        else:
            yield "class", kind, False
            yield from self._of_members(_attributes(value), counts and self._is_users(kind))

    def _of_function(self, function: FunctionType) -> Iterator[tuple[str, object, bool]]:
        is_ours = function.__globals__ is self._namespace
        if is_ours:
            defaults = (function.__defaults__, function.__kwdefaults__)
            yield "function", (function.__code__, defaults), True
        else:
            yield "module", self._of_module(function.__module__), True
        cells = {}
        for name, cell in zip(
            function.__code__.co_freevars, function.__closure__ or (), strict=True
        ):
            with suppress(ValueError):  # It has no value yet.
                cells[name] = cell.cell_contents
        yield from self._of_members(cells, is_ours)

    def _of_class(self, kind: type) -> Iterator[tuple[str, object, bool]]:
        if kind.__module__ != self._namespace.get("__name__"):
            yield "module", self._of_module(kind.__module__), True
            return
        members = {k: v for k, v in vars(kind).items() if k[0] != "_" or callable(v)}
        yield (
            "doc",
            (kind.__doc__, kind.__bases__, list(vars(kind).get("__annotations__", ()))),
            True,
        )
        yield from self._of_members(
            {k: getattr(v, "__func__", v) for k, v in members.items()}, True
        )

    def _of_members(
        self, members: Mapping[str, object], all_count: bool
    ) -> Iterator[tuple[str, object, bool]]:
        for name, member in sorted(members.items()):
            if not _SECRET.search(name) and (all_count or not _NO_SETTING.search(name)):
                yield name, member, all_count or bool(_SETTING.search(name))

    def _of_module(self, name: str) -> list[str]:
        if name not in self._modules:
            self._modules[name] = (module_hashes(name) or []) if _is_project(name) else []
        return self._modules[name]

    def _is_variable(self, name: str) -> bool:
        is_secret = _SECRET.search(name) and isinstance(self._namespace.get(name), str)
        return name in self._namespace and not is_secret

    def _is_users(self, kind: type) -> bool:
        is_record = kind is SimpleNamespace
        return (
            is_record
            or kind.__module__ == self._namespace.get("__name__")
            or _is_project(kind.__module__)
        )


def _globals_loaded(code: CodeType) -> Iterator[str]:
    steps = dis.get_instructions(code)
    return (step.argval for step in steps if step.opname in ("LOAD_GLOBAL", "LOAD_NAME"))


def _attributes(value: object) -> dict[str, object]:
    """What an object stores. None of its own code is run to find out."""
    if type(value).__module__.partition(".")[0] in (
        "logging",
        "threading",
        "asyncio",
        "opentelemetry",
    ):
        return {}
    found: dict[str, object] = {}
    with suppress(AttributeError, TypeError):
        found |= object.__getattribute__(value, "__dict__")
    for kind in type(value).__mro__:
        for name, slot in vars(kind).items():
            if isinstance(slot, MemberDescriptorType):
                with suppress(AttributeError):
                    found[name] = slot.__get__(value)
    return {name: member for name, member in found.items() if isinstance(name, str)}


def _is_project(module_name: str | None) -> bool:
    file = getattr(sys.modules.get(module_name or ""), "__file__", None)
    if not file or file.startswith(_STANDARD_LIBRARY) or set(INSTALLED) & set(PurePath(file).parts):
        return False
    return str(module_name).partition(".")[0] not in OUR_PACKAGES
