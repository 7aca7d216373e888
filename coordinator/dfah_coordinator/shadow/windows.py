"""The log of a stream's windows. An entry is created only if its number is free, so a window is
closed once, whatever crashes and however many receivers share the store.
"""

import re
from datetime import UTC, datetime

import msgspec

from dfah_protocol.errors import ArtifactError
from dfah_protocol.formats.base import require_format
from dfah_protocol.formats.window import WINDOW_FORMAT, Window
from dfah_storage.store import Store

STREAMS = ".shadow"
MARKER = "format"
WINDOWS = "windows"
# A window's run until it is submitted, and the ids of its traces until its inputs expire.
STAGED, TAKEN = "staged", "taken"
FILE_NAME = re.compile(r"/(?P<number>\d+)-(?P<end>\d+)-")


def stream_in(store: Store, name: str) -> Store:
    return store.child(f"{STREAMS}/{name}")


async def open_stream(store: Store, name: str) -> Store:
    """Makes the stream known, so that a report can tell a quiet one from a wrong name."""
    await (stream := stream_in(store, name)).create_checked(MARKER, b"%d" % WINDOW_FORMAT)
    return stream


def run_name(stream: str, start: int) -> str:
    return f"{stream}-{datetime.fromtimestamp(start, UTC):%Y%m%d-%H%M%S}"


def _key(number: int) -> str:
    return f"{WINDOWS}/{number:08d}.json"


def _decode(key: str, stored: bytes) -> Window:
    try:
        require_format(key, stored, WINDOW_FORMAT)
        return msgspec.json.decode(stored, type=Window)
    except ValueError as error:
        raise ArtifactError(f"the shadow window {key} is damaged: {error}") from None


async def append_window(stream: Store, window: Window) -> bool:
    """False if another receiver took the number first."""
    ours = msgspec.json.encode(window)
    return await stream.create_checked(_key(window.number), ours) == ours


async def read_window(stream: Store, number: int) -> Window | None:
    stored = await stream.get(_key(number))
    return None if stored is None else _decode(_key(number), stored)


async def read_windows(stream: Store, last: int | None = None) -> list[Window]:
    keys = [key for key in await stream.keys(WINDOWS) if key.endswith(".json")]
    keys = keys[-last:] if last else keys
    stored = zip(keys, await stream.get_each(keys), strict=True)
    return [_decode(key, value) for key, value in stored if value is not None]
