"""Finds how long a provider asked its client to wait."""

import math
import re
import time
from datetime import UTC
from typing import Any

from dfah_protocol.errors import ProviderUnavailableError
from dfah_worker.provider_errors.bodies import body_of, member_at

_HEADER_PATHS = (
    ("response", "headers"),
    ("headers",),
    ("litellm_response_headers",),
    ("response", "ResponseMetadata", "HTTPHeaders"),
    ("resp",),
)
# Google puts the pause in the error's details, and sends no header.
_RETRY_DELAY = re.compile(r"""retryDelay\\?["']: ?\\?["'](\d+(?:\.\d+)?)s""")


def retry_after_s(error: BaseException) -> float | None:
    if isinstance(error, ProviderUnavailableError):
        return _seconds(error.retry_after_s)
    for path in _HEADER_PATHS:
        if not callable(items := getattr(member_at(error, *path), "items", None)):
            continue
        headers = {str(name).lower(): value for name, value in items()}
        if (milliseconds := _seconds(headers.get("retry-after-ms"))) is not None:
            return milliseconds / 1000
        if (value := headers.get("retry-after")) is not None:
            seconds = _seconds(value)
            return _until(str(value), headers.get("date")) if seconds is None else seconds
    delay = _RETRY_DELAY.search(f"{body_of(error)} {member_at(error, 'message')}")
    return _seconds(delay[1]) if delay else None


def _seconds(value: Any) -> float | None:
    try:
        seconds = float(value)
    except (TypeError, ValueError):
        return None
    return max(0.0, seconds) if math.isfinite(seconds) else None


def _until(http_date: str, sent: Any) -> float | None:
    """Counted from the response's own date where it has one, so that clocks need not agree."""
    if (then := _timestamp(http_date)) is None:
        return None
    return max(0.0, then - (_timestamp(str(sent)) or time.time()))


def _timestamp(http_date: str) -> float | None:
    from email.utils import parsedate_to_datetime  # Slow to import, and rarely needed.

    try:
        moment = parsedate_to_datetime(http_date)
        return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()
    except (ValueError, OverflowError):
        return None
