"""The folder that an episode has to itself."""

import os
import shutil
import stat
import tempfile
from contextlib import suppress
from pathlib import Path


def new_folder() -> Path:
    return Path(tempfile.mkdtemp(prefix="dfah-episode-"))


def delete_folder(folder: Path) -> None:
    """Raises OSError if something is left."""
    # Renamed first, so that an agent which outlived its timeout can put nothing more into it.
    try:
        doomed = folder.rename(f"{folder}.over")
    except FileNotFoundError:  # The tear-down has deleted it.
        return
    shutil.rmtree(doomed, ignore_errors=True)
    if doomed.exists():
        doomed.chmod(stat.S_IRWXU)
        for parent, folders, _ in os.walk(doomed):
            for path in (Path(parent, name) for name in folders):
                if not path.is_symlink():
                    with suppress(OSError):
                        path.chmod(stat.S_IRWXU)
        shutil.rmtree(doomed)
