"""Keeps a study's outline beside its runs, so that whoever reads the store can show the study."""

import msgspec

from dfah_coordinator.shadow.latest import read_latest, set_latest
from dfah_protocol.errors import ArtifactError
from dfah_protocol.formats.base import require_format
from dfah_protocol.formats.study import OUTLINE_FORMAT, StudyOutline
from dfah_storage import keys
from dfah_storage.store import Store


async def keep_outline(store: Store, slug: str, outline: StudyOutline) -> None:
    await set_latest(store, f"{keys.STUDIES}/{slug}", outline, now=0)


def decode_outline(key: str, stored: bytes) -> StudyOutline:
    try:
        require_format(key, stored, OUTLINE_FORMAT)
        outline = msgspec.json.decode(stored, type=StudyOutline)
    except ValueError as error:
        raise ArtifactError(f"{key} is damaged: {error}") from None
    if outline.baseline not in (each.name for each in outline.variants):
        raise ArtifactError(f"{key} is damaged: its baseline is none of its variants")
    return outline


async def read_outline(store: Store, slug: str) -> StudyOutline | None:
    stored = await read_latest(store, folder := f"{keys.STUDIES}/{slug}", msgspec.Raw)
    return None if stored is None else decode_outline(folder, bytes(stored))
