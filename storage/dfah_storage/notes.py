"""Keeps what a run waits for in the store, so that `status` needs nothing else."""

from contextlib import suppress
from typing import NamedTuple

import msgspec

from dfah_protocol.errors import StoreError
from dfah_protocol.formats.note import NOTE_FORMAT, Note, UnableWorker
from dfah_protocol.obstacles import Obstacle, known_reason
from dfah_storage import keys
from dfah_storage.store import Store


class Troubles(NamedTuple):
    """What the run waits for, and the workers that cannot serve it, even if others can."""

    obstacle: Obstacle | None = None
    unable_workers: tuple[UnableWorker, ...] = ()


def spare_notes(store: Store, name: str) -> Store:
    """Where a run's note goes when its own folder takes none."""
    return store.child(f"{keys.SPARE_NOTES}/{name}")


async def replace_note(
    folder: Store, troubles: Troubles, at_us: int, *, even_empty: bool = False
) -> None:
    older = await folder.keys(keys.NOTES)
    key = f"{keys.NOTES}/{at_us:020d}.json"
    if even_empty or troubles != Troubles():
        reason, text = troubles.obstacle or (None, None)
        note = Note(NOTE_FORMAT, text, reason, troubles.unable_workers)
        await folder.create_checked(key, msgspec.json.encode(note))
    for old in older:
        if old != key:
            await folder.delete(old)


async def read_note(run: Store, spare: Store | None = None) -> Troubles:
    note = None
    if spare is not None:
        with suppress(StoreError):  # The reader may have access to the run's folder alone.
            note = await _latest(spare)
    if (note := note or await _latest(run)) is None:
        return Troubles()
    obstacle = Obstacle(known_reason(note.reason), note.waiting_for) if note.waiting_for else None
    return Troubles(obstacle, note.unable_workers)


async def _latest(folder: Store) -> Note | None:
    names = await folder.keys(keys.NOTES)
    stored = await folder.get(names[-1]) if names else None
    try:
        return msgspec.json.decode(stored or b"", type=Note)
    except ValueError:
        return None
