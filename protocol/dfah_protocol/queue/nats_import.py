"""Imports nats-py without aiohttp, which is slow to import and serves only its WebSockets."""

import sys
import threading
from importlib import import_module
from typing import Any

_TRANSPORT = "nats.aio.transport"
# It imports these together, and sets all to None if one is missing.
_OPTIONAL = ("aiohttp", "multidict")


class _Refusal:
    """A finder that hides aiohttp, but only from the transport that this thread is importing."""

    def __init__(self) -> None:
        self._thread = threading.get_ident()

    def find_spec(self, name: str, *_: object, **__: object) -> None:
        is_asking = _TRANSPORT in sys.modules and not hasattr(sys.modules[_TRANSPORT], "aiohttp")
        if name == "aiohttp" and is_asking and threading.get_ident() == self._thread:
            raise ModuleNotFoundError(name)


class _ImportedOnUse:
    def __init__(self, module: str) -> None:
        self._module = module

    def __getattr__(self, name: str) -> Any:
        return getattr(import_module(self._module), name)


def _import_nats() -> None:
    # In a list of its own: a thread that is walking the usual one would skip a finder as ours goes.
    finders = sys.meta_path
    sys.meta_path = [refusal := _Refusal(), *finders]
    try:
        transport = vars(import_module(_TRANSPORT))
    finally:
        finders[:] = [finder for finder in sys.meta_path if finder is not refusal]
        sys.meta_path = finders
    for module in _OPTIONAL:
        transport[module] = transport.get(module) or _ImportedOnUse(module)


_import_nats()
