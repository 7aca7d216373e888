"""A store in a directory. A value is written aside, synced, and then hard-linked into place."""

import errno
import os
import secrets
import shutil
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from copy import copy
from pathlib import Path
from typing import Any, TypeVar

import anyio.to_thread
from anyio.lowlevel import RunVar

from dfah_protocol.errors import StoreError
from dfah_storage.keys import RUN_FOLDERS
from dfah_storage.store import Store

_Result = TypeVar("_Result")
_STAGING_PREFIX = ".staging-"
_ABANDONED_AFTER_S = 600
# Below the link limit of every common file system.
_LINKS_PER_FILE = 1000
_SMALL_VALUE_BYTES = 65_536
# Agents may fill anyio's default limiter with calls that block, so the store has its own.
_THREADS = 40
_limiter: RunVar[anyio.CapacityLimiter] = RunVar("dfah_store_threads")
_REMEDIES = {
    errno.EMFILE: "see whether the agent leaks files or connections, or raise `ulimit -n`",
    errno.ENOSPC: "free some space",
    errno.EDQUOT: "free some space or raise the quota",
    errno.EFBIG: "raise the limit on file size",
    errno.EACCES: "fix its permissions or choose another folder",
    errno.EPERM: "choose a writable folder on a file system with hard links",
}


def explain_os_error(root: str, error: OSError) -> StoreError:
    remedy = _REMEDIES.get(error.errno or 0, "choose a folder that can be written")
    return StoreError(f"cannot use the store {root}: {error.strerror}; {remedy}")


class DirectoryStore(Store):
    def __init__(self, root: str | Path) -> None:
        self.url = str(root)
        # An agent may change the working directory while a run is under way.
        self.path = Path(root).absolute()
        self._root = str(self.path)
        self._may_create_root = True

    async def create(self, key: str, value: bytes) -> bool:
        return (await self._in_thread(self._link, [key], value))[0]

    async def create_each(self, keys: Sequence[str], value: bytes) -> list[bool]:
        created: list[bool] = []
        for start in range(0, len(keys), _LINKS_PER_FILE):
            names = keys[start : start + _LINKS_PER_FILE]
            created += await self._in_thread(self._link, names, value)
        return created

    async def get(self, key: str) -> bytes | None:
        return await self._in_thread(self._read, key)

    async def get_each(self, keys: Sequence[str]) -> list[bytes | None]:
        return await self._in_thread(lambda: [self._read(key) for key in keys]) if keys else []

    async def keys(self, folder: str) -> list[str]:
        return await self._in_thread(lambda: sorted(self._walk(folder)))

    async def keys_each(self, folders: Sequence[str]) -> list[list[str]]:
        return await self._in_thread(lambda: [sorted(self._walk(each)) for each in folders])

    async def folders(self, folder: str = "") -> list[str]:
        return await self._in_thread(
            lambda: sorted(entry.name for entry in self._scan(folder) if entry.is_dir())
        )

    async def delete(self, key: str) -> None:
        await self._in_thread(lambda: (self.path / key).unlink(missing_ok=True))

    def child(self, folder: str) -> "DirectoryStore":
        child = DirectoryStore(self.path / folder)
        child.url = os.path.join(self.url, folder)
        return child

    def without_creating(self) -> "DirectoryStore":
        same = copy(self)
        same._may_create_root = False
        return same

    async def remove_empty_folders(self) -> None:
        """This one too, if nothing else is in it. A killed writer's staged values go first."""

        def remove() -> None:
            for staged in self.path.glob(f"{_STAGING_PREFIX}*"):
                staged.unlink(missing_ok=True)
            for folder, _, _ in os.walk(self._root, topdown=False):
                top = os.path.relpath(folder, self._root).partition(os.sep)[0]
                if top in (os.curdir, *RUN_FOLDERS):
                    with suppress(OSError):
                        os.rmdir(folder)

        await self._in_thread(remove)

    async def is_full(self) -> bool:
        usage = await self._in_thread(shutil.disk_usage, self.path)
        # Some network file systems report zero for everything.
        return usage.total > 0 and usage.free == 0

    async def _in_thread(self, work: Callable[..., _Result], *arguments: Any) -> _Result:
        if (limiter := _limiter.get(None)) is None:
            _limiter.set(limiter := anyio.CapacityLimiter(_THREADS))
        try:
            return await anyio.to_thread.run_sync(work, *arguments, limiter=limiter)
        except OSError as error:
            raise explain_os_error(self.url, error) from error

    def _link(self, keys: Sequence[str], value: bytes) -> list[bool]:
        paths = [f"{self._root}/{key}" for key in keys]
        parents = {path.rpartition("/")[0] for path in paths}
        for parent in parents:
            make_folder(parent, None if self._may_create_root else self._root)
        staged = f"{self._root}/{_STAGING_PREFIX}{secrets.token_hex(8)}"
        try:
            _write_synced(staged, value)
            try:
                return [_link_if_absent(staged, path) for path in paths]
            finally:
                # Also after a failure, since the caller may read back the links that were made.
                for parent in parents:
                    _sync_folder(parent)
        finally:
            with suppress(FileNotFoundError):
                os.unlink(staged)

    def _read(self, key: str) -> bytes | None:
        try:
            return _read_whole(f"{self._root}/{key}")
        except (FileNotFoundError, NotADirectoryError, IsADirectoryError):
            return None

    def _scan(self, folder: str) -> list[os.DirEntry[str]]:
        try:
            with os.scandir(f"{self._root}/{folder}") as entries:
                return [entry for entry in entries if not entry.name.startswith(_STAGING_PREFIX)]
        except (FileNotFoundError, NotADirectoryError):
            return []

    def _walk(self, folder: str) -> Iterator[str]:
        for entry in self._scan(folder):
            key = f"{folder}/{entry.name}" if folder else entry.name
            if entry.is_dir(follow_symlinks=False):
                yield from self._walk(key)
            else:
                yield key


async def remove_abandoned_writes(store: Store) -> None:
    """A process that is killed while it writes leaves the value behind, under no key."""

    def remove(folder: Path) -> None:
        for staged in folder.glob(f"{_STAGING_PREFIX}*"):
            with suppress(FileNotFoundError):
                if time.time() - staged.stat().st_mtime > _ABANDONED_AFTER_S:
                    staged.unlink()

    if isinstance(store, DirectoryStore):
        await store._in_thread(remove, store.path)


# These two avoid `open`, which makes more system calls. After each, a thread waits for the GIL.
def _read_whole(path: str) -> bytes:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        value = os.read(descriptor, _SMALL_VALUE_BYTES)
        if not os.read(descriptor, 1):
            return value
        with open(descriptor, "rb", buffering=0, closefd=False) as large:
            large.seek(0)
            return large.readall()
    finally:
        os.close(descriptor)


def _write_synced(path: str, value: bytes) -> None:
    descriptor = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600)
    try:
        left = memoryview(value)
        while left:
            left = left[os.write(descriptor, left) :]
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def _link_if_absent(source: str, target: str) -> bool:
    try:
        os.link(source, target)
    except FileExistsError:
        return False
    return True


def make_folder(path: str, inside: str | None = None) -> None:
    """Create a private folder and any missing parents, durably, but never the folder `inside`."""
    if path == inside or os.path.isdir(path):
        return
    parent = os.path.dirname(path)
    make_folder(parent, inside)
    try:
        os.mkdir(path, 0o700)
    except FileExistsError:
        if not os.path.isdir(path):
            raise NotADirectoryError(errno.ENOTDIR, f"{path} is not a folder") from None
    _sync_folder(parent)


def _sync_folder(path: str) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
