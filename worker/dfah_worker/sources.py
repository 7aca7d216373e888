"""Identifies the code of a user's function."""

import inspect
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

from dfah_protocol.canonical import bytes_hash


def source_hash(function: Callable[..., Any]) -> str | None:
    """The hash of the file that defines a function, whatever its line endings."""
    with suppress(TypeError, OSError):
        source = Path(inspect.getfile(inspect.unwrap(function))).read_bytes()
        return bytes_hash(source.replace(b"\r\n", b"\n"))
    return None
