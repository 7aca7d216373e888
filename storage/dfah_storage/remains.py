"""What a folder holds when it holds no whole run: the remains of one, or someone else's files."""

from contextlib import suppress

from dfah_protocol.errors import ArtifactError, ConfigurationError
from dfah_protocol.formats.claim import decode_claim
from dfah_storage import keys
from dfah_storage.journal import read_record
from dfah_storage.plans import read_plan
from dfah_storage.store import Store


async def holds_remains(run: Store) -> bool:
    """Whether this is a damaged or half-deleted run, and not some other folder."""
    if await run.get(keys.DELETING) is not None:
        return True
    with suppress(ArtifactError):
        if await read_plan(run) is not None:
            return True
    with suppress(ArtifactError):
        if await read_record(run, 0) is not None:
            return True
    if await run.get_each([keys.PLAN, keys.BENCH_PLAN]) != [None, None]:
        return False
    for key in filter(keys.is_run_key, await run.keys(keys.JOURNAL)):
        with suppress(ArtifactError):
            if await read_record(run, int(key.partition("/")[2].removesuffix(".json"))):
                return True
    # Not reports: other programs name files so too, and people keep copies of ours.
    late = await run.keys_each([keys.PACKS, keys.CLAIMS])
    return any(keys.is_run_key(key) for found in late for key in found)


async def refuse_foreign_files(run: Store) -> None:
    """Files that lie where a new run puts its evidence would spoil it after it was paid for."""
    if await run.get(keys.DELETING) is not None:
        raise ConfigurationError(
            f"{run.url} is being deleted; wait for that, or finish it with `dfah delete`"
        )
    if await run.get(keys.PLAN) is not None:
        return
    # Late packs and claims for a deleted run do no harm, as long as they say whose they are.
    found = [key for folder in keys.EVIDENCE_FOLDERS for key in await run.keys(folder)]
    found = [key for key in found if not (key.startswith(keys.PACKS) and keys.is_run_key(key))]
    claims = list(filter(keys.is_run_key, await run.keys(keys.CLAIMS)))
    for key, mark in zip(claims, await run.get_each(claims), strict=True):
        if mark is not None and not decode_claim(mark).run_id:
            found.append(key)
    # Read again: a run that someone else is opening writes its plan first.
    if found and await run.get(keys.PLAN) is None:
        can_be_cleared = all(map(keys.is_run_key, found)) and await holds_remains(run)
        remedy = "clear it with `dfah delete`" if can_be_cleared else "move that file away"
        raise ConfigurationError(
            f"{run.url} holds {found[0]} but no {keys.PLAN}, so a run cannot start there; "
            f"choose an empty folder, or {remedy}"
        )
