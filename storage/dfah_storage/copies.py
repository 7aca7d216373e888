"""Copies a run's evidence and gate records. Inputs, claims and notes stay behind."""

from dfah_protocol.errors import ArtifactError, ConfigurationError
from dfah_protocol.formats.journal import Seal
from dfah_storage import keys
from dfah_storage.journal import read_record
from dfah_storage.store import Store, for_each_key

_IDENTITY = (keys.PLAN, keys.journal_entry(0))


async def copy_evidence(source: Store, target: Store) -> int:
    """Copy what the target lacks, and return the number of pieces. Nothing is overwritten."""
    present = set(await target.keys(""))
    await _require_same_run(source, target, present)
    before = len(present)

    async def copy(key: str) -> None:
        if (value := await source.get(key)) is None:
            raise ArtifactError(f"{key} is missing from {source.url}")
        await target.create_checked(key, value)
        present.add(key)

    async def copy_all(names: list[str]) -> list[str]:
        await for_each_key([key for key in names if key not in present], copy)
        return names

    for key in _IDENTITY:
        await copy_all([key])
    # A live run grows meanwhile. The journal comes last, so that it accounts for all the rest.
    folders = (*keys.EVIDENCE_FOLDERS, keys.GATES, keys.RESCORINGS)
    others = [name for name in folders if name != keys.JOURNAL]
    for folder in others:
        await copy_all(await source.keys(folder))
    entries = await copy_all(await source.keys(keys.JOURNAL))
    last = await read_record(target, len(entries) - 1)
    if last is not None and isinstance(last.entry, Seal):
        # The seal may be newer than the listings above.
        for folder in others:
            await copy_all(await source.keys(folder))
    return len(present) - before


async def _require_same_run(source: Store, target: Store, present: set[str]) -> None:
    held = [key for key in _IDENTITY if key in present]
    if present and (not held or await source.get_each(held) != await target.get_each(held)):
        raise ConfigurationError(
            f"{target.url} holds something other than this run; give a new or empty directory"
        )
