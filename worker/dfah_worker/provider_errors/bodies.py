"""Finds what a provider said in an error, wherever its SDK put it."""

import json
from collections.abc import Mapping
from itertools import chain
from typing import Any

_BODY_PATHS = (
    ("body",),  # openai, anthropic, pydantic-ai
    ("details",),  # google-genai
    ("response", "Error"),  # botocore
    # Its bytes are there once httpx or requests has read them. Asking for more could block.
    ("response", "_content"),
)
MESSAGE_CHARACTERS = 1000
_LONGEST_BODY = 100_000


class EndpointError(Exception):
    """The endpoint answered with an error status. It has the shape of an SDK's error."""

    def __init__(self, status_code: int, headers: dict[str, str], body: bytes) -> None:
        super().__init__(
            f"the endpoint answered {status_code}: {body[:500].decode(errors='replace')}"
        )
        self.status_code = status_code
        self.headers = headers
        self.body = body


class ErrorInAnswer(Exception):
    """The provider sent an error in place of an answer, after the status 200."""

    def __init__(self, body: object) -> None:
        self.body = body
        said = body_of(self)
        super().__init__(
            f"{said.get('code') or said.get('type') or 'error'}: {message_of(self, said)}"
        )


def member_at(value: Any, *path: str) -> Any:
    try:
        for name in path:
            value = value.get(name) if isinstance(value, Mapping) else getattr(value, name, None)
    except Exception:  # A property of somebody else's error may raise.
        return None
    return value


def body_of(error: BaseException) -> Mapping[str, Any]:
    """The provider's own account of the error, without its wrappings."""
    found = (member_at(error, *path) for path in _BODY_PATHS)
    # LangChain raises a ValueError of the error that it finds in an answer.
    passed_on = (each for each in error.args[:1] if isinstance(each, dict) and "message" in each)
    for said in chain(found, passed_on):
        if isinstance(said, bytes) and len(said) <= _LONGEST_BODY:
            try:
                said = json.loads(said)
            except (ValueError, RecursionError):
                continue
        said = said[0] if isinstance(said, list) and said else said
        if isinstance(said, Mapping):
            inner = said.get("error")
            if isinstance(inner, Mapping):
                return inner
            return {"message": inner, **said} if isinstance(inner, str) else said
        if isinstance(said, str) and said:
            return {"message": said}
    return {}


def message_of(error: BaseException, said: Mapping[str, Any]) -> str:
    return str(said.get("message") or member_at(error, "message") or "")[:MESSAGE_CHARACTERS]
