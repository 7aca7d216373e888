"""Keeps what a run waits for in the store, so that `status` needs nothing else."""

import msgspec

from dfah_protocol.formats.note import NOTE_FORMAT, Note
from dfah_protocol.obstacles import Obstacle, known_reason
from dfah_storage import keys
from dfah_storage.store import Store


async def write_note(run: Store, obstacle: Obstacle | None, at_us: int) -> None:
    older = await run.keys(keys.NOTES)
    key = f"{keys.NOTES}/{at_us:020d}.json"
    if obstacle is not None:
        await run.create(
            key, msgspec.json.encode(Note(NOTE_FORMAT, obstacle.text, obstacle.reason))
        )
    for old in older:
        if old != key:
            await run.delete(old)


async def read_note(run: Store) -> Obstacle | None:
    names = await run.keys(keys.NOTES)
    stored = await run.get(names[-1]) if names else None
    try:
        note = msgspec.json.decode(stored or b"", type=Note)
    except ValueError:
        return None
    return Obstacle(known_reason(note.reason), note.waiting_for) if note.waiting_for else None
