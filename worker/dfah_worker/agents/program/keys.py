"""Trades the key of an episode for the real one, and keeps the real one from the program."""

import secrets
from collections.abc import Iterable
from hmac import compare_digest
from urllib.parse import quote

from dfah_protocol.redaction import REDACTED
from dfah_worker.agents.program.environment import holds_key

# It has the shape of a credential, so logs and transcripts mask it.
_PREFIX = "sk-dfah-"
_KEY_HEADERS = frozenset({"authorization", "x-api-key", "x-goog-api-key", "api-key"})
Headers = list[tuple[str, str]]


class EpisodeKey:
    def __init__(self, real: str | None) -> None:
        self._real = real
        self.text = _PREFIX + secrets.token_hex(16)

    def traded(self, headers: Iterable[tuple[str, str]], query: str) -> tuple[Headers, str] | None:
        """The headers and the query to send on. None if they do not show this episode's key."""
        sent: Headers = []
        fields, shown = [], []
        for name, value in headers:
            if name.lower() not in _KEY_HEADERS:
                sent.append((name, value))
                continue
            shown.append(key := value.rpartition(" ")[2])
            if traded := self._traded(key):
                sent.append((name, value.removesuffix(key) + traded))
        for field in query.split("&") if query else ():
            if not field.startswith("key="):
                fields.append(field)
                continue
            shown.append(key := field.removeprefix("key="))
            if traded := self._traded(key):
                fields.append(f"key={quote(traded, safe='%')}")
        # With no real key there is nothing to guard, and programs often make one up.
        is_open = self._real is None and not any(key.startswith(_PREFIX) for key in shown)
        return (sent, "&".join(fields)) if is_open or any(map(self._is_own, shown)) else None

    def _is_own(self, key: str) -> bool:
        return key.isascii() and compare_digest(key, self.text)

    def _traded(self, key: str) -> str | None:
        if self._is_own(key):
            return self._real
        return key if self._real is None else None

    def hidden(self, text: str) -> str:
        """Servers repeat a key that they refuse."""
        return text.replace(self._real or "", REDACTED) if holds_key(text, self._real) else text
