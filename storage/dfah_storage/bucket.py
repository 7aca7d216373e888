"""A store in an S3, GCS or Azure bucket. Create-if-absent is the service's conditional write."""

import asyncio
import os
import re
from collections.abc import Awaitable
from contextlib import suppress
from datetime import timedelta
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar

from obstore.exceptions import AlreadyExistsError, BaseError
from obstore.store import AzureStore, GCSStore, S3Store

from dfah_protocol.errors import ConfigurationError, StoreError
from dfah_storage.bucket_errors import SERVICES, explain, explain_settings, is_missing_key
from dfah_storage.store import Store

if TYPE_CHECKING:
    from obstore.store import ClientConfig, RetryConfig

_Client = S3Store | GCSStore | AzureStore
_Result = TypeVar("_Result")
_ENDPOINT = re.compile(r"https?://([\w.-]+|\[[0-9a-fA-F:]+\])(:\d{1,5})?(/[\w./~%-]*)?", re.ASCII)
_ANSWER_S = 8.0
_SLOWEST_BYTES_PER_S = 50_000
_KEYS_PER_PAGE = 1000
# Only enough for a hiccup. Services retry by themselves, and a command must say what is wrong soon.
_RETRIES: "RetryConfig" = {
    "max_retries": 4,
    "retry_timeout": timedelta(seconds=3),
    "backoff": {
        "init_backoff": timedelta(seconds=0.1),
        "max_backoff": timedelta(seconds=1),
        "base": 2,
    },
}


def open_bucket(scheme: str, bucket: str, folder: str) -> "BucketStore":
    """Settings and credentials come from the service's usual environment variables."""
    options: ClientConfig = {
        "connect_timeout": timedelta(seconds=3),
        # Each request has a deadline of ours, which grows with its size.
        "timeout": timedelta(hours=1),
    }
    if variable := SERVICES[scheme].endpoint_variable():
        # Or the client would panic at its first request.
        if not _ENDPOINT.fullmatch(os.environ[variable]):
            raise ConfigurationError(f"{variable} must be a URL, such as http://minio:9000")
        options["allow_http"] = os.environ[variable].startswith("http://")
    if scheme == "s3" and (authorities := os.environ.get("AWS_CA_BUNDLE")):
        options["root_certificate"] = Path(authorities).read_bytes()
    url = f"{scheme}://{bucket}"
    try:
        client = _client(scheme, bucket, options)
    except (BaseError, ValueError) as error:
        raise ConfigurationError(explain_settings(url, error)) from None
    root = BucketStore(client, url)
    return root.child(folder) if folder else root


def _client(scheme: str, bucket: str, options: "ClientConfig") -> _Client:
    if scheme == "gs":
        return GCSStore(bucket, client_options=options, retry_config=_RETRIES)
    if scheme == "az":
        return AzureStore(bucket, client_options=options, retry_config=_RETRIES)
    # Not every S3 look-alike has the bulk call, and we delete one key at a time.
    return S3Store(bucket, disable_bulk_delete=True, client_options=options, retry_config=_RETRIES)


class BucketStore(Store):
    def __init__(self, client: _Client, bucket_url: str, prefix: str = "") -> None:
        self._client = client
        self._bucket_url = bucket_url
        self._prefix = prefix
        self.url = f"{bucket_url}/{prefix}".removesuffix("/")

    async def create(self, key: str, value: bytes) -> bool:
        try:
            put = self._client.put_async(self._prefix + key, value, mode="create")
            await self._answer(put, len(value))
        except AlreadyExistsError:
            return False
        return True

    async def get(self, key: str) -> bytes | None:
        try:
            found = await self._answer(self._client.get_async(self._prefix + key), may_miss=True)
        except FileNotFoundError:
            return None
        return bytes(await self._answer(found.bytes_async(), found.meta["size"]))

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
        # This listing cannot be paged, so a quick request first shows that the service answers.
        await self.get(".absent")
        listing = self._client.list_with_delimiter_async(start or None)
        found = await self._answer(listing, 300 * _SLOWEST_BYTES_PER_S)
        return sorted(path.removeprefix(start) for path in found["common_prefixes"])

    async def delete(self, key: str) -> None:
        with suppress(FileNotFoundError):
            await self._answer(self._client.delete_async(self._prefix + key), may_miss=True)

    def child(self, folder: str) -> "BucketStore":
        return BucketStore(self._client, self._bucket_url, self._start_of(folder))

    def _start_of(self, folder: str) -> str:
        return f"{self._prefix}{folder}/" if folder else self._prefix

    async def _answer(
        self, request: Awaitable[_Result], size: int = 0, *, may_miss: bool = False
    ) -> _Result:
        """Wait for a request. Only a conflict, and a missing key if allowed, pass as they are."""
        try:
            async with asyncio.timeout(_ANSWER_S + size / _SLOWEST_BYTES_PER_S):
                return await request
        except AlreadyExistsError:
            raise
        except (BaseError, OSError, ValueError, NotImplementedError) as error:
            if may_miss and is_missing_key(error):
                raise
            raise StoreError(explain(self.url, error)) from None
