"""Recognises errors that come from a provider's load, not from the agent's behaviour."""

from typing import NamedTuple

from dfah_protocol.errors import ProviderUnavailableError
from dfah_protocol.outcome import PROVIDER_UNAVAILABLE, RATE_LIMITED


class Trouble(NamedTuple):
    kind: str
    retry_after_s: float | None


def provider_trouble(error: BaseException) -> Trouble | None:
    if isinstance(error, ProviderUnavailableError):
        kind = RATE_LIMITED if error.rate_limited else PROVIDER_UNAVAILABLE
        return Trouble(kind, error.retry_after_s)
    return None
