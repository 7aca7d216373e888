"""A store in an S3, GCS or Azure bucket. Create-if-absent is the service's conditional write."""

import asyncio
import os
from collections.abc import Awaitable, Callable
from contextlib import suppress
from functools import partial
from typing import TypeVar

from obstore.exceptions import AlreadyExistsError

from dfah_protocol.errors import StoreError
from dfah_protocol.waiting import task_group
from dfah_storage.bucket_clients import Client, make_client
from dfah_storage.bucket_errors import explain, is_hang_up, is_missing_key, is_throttled
from dfah_storage.store import Store

_Result = TypeVar("_Result")
_ANSWER_S = 8.0
_SLOWEST_BYTES_PER_S = 50_000
_KEYS_PER_PAGE = 1000
_LONG_LISTING_S = 300.0
_RETRIES = 4
# GCS allows one write a second to a name, and the client gives up sooner.
_THROTTLED_PAUSE_S = 1.1
# The client starts its threads at the first request, and a fork does not inherit them.
_processes_that_asked: set[int] = set()
_FORKED = (
    "this process was forked from one that had used a bucket, so it gets no answer; "
    'start it with multiprocessing.get_context("spawn")'
)


class _HungUpError(StoreError):
    """The service closed the connection instead of answering."""


class _ThrottledError(StoreError):
    """The service answered 429."""


def open_bucket(scheme: str, bucket: str, folder: str) -> "BucketStore":
    return BucketStore(make_client(scheme, bucket), f"{scheme}://{bucket}").child(folder)


class BucketStore(Store):
    def __init__(self, client: Client, bucket_url: str, prefix: str = "") -> None:
        self._client = client
        self._bucket_url = bucket_url
        self._prefix = prefix
        self.url = f"{bucket_url}/{prefix}".removesuffix("/")

    async def create(self, key: str, value: bytes) -> bool:
        put = partial(self._client.put_async, self._prefix + key, value, mode="create")
        try:
            await self._ask(put, len(value) / _SLOWEST_BYTES_PER_S)
        except AlreadyExistsError:
            return False
        return True

    async def get(self, key: str) -> bytes | None:
        try:
            found = await self._ask(
                partial(self._client.get_async, self._prefix + key), may_miss=True
            )
        except FileNotFoundError:
            return None
        transfer_s = found.meta["size"] / _SLOWEST_BYTES_PER_S
        return bytes(await self._answer(found.bytes_async(), transfer_s))

    async def keys(self, folder: str) -> list[str]:
        start = self._start_of(folder)
        pages = self._client.list(start or None, chunk_size=_KEYS_PER_PAGE)
        sizes: dict[str, int] = {}
        while page := await self._answer(anext(pages, None)):
            sizes |= {each["path"]: each["size"] for each in page}
        # Consoles and mounts mark a folder with an empty object, which is listed under its name.
        markers = {path.rpartition("/")[0] for path in sizes}
        return sorted(
            path.removeprefix(self._prefix)
            for path, size in sizes.items()
            if path.startswith(start) and (size or path not in markers)
        )

    async def folders(self, folder: str = "") -> list[str]:
        start = self._start_of(folder)
        # This listing cannot be paged, so a quick request beside it shows that the service answers.
        async with task_group() as tasks:
            tasks.start_soon(self.get, ".absent")
            listing = self._client.list_with_delimiter_async(start or None)
            found = await self._answer(listing, _LONG_LISTING_S)
        return sorted(path.removeprefix(start) for path in found["common_prefixes"])

    async def delete(self, key: str) -> None:
        with suppress(FileNotFoundError):
            await self._ask(partial(self._client.delete_async, self._prefix + key), may_miss=True)

    def child(self, folder: str) -> "BucketStore":
        return BucketStore(self._client, self._bucket_url, self._start_of(folder))

    def _start_of(self, folder: str) -> str:
        return f"{self._prefix}{folder}/" if folder else self._prefix

    async def _ask(
        self, send: Callable[[], Awaitable[_Result]], extra_s: float = 0, *, may_miss: bool = False
    ) -> _Result:
        # MinIO drops a connection after a conflict, which often resets the next request sent on
        # it. The client repeats no write then, but the Store interface allows for a repeat.
        for _ in range(_RETRIES):
            try:
                return await self._answer(send(), extra_s, may_miss=may_miss)
            except _HungUpError:
                pass
            except _ThrottledError:
                await asyncio.sleep(_THROTTLED_PAUSE_S)
        return await self._answer(send(), extra_s, may_miss=may_miss)

    async def _answer(
        self, request: Awaitable[_Result], extra_s: float = 0, *, may_miss: bool = False
    ) -> _Result:
        """Wait for a request. Only a conflict, and a missing key if allowed, pass as they are."""
        _processes_that_asked.add(os.getpid())
        try:
            async with asyncio.timeout(_ANSWER_S + extra_s):
                return await request
        except AlreadyExistsError:
            raise
        except Exception as error:  # A panic in the client has no class that can be imported.
            if may_miss and is_missing_key(error):
                raise
            if isinstance(error, TimeoutError) and len(_processes_that_asked) > 1:
                raise StoreError(f"cannot use the store {self.url}: {_FORKED}") from None
            if is_throttled(error):
                raise _ThrottledError(explain(self.url, error)) from None
            kind = _HungUpError if is_hang_up(error) else StoreError
            raise kind(explain(self.url, error)) from None
