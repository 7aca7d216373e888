"""Recognises errors that come from a provider, not from the agent's behaviour.

SDKs are told by the shape of their errors, so none is imported.
"""

import re
from collections.abc import Iterable, Iterator, Mapping
from itertools import chain
from typing import Any, NamedTuple

from dfah_protocol.errors import ProviderUnavailableError, ToolExecutionError
from dfah_protocol.formats.pack import PROVIDER_UNAVAILABLE, RATE_LIMITED
from dfah_worker.provider_errors.bodies import (
    MESSAGE_CHARACTERS,
    ErrorInAnswer,
    body_of,
    member_at,
    message_of,
)
from dfah_worker.provider_errors.pauses import retry_after_s

_MOST_CAUSES = 32
_STATUS_PATHS = (
    ("status_code",),  # openai, anthropic, litellm, pydantic-ai
    ("response", "status_code"),  # httpx, requests
    ("response", "ResponseMetadata", "HTTPStatusCode"),  # botocore
    ("status",),  # aiohttp, urllib
    ("code",),  # google-genai, google-api-core
    ("resp", "status"),  # google-api-python-client
)
# The provider's own name for an error goes before the status, which is 400 for many of these.
# Names are in lower case, since Bedrock spells them differently inside a stream.
_STATUS_OF_OVERRIDING_NAME = {
    **dict.fromkeys(("throttling", "throttlingexception", "toomanyrequestsexception"), 429),
    **dict.fromkeys(("provisionedthroughputexceededexception", "requestlimitexceeded"), 429),
    "slowdown": 429,
    "capacity_exceeded": 503,  # Groq sends it with the status 498.
    **dict.fromkeys(("internalserverexception", "serviceunavailableexception"), 503),
    **dict.fromkeys(("modelstreamerrorexception", "modeltimeoutexception"), 503),
    # OpenAI says 429, but only money helps.
    **dict.fromkeys(("insufficient_quota", "billing_error", "billing_hard_limit_reached"), 402),
    **dict.fromkeys(("invalid_api_key", "authentication_error"), 401),
}
# For an error inside an answer, which comes after the status 200.
_STATUS_OF_NAME = {
    **dict.fromkeys(("rate_limit_error", "rate_limit_exceeded", "too_many_requests"), 429),
    "resource_exhausted": 429,
    **dict.fromkeys(("overloaded_error", "api_error", "timeout_error", "server_error"), 503),
    "permission_error": 403,
}
_BLAMES_THE_REQUEST = re.compile(
    r"invalid|validation|bad_?request|not_?found|context_|too_(?:large|long)|tool_use_failed"
    r"|content_(?:filter|policy)|moderation|max_tokens"
)
# Errors with no status, by the name of their class or of one of its bases. A name that other
# libraries use too has its package. A timeout counts only if the request was never sent: a slow
# answer may be the agent's doing.
_NO_CONNECTION = (
    *("APIConnectionError", "ConnectError", "ConnectTimeout", "ConnectTimeoutError"),
    *("httpx.ReadError", "httpx.WriteError", "httpx.RemoteProtocolError"),
    *("NewConnectionError", "urllib.ProtocolError", "ChunkedEncodingError"),
    *("ClientConnectorError", "ServerDisconnectedError", "ClientOSError", "ClientPayloadError"),
    "aiohttp.ConnectionTimeoutError",
    *("EndpointConnectionError", "botocore.ConnectionClosedError", "ResponseStreamingError"),
    *("botocore.IncompleteReadError", "http.IncompleteRead"),
    *("ConnectionResetError", "ConnectionRefusedError"),
)
_STATUS_OF_CLASS = {
    "RateLimitError": 429,
    **dict.fromkeys(("AuthenticationError", "AuthError"), 401),
    **dict.fromkeys(("NoCredentialsError", "DefaultCredentialsError"), 401),
    **dict.fromkeys(_NO_CONNECTION, 503),
}
_UNAVAILABLE = (408, *range(500, 600))
_REFUSALS = (401, 402, 403)
# A hand-written client raises a plain exception. Only wording that cannot mean much else counts.
_WRONG_KEY = re.compile(
    r"(?:invalid|incorrect|wrong|bad|missing|expired|revoked)[ _-]?(?:x-)?api[ _-]?key"
    r"|api[ _-]?key (?:is |was |has )?(?:invalid|not valid|not set|missing|expired|revoked)"
    r"|\b401\b\W{1,3}(?:client error: )?unauthori[sz]ed"
    r"|^(?-i:[A-Z0-9_]*API_KEY)$",  # The KeyError of a variable that is not set.
    re.IGNORECASE,
)
_NO_CREDIT = re.compile(
    r"credit balance is too low|reached your specified (?:workspace )?api usage limits"
    r"|^insufficient (?:credits|balance)|used all available credits",
    re.IGNORECASE,
)
_MODERATED = re.compile(r"moderation|flagged|guardrail|content[ _](?:policy|filter)", re.IGNORECASE)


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
        if status != 429 and status not in _UNAVAILABLE:
            return None
        waits = (wait for each in causes[position:] if (wait := retry_after_s(each)) is not None)
        return ProviderFailure(
            RATE_LIMITED if status == 429 else PROVIDER_UNAVAILABLE, next(waits, None)
        )
    return ProviderFailure(None, refused_status=0) if any(map(_blames_the_key, causes)) else None


def _blames_the_key(error: BaseException) -> bool:
    messages = (each[:MESSAGE_CHARACTERS] for each in error.args if isinstance(each, str))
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


def _class_names(error: BaseException) -> list[str]:
    """Each also with its package, less any version number, as in httpx2 and urllib3."""
    return [
        name
        for kind in type(error).__mro__
        for package in [kind.__module__.partition(".")[0].rstrip("0123456789")]
        for name in (kind.__name__, f"{package}.{kind.__name__}")
    ]


def _error_status(values: Iterable[Any]) -> int | None:
    numbers = (int(v) if isinstance(v, str) and re.fullmatch(r"\d{3}", v) else v for v in values)
    return next((int(n) for n in numbers if isinstance(n, int) and 400 <= n < 600), None)


def _status_of(error: BaseException) -> int | None:
    """The HTTP status that says what happened, which is not always the one that was sent."""
    classes = _class_names(error)
    if isinstance(error, SystemExit) or "APITimeoutError" in classes:
        return None
    said = body_of(error)
    codes = [said[key] for key in ("code", "Code", "type", "status", "status_code") if key in said]
    names = [code.lower() for code in codes if isinstance(code, str)]
    if status := _looked_up(_STATUS_OF_OVERRIDING_NAME, names):
        return status
    status = _error_status(chain((member_at(error, *path) for path in _STATUS_PATHS), codes))
    status = status or _looked_up(_STATUS_OF_NAME, names) or _looked_up(_STATUS_OF_CLASS, classes)
    message = message_of(error, said)
    if status is None and said and _came_in_an_answer(error, classes):
        # The provider took the request and then failed, unless it blames the request.
        if any(map(_BLAMES_THE_REQUEST.search, names)):
            status = 400
        else:
            status = 429 if "rate limit" in message.lower() else 503
    if status in (400, 403) and _NO_CREDIT.search(message):
        return 402
    if status == 400 and _WRONG_KEY.search(message):
        return 401
    if status == 403 and (member_at(said, "metadata", "reasons") or _MODERATED.search(message)):
        return 400  # It is this input that was refused, and not the account.
    return status


def _came_in_an_answer(error: BaseException, classes: list[str]) -> bool:
    if "APIStatusError" in classes:
        return bool(member_at(error, "status_code") == 200)
    return classes[0] == "APIError" or isinstance(error, ErrorInAnswer)


def _looked_up(statuses: Mapping[str, int], names: list[str]) -> int | None:
    return next((statuses[name] for name in names if name in statuses), None)
