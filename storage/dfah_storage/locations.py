"""Turns what a user typed into a store."""

import os
import re
from pathlib import Path

from dfah_protocol.errors import ConfigurationError
from dfah_storage.directory import DirectoryStore
from dfah_storage.store import Store

_BUCKET_URL = re.compile(r"(?i:(s3|gs|az))://([A-Za-z0-9][A-Za-z0-9._-]*)(/[^?\x00-\x1f\x7f]*)?")


def open_store(location: str | Path) -> Store:
    """The store, or the folder of one run, at this location. Nothing is written."""
    if "://" not in str(location):
        return DirectoryStore(os.path.expanduser(location))
    scheme, bucket, folders = _parse_bucket_url(str(location))
    from dfah_storage.bucket import open_bucket  # Slow to import.

    return open_bucket(scheme, bucket, "/".join(folders))


def split_run(location: str | Path) -> tuple[Store, str]:
    """The store that holds a run, and the run's name in it."""
    if "://" not in str(location):
        parent, name = os.path.split(os.path.abspath(location))
        return open_store(parent), name
    scheme, bucket, folders = _parse_bucket_url(str(location))
    if not folders:
        raise ConfigurationError(f"{location} is a whole bucket; a run is a folder in one")
    return open_store("/".join([f"{scheme}://{bucket}", *folders[:-1]])), folders[-1]


def _parse_bucket_url(url: str) -> tuple[str, str, list[str]]:
    match = _BUCKET_URL.fullmatch(url.strip())
    folders = [name for name in (match[3] or "").split("/") if name] if match else []
    if match is None or {".", ".."} & set(folders):
        # A login or a query may hold a secret.
        shown = re.sub(r"(?<=://).*@|(?<=\?).*", "...", url)
        raise ConfigurationError(
            f"{shown} is not a store; give a directory, s3://BUCKET/FOLDER, gs://BUCKET/FOLDER or "
            "az://CONTAINER/FOLDER, with the endpoint and credentials in the environment"
        )
    return match[1].lower(), match[2], folders
