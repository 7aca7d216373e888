"""Keeps credentials out of evidence and logs."""

import os
import re
from collections.abc import Mapping
from typing import Any

REDACTED = "[REDACTED_SECRET]"

_CREDENTIAL = re.compile(
    r"(?<![A-Za-z0-9])(?:sk-(?:(?:ant|proj)-[A-Za-z0-9_-]{8,}|[A-Za-z0-9_-]{16,})"
    r"|AKIA[0-9A-Z]{16,}|AIza[0-9A-Za-z_-]{20,}|xox[baprs]-[0-9A-Za-z-]{10,})"
)
_LABELLED = re.compile(
    r"(?i)(\bbearer\s+|(?:api[_-]?key|secret|token|password)[\"']?\s*[=:]\s*[\"']?)[^\s\"',;&)]{6,}"
)
_URL_LOGIN = re.compile(r"(?<=://)[^/\s]+(?=@)")
_SECRET_VARIABLE = re.compile(r"(?i)(KEY|SECRET|TOKEN|PASSWORD|PASSWD|CREDENTIALS?)(_ID)?$")
_SHORTEST_SECRET = 6
_known_secrets: set[str] = set()


def has_secret(text: str) -> bool:
    # The substring tests make clean text about forty times cheaper than the pattern alone.
    suspect = "sk-" in text or "AKIA" in text or "AIza" in text or "xox" in text
    return suspect and _CREDENTIAL.search(text) is not None


def is_secret_name(variable: str) -> bool:
    return _SECRET_VARIABLE.search(variable) is not None


def redact(value: Any) -> Any:
    """Copy a JSON value with credential-shaped text replaced."""
    if isinstance(value, str):
        return _CREDENTIAL.sub(REDACTED, value) if has_secret(value) else value
    if isinstance(value, Mapping):
        return {redact(key): redact(member) for key, member in value.items()}
    if isinstance(value, (list, tuple)):
        return [redact(item) for item in value]
    return value


def remember_secret(secret: str) -> None:
    """Have `mask` hide this exact text from now on."""
    if len(secret) >= _SHORTEST_SECRET:
        _known_secrets.add(secret)


def mask(text: str) -> str:
    """Hide credentials in text for an operator: by shape, by label, and by known value."""
    from_environment = {
        value
        for name, value in os.environ.items()
        if len(value) >= _SHORTEST_SECRET and is_secret_name(name)
    }
    for secret in sorted(_known_secrets | from_environment, key=len, reverse=True):
        text = text.replace(secret, REDACTED)
    text = _URL_LOGIN.sub(REDACTED, _CREDENTIAL.sub(REDACTED, text))
    return _LABELLED.sub(rf"\g<1>{REDACTED}", text)
