"""The dialects, one in each file of this folder. A new file is found without being listed."""

import pkgutil
from collections.abc import Callable
from importlib import import_module
from operator import attrgetter
from typing import Any, Concatenate, ParamSpec, TypeVar

from dfah_tracing.dialect import Dialect, Keys

_Given = ParamSpec("_Given")
_Answer = TypeVar("_Answer")


def _load() -> tuple[Dialect, ...]:
    found = []
    for file in pkgutil.iter_modules(__path__):
        module = import_module(f"{__name__}.{file.name}")
        found += [kind() for kind in Dialect.__subclasses__() if kind.__module__ == module.__name__]
    return tuple(sorted(found, key=attrgetter("order")))


DIALECTS = _load()
KEYS = Keys(*(sum(each, ()) for each in zip(*(dialect.keys for dialect in DIALECTS), strict=True)))
_OVERRIDES: dict[Any, tuple[Any, ...]] = {
    method: tuple(getattr(d, name) for d in DIALECTS if getattr(type(d), name) is not method)
    for name, method in vars(Dialect).items()
    if callable(method)
}


def overrides(
    method: Callable[Concatenate[Dialect, _Given], _Answer],
) -> tuple[Callable[_Given, _Answer], ...]:
    """This method of each dialect that has its own, in order. The others have nothing to say."""
    return _OVERRIDES[method]
