"""A coordinator's latest word on what a run waits for, so that `status` needs only the store."""

import msgspec

from dfah_storage import keys
from dfah_storage.store import Store


class _Note(msgspec.Struct):
    format: int
    waiting_for: str | None


async def write_note(run: Store, waiting_for: str | None, at_us: int) -> None:
    older = await run.keys(keys.NOTES)
    key = f"{keys.NOTES}/{at_us:020d}.json"
    if waiting_for is not None:
        await run.create(key, msgspec.json.encode(_Note(1, waiting_for)))
    for old in older:
        if old != key:
            await run.delete(old)


async def read_note(run: Store) -> str | None:
    names = await run.keys(keys.NOTES)
    stored = await run.get(names[-1]) if names else None
    try:
        return msgspec.json.decode(stored, type=_Note).waiting_for if stored else None
    except ValueError:
        return None
