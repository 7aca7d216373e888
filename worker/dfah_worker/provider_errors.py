"""Recognises errors that come from a provider, not from the agent's behaviour.

SDKs are told by the shape of their errors, so none is imported.
"""

import math
import re
import time
from collections.abc import Iterator, Mapping
from datetime import UTC
from typing import Any, NamedTuple

from dfah_protocol.errors import ProviderUnavailableError, ToolExecutionError
from dfah_protocol.formats.pack import PROVIDER_UNAVAILABLE, RATE_LIMITED

_MOST_CAUSES = 32
_STATUS_PATHS = (
    ("status_code",),  # openai, anthropic, litellm, pydantic-ai
    ("response", "status_code"),  # httpx, requests
    ("response", "ResponseMetadata", "HTTPStatusCode"),  # botocore
    ("status",),  # aiohttp, urllib
    ("code",),  # google-genai, google-api-core
    ("resp", "status"),  # google-api-python-client
)
_HEADER_PATHS = (
    ("response", "headers"),
    ("headers",),
    ("litellm_response_headers",),
    ("response", "ResponseMetadata", "HTTPHeaders"),
    ("resp",),
)
# AWS gives some of these the status 400.
_THROTTLING_CODES = (
    "Throttling",
    "ThrottlingException",
    "throttlingException",
    "TooManyRequestsException",
    "ProvisionedThroughputExceededException",
    "RequestLimitExceeded",
    "SlowDown",
)
# An error inside a stream comes after the status 200.
_STATUS_OF_STREAMED_ERROR = {"rate_limit_error": 429, "overloaded_error": 529}
# Errors with no status, by the name of their class or of one of its bases.
_STATUS_OF_CLASS = {
    "RateLimitError": 429,
    "AuthenticationError": 401,
    "AuthError": 401,
    "NoCredentialsError": 401,
    "DefaultCredentialsError": 401,
    "APIConnectionError": 503,
    "ConnectError": 503,
    "ClientConnectorError": 503,
    "EndpointConnectionError": 503,
    "NewConnectionError": 503,
}
_REFUSALS = (401, 402, 403)
# A hand-written client raises a plain exception. Only wording that cannot mean much else counts.
_WRONG_KEY = re.compile(
    r"(?:invalid|incorrect|wrong|bad|missing|expired|revoked)[ _-]?(?:x-)?api[ _-]?key"
    r"|api[ _-]?key (?:is |was |has )?(?:invalid|not valid|not set|missing|expired|revoked)"
    r"|\b401\b\W{1,3}(?:client error: )?unauthori[sz]ed"
    r"|^(?-i:[A-Z0-9_]*API_KEY)$",  # The KeyError of a variable that is not set.
    re.IGNORECASE,
)
_MESSAGE_CHARACTERS = 1000


class ProviderFailure(NamedTuple):
    """`kind` is None when the provider refused the account, which no waiting will mend."""

    kind: str | None
    retry_after_s: float | None = None
    # 0 when only the error's words say so.
    refused_status: int | None = None


def provider_failure(error: BaseException) -> ProviderFailure | None:
    """What the error, or one that led to it, says about the provider."""
    causes = list(_causes(error))
    for position, cause in enumerate(causes):
        if isinstance(cause, ProviderUnavailableError):
            status: int | None = 429 if cause.rate_limited else 503
        elif (status := _status_of(cause)) is None:
            continue
        if status in _REFUSALS:
            return ProviderFailure(None, refused_status=status)
        if status != 429 and status not in range(500, 600):
            return None
        waits = (wait for each in causes[position:] if (wait := _retry_after_s(each)) is not None)
        return ProviderFailure(
            RATE_LIMITED if status == 429 else PROVIDER_UNAVAILABLE, next(waits, None)
        )
    return ProviderFailure(None, refused_status=0) if any(map(_blames_the_key, causes)) else None


def _blames_the_key(error: BaseException) -> bool:
    messages = (each[:_MESSAGE_CHARACTERS] for each in error.args if isinstance(each, str))
    return any(map(_WRONG_KEY.search, (type(error).__name__, *messages)))


def _causes(error: BaseException) -> Iterator[BaseException]:
    waiting, seen = [error], set[int]()
    while waiting and len(seen) < _MOST_CAUSES:
        current = waiting.pop(0)
        # What a tool's own server answered is part of the agent's behaviour.
        if id(current) in seen or isinstance(current, ToolExecutionError):
            continue
        seen.add(id(current))
        yield current
        if isinstance(current, BaseExceptionGroup):
            waiting += current.exceptions
        earlier = current.__cause__ if current.__suppress_context__ else current.__context__
        if earlier is not None:
            waiting.append(earlier)


def _at(value: Any, *path: str) -> Any:
    try:
        for name in path:
            value = value.get(name) if isinstance(value, Mapping) else getattr(value, name, None)
    except Exception:  # A property of somebody else's error may raise.
        return None
    return value


def _status_of(error: BaseException) -> int | None:
    if _at(error, "response", "Error", "Code") in _THROTTLING_CODES:
        return 429
    if (streamed := str(_at(error, "body", "error", "type"))) in _STATUS_OF_STREAMED_ERROR:
        return _STATUS_OF_STREAMED_ERROR[streamed]
    if _at(error, "body", "code") == "insufficient_quota":
        return 402  # OpenAI says 429, but only money helps.
    names = [kind.__name__ for kind in type(error).__mro__]
    if isinstance(error, SystemExit) or "APITimeoutError" in names:
        return None
    for path in _STATUS_PATHS:
        if isinstance(status := _at(error, *path), int) and 400 <= status < 600:
            return int(status)
    return next((_STATUS_OF_CLASS[name] for name in names if name in _STATUS_OF_CLASS), None)


def _retry_after_s(error: BaseException) -> float | None:
    if isinstance(error, ProviderUnavailableError):
        return _seconds(error.retry_after_s)
    for path in _HEADER_PATHS:
        if not callable(items := getattr(_at(error, *path), "items", None)):
            continue
        headers = {str(name).lower(): value for name, value in items()}
        if (milliseconds := _seconds(headers.get("retry-after-ms"))) is not None:
            return milliseconds / 1000
        if (value := headers.get("retry-after")) is not None:
            seconds = _seconds(value)
            return _until(str(value), headers.get("date")) if seconds is None else seconds
    return None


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
