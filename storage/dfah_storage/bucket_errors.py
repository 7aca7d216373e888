"""Turns obstore's pages of diagnostics into one line with a remedy.

Its text is never passed on whole: a server's answer may quote keys and signatures.
"""

import os
import re

from dfah_protocol.redaction import mask
from dfah_storage.bucket_settings import OWN_PREFIX, SERVICES, Service, variable_for

_CODE = re.compile(r"<Code>(\w+)</Code>")
_STATUS = re.compile(r"status code: (\d{3})")
_REQUEST = re.compile(r"Error performing [A-Z]+ (https?://[^/\s]+)([^\s?]*)")
_TOKEN_PATHS = ("/latest/api/token", "/computeMetadata/", "/metadata/identity/", "/latest/meta-")
_MISSING_BUCKET = ("NoSuchBucket", "ContainerNotFound")
_NETWORK_CAUSES = {
    "ConnectionRefused": "connection refused",
    "ConnectionReset": "connection reset",
    "dns error": "unknown host",
    "InvalidCertificate": "its certificate is not trusted",
    "InvalidContentType": "it does not speak TLS",
    "TimedOut": "timed out",
}


def _found(pattern: re.Pattern[str], text: str) -> str:
    return match[1] if (match := pattern.search(text)) else ""


def _first_line(error: Exception) -> str:
    return mask(str(error).partition("\n")[0].partition("<")[0][:200].rstrip(" :"))


def is_missing_key(error: Exception) -> bool:
    """A missing bucket is a 404 too, and must never read as an empty one."""
    return isinstance(error, FileNotFoundError) and _found(_CODE, str(error)) not in _MISSING_BUCKET


def is_hang_up(error: Exception) -> bool:
    return any(
        sign in str(error) for sign in ("ConnectionReset", "BrokenPipe", "IncompleteMessage")
    )


def is_throttled(error: Exception) -> bool:
    return _found(_STATUS, str(error)) == "429"


def explain_settings(url: str, error: Exception) -> str:
    service = SERVICES[url.partition(":")[0]]
    if "external_account" in str(error):
        return (
            f"cannot open {url}: `external_account` credentials (workload identity federation) are "
            f"not supported; put a service account's key file in {OWN_PREFIX}"
            "GOOGLE_APPLICATION_CREDENTIALS, or use instance identity"
        )
    return f"cannot open {url} ({_first_line(error)}); check {service.credentials}"


def explain(url: str, error: Exception) -> str:
    return mask(f"cannot use the store {url}: {_cause(SERVICES[url.partition(':')[0]], error)}")


def _cause(service: Service, error: Exception) -> str:
    text = str(error)
    code, status, request = _found(_CODE, text), _found(_STATUS, text), _REQUEST.search(text)
    variable = service.endpoint_variable()
    host = request[1] if request else os.environ.get(variable or "", "the service")
    route = variable or "the network"
    if request and request[2].startswith(_TOKEN_PATHS):
        return f"no credentials were found; set {service.credentials}"
    if code in _MISSING_BUCKET:
        return f"{host} has no such bucket; create it, or correct the URL"
    if code == "RequestTimeTooSkewed":
        return f"{host} finds this machine's clock wrong; set the clock"
    if code == "AuthorizationHeaderMalformed" or "configured region" in text:
        region = variable_for("AWS_REGION") or "AWS_REGION"
        return f"the bucket is in another region; set {region}"
    if status in ("401", "403") or code in ("ExpiredToken", "InvalidToken"):
        return f"{host} refused access ({code or status}); check {service.credentials}"
    if status:
        remedy = "try again later" if status >= "500" or status == "429" else "check the URL"
        return f"{host} answered {status} {code}".rstrip() + f"; {remedy}"
    if isinstance(error, TimeoutError):
        # With no credentials the client waits for the cloud's metadata address instead.
        return f"no answer from {host} (timed out); check {route}, and {service.credentials}"
    if request:
        why = next((say for sign, say in _NETWORK_CAUSES.items() if sign in text), "it hung up")
        return f"no answer from {host} ({why}); check {route}"
    return f"{_first_line(error)}; check the URL, and {service.credentials}"
