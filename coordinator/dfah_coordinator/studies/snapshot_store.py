"""Where a study keeps its snapshot: in the file that its spec names, or else beside its runs."""

import os
from pathlib import Path

import msgspec

from dfah_protocol.errors import ConfigurationError
from dfah_protocol.formats.snapshot import Snapshot
from dfah_storage import keys
from dfah_storage.store import Store


def _decoded(stored: bytes, where: object) -> Snapshot:
    try:
        return msgspec.json.decode(stored.removeprefix(b"\xef\xbb\xbf"), type=Snapshot)
    except ValueError as error:
        raise ConfigurationError(
            f"{where} is no sound snapshot ({error}); restore it, or delete it to record it again"
        ) from None


async def kept_snapshot(file: Path | None, store: Store, slug: str) -> Snapshot | None:
    if file is not None:
        return _decoded(file.read_bytes(), file) if file.exists() else None
    key = keys.snapshot(slug)
    return (
        None if (stored := await store.get(key)) is None else _decoded(stored, f"{store.url}/{key}")
    )


async def keep_snapshot(file: Path | None, store: Store, slug: str, snapshot: Snapshot) -> Snapshot:
    """The snapshot as it reads back, which is what a resumed study will use."""
    if file is None:
        key = keys.snapshot(slug)
        return _decoded(await store.create_checked(key, snapshot.encoded), key)
    file.parent.mkdir(parents=True, exist_ok=True)
    partial = file.with_name(f".{file.name}.partial")
    with open(os.open(partial, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o600), "wb") as written:
        written.write(snapshot.encoded)
    partial.replace(file)
    return _decoded(snapshot.encoded, file)
