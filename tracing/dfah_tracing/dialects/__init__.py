"""The dialects, one in each file of this folder. A new file is found without being listed."""

import pkgutil
from importlib import import_module
from operator import attrgetter

from dfah_tracing.dialect import Dialect, Keys


def _load() -> tuple[Dialect, ...]:
    found = []
    for file in pkgutil.iter_modules(__path__):
        module = import_module(f"{__name__}.{file.name}")
        found += [kind() for kind in Dialect.__subclasses__() if kind.__module__ == module.__name__]
    return tuple(sorted(found, key=attrgetter("order")))


DIALECTS = _load()
KEYS = Keys(*(sum(each, ()) for each in zip(*(dialect.keys for dialect in DIALECTS), strict=True)))
