"""Replay tool-using agents, and measure whether they repeat their decisions and tool paths.

The measures are of repeatability. They say nothing about correctness or safety.
"""

from typing import TYPE_CHECKING, Any

from dfah_worker.projects import imports as _imports

# An agent's build covers the files that it reads at import, so this must come before it does.
_imports.watch_imports()

if TYPE_CHECKING:
    from dfah._names import *  # noqa: F403
else:
    # Names load on first use, so that `dfah --help` and the pytest plugin start quickly.
    def __getattr__(name: str) -> Any:
        from importlib import import_module

        if name in ("demo", "exceptions", "metrics", "parse", "report", "suite", "testing"):
            return import_module(f"dfah.{name}")
        if name.startswith("_") and name not in ("__all__", "__version__"):
            raise AttributeError(f"module 'dfah' has no attribute {name!r}")
        names = import_module("dfah._names")
        globals().update({each: getattr(names, each) for each in [*names.__all__, "__all__"]})
        if name not in globals():
            raise AttributeError(f"module 'dfah' has no attribute {name!r}")
        return globals()[name]

    def __dir__() -> list[str]:
        return sorted(__getattr__("__all__"))
