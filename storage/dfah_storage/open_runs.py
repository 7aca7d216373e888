"""Markers for the runs that need a coordinator, so that it never has to read the sealed ones.

Each opening or resuming adds its own marker, after its journal entry. A coordinator removes only
markers that it listed before it saw the seal, so it cannot remove that of a later resume.
"""

from collections import defaultdict

from dfah_protocol.messages import RUN_NAME
from dfah_storage import keys
from dfah_storage.store import Store


async def mark_open(store: Store, name: str, nonce: str) -> None:
    await store.create_checked(f"{keys.OPEN_RUNS}/{name}.{nonce}", b"1")


async def list_open(store: Store) -> dict[str, list[str]]:
    """Marker keys by run name."""
    markers = defaultdict(list)
    for key in await store.keys(keys.OPEN_RUNS):
        name = key.removeprefix(f"{keys.OPEN_RUNS}/").rpartition(".")[0]
        if RUN_NAME.match(name):
            markers[name].append(key)
    return dict(markers)
