"""Imports nats-py without aiohttp, which is slow to import and serves only its WebSockets."""

import sys
import threading
from importlib import import_module
from types import ModuleType
from typing import Any


class _ImportedOnUse(ModuleType):
    def __getattr__(self, name: str) -> Any:
        if name.startswith("__"):
            raise AttributeError(name)
        return getattr(import_module(self.__name__), name)


# Another thread might import aiohttp meanwhile, and get the stand-in.
if "aiohttp" not in sys.modules and threading.active_count() == 1:
    sys.modules["aiohttp"] = _ImportedOnUse("aiohttp")
    try:
        import_module("nats")
    finally:
        del sys.modules["aiohttp"]
