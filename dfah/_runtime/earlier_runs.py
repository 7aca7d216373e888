"""Makes room for a fresh local run. The new run takes the folder, so scripts never read the old."""

import os
from datetime import UTC, datetime
from itertools import chain, count
from pathlib import Path

from dfah_protocol.errors import ConfigurationError
from dfah_protocol.formats.journal import Seal
from dfah_protocol.log import log
from dfah_storage import keys
from dfah_storage.directory import DirectoryStore
from dfah_storage.journal import Journal
from dfah_storage.plans import read_plan

# The journal and the plan go last, so that a move that was cut short can be finished.
_PIECES = (
    keys.LAST_COMMAND,
    *(folder for folder in keys.RUN_FOLDERS if folder != keys.JOURNAL),
    keys.JOURNAL,
    keys.PLAN,
)


async def _require_sealed_here(run: DirectoryStore) -> None:
    journal = Journal(run)
    await journal.catch_up()
    if not journal.records:
        return
    if not journal.opening.local:
        raise ConfigurationError(
            f"{run.url} belongs to a fleet, so --fresh cannot move it; "
            "use `dfah submit --fresh`, or choose another --out"
        )
    if not isinstance(journal.records[-1].entry, Seal):
        raise ConfigurationError(
            f"{run.url} is unfinished, so --fresh does not replace it; finish it without --fresh, "
            "remove it with `dfah delete`, or choose another --out"
        )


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
    return next(home for home in map(Path, names) if not os.path.lexists(home / keys.PLAN))


def _move(piece: str, folder: Path, home: Path) -> None:
    """A folder such as `claims` may also hold the user's own files, which stay."""
    paths = [folder / piece, *(folder / piece).rglob("*")]
    files = [path.relative_to(folder).as_posix() for path in paths if path.is_file()]
    ours = list(filter(keys.is_run_key, files))
    for name in [piece] if ours and ours == files and not (home / piece).exists() else ours:
        os.renames(folder / name, home / name)


async def set_aside(run: DirectoryStore) -> None:
    """Move the sealed run in this folder, if any, to one of its own. The caller holds the lock."""
    if await read_plan(run) is None:
        return
    await _require_sealed_here(run)
    folder = run.path.resolve()
    (home := _new_home(folder)).mkdir(mode=folder.stat().st_mode & 0o777, exist_ok=True)
    for piece in _PIECES:
        _move(piece, folder, home)
    log.info("earlier_run_kept", run=str(home))
