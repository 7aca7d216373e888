"""Makes obstore clients from the services' usual environment variables."""

import atexit
import os
import re
import sys
import threading
import time
from datetime import timedelta
from pathlib import Path
from typing import TYPE_CHECKING, Any

from obstore.exceptions import BaseError
from obstore.store import AzureStore, GCSStore, S3Store

from dfah_protocol.errors import ConfigurationError
from dfah_storage.bucket_errors import SERVICES, explain_settings

if TYPE_CHECKING:
    from obstore.store import ClientConfig, RetryConfig

Client = S3Store | GCSStore | AzureStore
_ENDPOINT = re.compile(r"https?://([\w.-]+|\[[0-9a-fA-F:]+\])(:\d{1,5})?(/[\w./~%-]*)?", re.ASCII)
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


def make_client(scheme: str, bucket: str) -> Client:
    settings = {"client_options": _options(scheme), "retry_config": _RETRIES, **_trimmed(scheme)}
    try:
        if scheme == "gs":
            return GCSStore(bucket, **settings)
        if scheme == "az":
            return AzureStore(bucket, **settings)
        # Not every S3 look-alike has the bulk call, and we delete one key at a time.
        return S3Store(bucket, disable_bulk_delete=True, **settings)
    except (BaseError, ValueError) as error:
        raise ConfigurationError(explain_settings(f"{scheme}://{bucket}", error)) from None


def _trimmed(scheme: str) -> dict[str, Any]:
    """A secret that came from a file often ends in a newline, at which the client panics."""
    given = {name: os.environ.get(name, "") for name in SERVICES[scheme].secret_variables}
    return {name.lower(): text.strip() for name, text in given.items() if text != text.strip()}


def _options(scheme: str) -> "ClientConfig":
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
    if scheme == "s3" and (path := os.environ.get("AWS_CA_BUNDLE")):
        authorities = Path(path).read_bytes() if os.path.isfile(path) else b""
        if b"BEGIN CERTIFICATE" not in authorities:
            raise ConfigurationError(f"AWS_CA_BUNDLE must be a PEM file; {path} is not")
        options["root_certificate"] = authorities
    return options


@atexit.register
def _let_native_threads_leave() -> None:
    """obstore's threads enter Python to deliver an answer. One caught there at exit aborts us."""
    for _ in range(200):
        time.sleep(0.01)
        if sys._current_frames().keys() <= {thread.ident for thread in threading.enumerate()}:
            return
