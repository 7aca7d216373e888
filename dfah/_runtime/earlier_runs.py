"""Makes room for a fresh local run. The new run takes the folder, so scripts never read the old."""

import os
from datetime import UTC, datetime
from itertools import chain, count
from pathlib import Path

from dfah_protocol.errors import ArtifactError
from dfah_protocol.log import log
from dfah_storage import keys
from dfah_storage.directory import DirectoryStore
from dfah_storage.journal import Journal

# The plan goes last, so that a move that was cut short can be repeated.
_PIECES = (
    keys.LAST_COMMAND,
    keys.TRANSCRIPTS,
    keys.GATES,
    keys.CLAIMS,
    *reversed(keys.EVIDENCE_FOLDERS),
    keys.PLAN,
)


async def _was_submitted(run: DirectoryStore) -> bool:
    journal = Journal(run)
    try:
        await journal.catch_up()
    except ArtifactError:
        return False
    return bool(journal.records) and not journal.opening.local


def _new_home(folder: Path) -> Path:
    """Beside the folder, where `dfah runs` lists it. Inside, if that would leave a volume."""
    began = datetime.fromtimestamp((folder / keys.PLAN).stat().st_mtime, UTC)
    must_stay = (
        os.path.ismount(folder)
        or Path.cwd().is_relative_to(folder)
        or not os.access(folder.parent, os.W_OK)
    )
    stem = f"{folder / 'earlier' if must_stay else folder}.{began:%Y%m%d-%H%M%S}"
    names = chain([stem], (f"{stem}-{number}" for number in count(2)))
    return Path(next(name for name in names if not os.path.lexists(name)))


async def set_aside(run: DirectoryStore) -> None:
    """Move the run in this folder, if any, to one of its own. The caller holds the lock.

    Other files stay. So does a submitted run, which a fleet may be working on.
    """
    if await run.get(keys.PLAN) is None or await _was_submitted(run):
        return
    folder = run.path.resolve()
    (home := _new_home(folder)).mkdir(mode=folder.stat().st_mode & 0o777)
    for piece in _PIECES:
        if os.path.lexists(folder / piece):
            os.rename(folder / piece, home / piece)
    log.info("earlier_run_kept", run=str(home))
