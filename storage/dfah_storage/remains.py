"""What a folder holds when it holds no whole run: the remains of one, or someone else's files."""

from contextlib import suppress

from dfah_protocol.canonical import bytes_hash
from dfah_protocol.errors import ArtifactError, ConfigurationError
from dfah_protocol.formats.claim import decode_claim
from dfah_storage import keys
from dfah_storage.journal import read_record
from dfah_storage.packs import pack_hash
from dfah_storage.plans import read_plan
from dfah_storage.store import Store

_FILES_AT_ONCE = 256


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
    # With no sign of a run, a name proves nothing: each file that would go must prove itself.
    listed = await run.keys_each(keys.RUN_FOLDERS)
    late = [key for found in listed for key in found if keys.is_run_key(key)]
    for at in range(0, len(late), _FILES_AT_ONCE):
        some = late[at : at + _FILES_AT_ONCE]
        if not all(map(_is_pack_or_claim, some, await run.get_each(some))):
            return False
    return bool(late)


def _is_pack_or_claim(key: str, stored: bytes | None) -> bool:
    if stored is None:  # Its writer has just taken it back.
        return True
    if key.startswith(keys.PACKS):
        return bytes_hash(stored) == pack_hash(key)
    claim = decode_claim(stored)
    return key.startswith(keys.CLAIMS) and bool(claim.nonce) and claim.encode() == stored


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
        named = min(found, key=keys.is_run_key)  # Someone else's file first.
        can_be_cleared = keys.is_run_key(named) and await holds_remains(run)
        remedy = "clear it with `dfah delete`" if can_be_cleared else "move that file away"
        raise ConfigurationError(
            f"{run.url} holds {named} but no {keys.PLAN}, so a run cannot start there; "
            f"choose an empty folder, or {remedy}"
        )
