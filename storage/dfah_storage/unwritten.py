"""Keeps paid-for results in the temporary folder while a run's own disk cannot take them."""

import os
import shutil
import tempfile
from pathlib import Path

from dfah_protocol.errors import StoreError
from dfah_protocol.log import log
from dfah_storage import keys
from dfah_storage.directory import DirectoryStore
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


async def restore_unwritten(run: Store, run_id: str) -> None:
    temporary = _temporary_store(run_id)
    if not run_id.isalnum() or not temporary.path.is_dir():
        return
    if temporary.path.lstat().st_uid != os.getuid():
        return
    for key in await read_packs(temporary, run_id, await temporary.keys(keys.PACKS)):
        await run.create_checked(key, await temporary.get(key) or b"")
    shutil.rmtree(temporary.path)
