"""Makes obstore clients from environment variables."""

import atexit
import os
import re
import sys
import threading
import time
from datetime import timedelta
from pathlib import Path
from typing import TYPE_CHECKING, Any

from obstore.exceptions import BaseError, UnknownConfigurationKeyError
from obstore.store import AzureStore, GCSStore, S3Store

from dfah_protocol.errors import ConfigurationError
from dfah_protocol.log import log
from dfah_storage.bucket_errors import explain_settings
from dfah_storage.bucket_settings import OWN_PREFIX, SERVICES, Service, variable_for

if TYPE_CHECKING:
    from obstore.store import ClientConfig, RetryConfig

Client = S3Store | GCSStore | AzureStore
_CLIENTS: dict[str, Any] = {"s3": S3Store, "gs": GCSStore, "az": AzureStore}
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
    settings = {"client_options": _options(scheme), "retry_config": _RETRIES, **_overrides(scheme)}
    if scheme == "s3":
        # Not every S3 look-alike has the bulk call, and we delete one key at a time.
        settings["aws_disable_bulk_delete"] = True
    try:
        client: Client = _CLIENTS[scheme](bucket, **settings)
    except (BaseError, ValueError) as error:
        raise ConfigurationError(explain_settings(f"{scheme}://{bucket}", error)) from None
    return client


def _overrides(scheme: str) -> dict[str, Any]:
    """obstore reads the usual variables by itself. These arguments go before them."""
    service = SERVICES[scheme]
    # A secret that came from a file often ends in a newline, at which the client panics.
    usual = {
        name: text.strip()
        for name in (*service.usual_credentials, *service.secret_variables)
        if (text := os.environ.get(name, "")) != text.strip()
    }
    settings: dict[str, Any] = {name.lower(): text for name, text in usual.items()}
    for name, text in service.own_settings().items():
        if name in (*service.endpoint_variables, *service.secret_variables, "AWS_CA_BUNDLE"):
            continue
        if _is_a_setting(scheme, name):
            settings[name.lower()] = text
        else:
            log.warning("store_setting_ignored", variable=OWN_PREFIX + name, cause="unknown name")
    if variable := service.endpoint_variable():
        settings[service.endpoint_variables[0].lower()] = os.environ[variable]
    if credential := _own_credential(service):
        # Given whole, or obstore would complete it with parts of the agent's, such as its token.
        settings["credential_provider"] = lambda: credential
    return settings


def _is_a_setting(scheme: str, name: str) -> bool:
    try:
        _CLIENTS[scheme](config={name.lower(): ""})
    except (BaseError, ValueError) as error:  # With no bucket it fails in any case.
        return not isinstance(error, UnknownConfigurationKeyError)
    return True


def _own_credential(service: Service) -> dict[str, str | None] | None:
    own, parts = service.own_settings(), service.secret_variables
    if not own.keys() & parts.keys():
        return None
    if service is SERVICES["s3"] and not own.keys() >= set(service.usual_credentials):
        raise ConfigurationError(f"the store needs both {service.credentials}")
    given = {part: own[name] for name, part in parts.items() if name in own}
    return {"token": None, "expires_at": None, **given}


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
    variable = variable_for("AWS_CA_BUNDLE") if scheme == "s3" else None
    if variable and (path := os.environ[variable]):
        authorities = Path(path).read_bytes() if os.path.isfile(path) else b""
        if b"BEGIN CERTIFICATE" not in authorities:
            raise ConfigurationError(f"{variable} must be a PEM file; {path} is not")
        options["root_certificate"] = authorities
    return options


@atexit.register
def _let_native_threads_leave() -> None:
    """obstore's threads enter Python to deliver an answer. One caught there at exit aborts us."""
    for _ in range(200):
        time.sleep(0.01)
        if sys._current_frames().keys() <= {thread.ident for thread in threading.enumerate()}:
            return
