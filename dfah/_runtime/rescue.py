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


def _shelter(run_id: str) -> DirectoryStore:
    return DirectoryStore(Path(tempfile.gettempdir()) / f"dfah-unwritten-{os.getuid()}-{run_id}")


async def set_aside(unwritten: list[tuple[str, Pack]]) -> None:
    for run_id, pack in unwritten:
        try:
            await _shelter(run_id).create(pack.key, pack.stored)
        except StoreError as error:
            log.error("results_lost", cause=str(error))
            return


async def bring_back(run: Store, run_id: str) -> None:
    shelter = _shelter(run_id)
    if not run_id.isalnum() or not shelter.path.is_dir():
        return
    if shelter.path.lstat().st_uid != os.getuid():
        return
    for key in await read_packs(shelter, run_id, await shelter.keys(keys.PACKS)):
        await run.create_checked(key, await shelter.get(key) or b"")
    shutil.rmtree(shelter.path)
