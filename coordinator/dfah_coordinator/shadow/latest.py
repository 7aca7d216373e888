"""Values that a stream's receiver sets, and that other processes read. The latest one holds."""

from contextlib import suppress
from typing import Any

import msgspec

from dfah_storage.store import Store

# How long inputs are kept, and the longest that a working receiver lets spans wait for a window.
RETENTION, LONGEST_WAIT = "retention", "longest-wait"
STALL = "stall"


async def read_latest(stream: Store, folder: str, shape: Any) -> Any:
    """None if there is no value of this shape."""
    for key in reversed(await stream.keys(folder)):
        with suppress(ValueError):
            return msgspec.json.decode(await stream.get(key) or b"", type=shape)
    return None


async def set_latest(stream: Store, folder: str, value: object, now: float) -> None:
    older, encoded = await stream.keys(folder), msgspec.json.encode(value)
    if encoded == (await stream.get(older[-1]) if older else b"null"):
        return
    # After the last one, even if that was set by a clock that ran ahead.
    names = (key.removeprefix(f"{folder}/") for key in older)
    number = max([int(now * 1000), *(int(name) + 1 for name in names if name.isdecimal())])
    await stream.create_checked(f"{folder}/{number:015d}", encoded)
    for key in older:
        await stream.delete(key)
