"""Pins an agent by what it is made of, so that an edit makes another build and a copy does not."""

import inspect
import sys
from collections.abc import Callable
from functools import partial
from typing import Any

from dfah_protocol.canonical import content_hash
from dfah_worker.agents.traced.notebooks import value_hashes
from dfah_worker.sources import module_hashes


class Implementation:
    """A module stays as it was imported. A notebook's variables can change between two runs."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self._function = inner = function
        while isinstance(inner, partial):
            inner = inner.func
        inner = inspect.unwrap(inner)
        defined = inner if inspect.isroutine(inner) else type(inner)
        self.module_name: str = defined.__module__
        self._of_module = None
        if (hashes := module_hashes(defined.__module__)) is not None:
            code = getattr(defined, "__code__", None)
            self._of_module = content_hash(
                [[defined.__qualname__, code and code.co_firstlineno], hashes]
            )
        module = sys.modules.get(defined.__module__)
        self._namespace = getattr(defined, "__globals__", None) or getattr(module, "__dict__", {})
        self._values: dict[str, str] = {}
        # For a variable and the value that a run left in it, the value before that run.
        self._before_run: dict[tuple[str, str], str] = {}

    def hash(self) -> str:
        if self._of_module is not None:
            return self._of_module
        # What a run changed by itself, such as a counter or a cache, is no edit.
        self._values = {
            name: self._before_run.get((name, now), now)
            for name, now in value_hashes(self._function, self._namespace).items()
        }
        return content_hash(self._values)

    def note_end_of_run(self) -> None:
        if self._of_module is None:
            left = value_hashes(self._function, self._namespace)
            self._before_run = {
                (name, now): self._values.get(name, now) for name, now in left.items()
            }
