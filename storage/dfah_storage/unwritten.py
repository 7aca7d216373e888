"""Keeps paid-for results in the temporary folder while a run's own disk cannot take them."""

import os
import shutil
import tempfile
from contextlib import suppress
from pathlib import Path

from dfah_protocol.errors import ArtifactError, StoreError
from dfah_protocol.formats.journal import Open
from dfah_protocol.log import log
from dfah_storage import keys
from dfah_storage.directory import DirectoryStore
from dfah_storage.journal import read_record
from dfah_storage.packs import Pack, read_packs
from dfah_storage.store import Store


def _temporary_store(run_id: str) -> DirectoryStore:
    return DirectoryStore(Path(tempfile.gettempdir()) / f"dfah-unwritten-{os.getuid()}-{run_id}")


async def save_unwritten(unwritten: list[tuple[str, Pack]]) -> None:
    for run_id, pack in unwritten:
        try:
            await _temporary_store(run_id).create(pack.key, pack.stored)
        except StoreError as error:
            log.error("results_lost", cause=str(error))
            return


def _saved(run_id: str) -> DirectoryStore | None:
    temporary = _temporary_store(run_id)
    is_there = run_id.isalnum() and temporary.path.is_dir()
    return temporary if is_there and temporary.path.lstat().st_uid == os.getuid() else None


def discard_unwritten(run_id: str) -> None:
    if temporary := _saved(run_id):
        shutil.rmtree(temporary.path, ignore_errors=True)


async def restore_unwritten(run: Store, run_id: str) -> None:
    if (temporary := _saved(run_id)) is None:
        return
    for key in await read_packs(temporary, run_id, await temporary.keys(keys.PACKS)):
        await run.create_checked(key, await temporary.get(key) or b"")
    shutil.rmtree(temporary.path)


async def restore_every_unwritten(store: Store) -> None:
    """For each run in a store. A damaged one keeps its results aside until it is repaired."""
    for run in map(store.child, await store.folders()):
        with suppress(ArtifactError):
            first = await read_record(run, 0)
            if first is not None and isinstance(first.entry, Open):
                await restore_unwritten(run, first.entry.run_id)
