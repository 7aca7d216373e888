"""The log of a stream's windows. An entry is created only if its number is free, so a window is
closed once, whatever crashes and however many receivers share the store.
"""

import re
from datetime import UTC, datetime
from typing import Literal

import msgspec
from msgspec import Struct

from dfah_protocol.errors import ArtifactError
from dfah_storage.plans import require_format
from dfah_storage.store import Store

STREAMS = ".shadow"
MARKER = "format"
WINDOWS = "windows"
# A window's run until it is submitted, and the ids of its traces until its inputs expire.
STAGED, TAKEN = "staged", "taken"
FILE_NAME = re.compile(r"/(?P<number>\d+)-(?P<end>\d+)-")
_FORMAT = 1


class Window(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """What became of the traces of one stretch of time. It holds no content, and is kept."""

    format: int = _FORMAT
    number: int
    # Tells this entry's files from those of a receiver that lost the race for the number.
    nonce: str
    start: int
    end: int
    closed_at: float
    # The share of traces that were looked at, and an estimate of the agent's runs among all.
    sample_rate: float
    traffic_runs: float
    # Whether traces were passed over without being noted, since there were so many.
    was_thinned: bool = False
    cases: int
    skipped: dict[str, int]
    # The run's name or, if there is none, why.
    run: str | None = None
    no_run: Literal["no_cases", "over_budget", "refused"] | None = None
    detail: str | None = None
    budget_micros: int | None = None

    @property
    def file_name(self) -> str:
        return f"{self.number:08d}-{self.end}-{self.nonce}"


def stream_in(store: Store, name: str) -> Store:
    return store.child(f"{STREAMS}/{name}")


async def open_stream(store: Store, name: str) -> Store:
    """Makes the stream known, so that a report can tell a quiet one from a wrong name."""
    await (stream := stream_in(store, name)).create_checked(MARKER, b"%d" % _FORMAT)
    return stream


def run_name(stream: str, start: int) -> str:
    return f"{stream}-{datetime.fromtimestamp(start, UTC):%Y%m%d-%H%M%S}"


def _key(number: int) -> str:
    return f"{WINDOWS}/{number:08d}.json"


def _decode(key: str, stored: bytes) -> Window:
    try:
        require_format(key, stored, _FORMAT)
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
