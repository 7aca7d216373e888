"""Imports nats-py without aiohttp, which is slow to import and serves only its WebSockets."""

import sys
import threading
from importlib import import_module
from typing import Any


class _Refusal:
    """A finder that hides aiohttp, but only from the thread that made it."""

    def __init__(self) -> None:
        self._thread = threading.get_ident()

    def find_spec(self, name: str, *_: object, **__: object) -> None:
        if name == "aiohttp" and threading.get_ident() == self._thread:
            raise ModuleNotFoundError(name)


class _ImportedOnUse:
    def __getattr__(self, name: str) -> Any:
        return getattr(import_module("aiohttp"), name)


def _import_nats() -> None:
    # Each time a new list, because another thread may be walking the old one.
    sys.meta_path = [refusal := _Refusal(), *sys.meta_path]
    try:
        transport = vars(import_module("nats.aio.transport"))
    finally:
        sys.meta_path = [finder for finder in sys.meta_path if finder is not refusal]
    transport["aiohttp"] = transport.get("aiohttp") or _ImportedOnUse()


_import_nats()
