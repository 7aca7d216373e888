"""Passes the text in spans through the user's redaction hook, before anything is stored."""

import json
from collections.abc import Callable, Mapping
from typing import Any

from msgspec.structs import replace

from dfah_protocol.log import log
from dfah_protocol.redaction import redact
from dfah_tracing.otlp import unreadable_span
from dfah_tracing.replays import REPLAY_MARK
from dfah_tracing.spans import Event, Span

Hook = Callable[[str], str]
SERVICE = "service.name"
_LONGEST_SERVICE = 256
_TEXTS_REMEMBERED = 4096


class Scrubber:
    """Make one for each request or file: it remembers texts, since chat spans repeat them."""

    def __init__(self, hook: Hook | None) -> None:
        self._hook = hook
        self._known: dict[str, str] = {}
        self.failures = 0

    def span(self, span: Span) -> Span:
        if span.is_replay:
            return Span(trace_id=span.trace_id, span_id=span.span_id, attributes={REPLAY_MARK: ""})
        service = span.resource.get(SERVICE)
        try:
            return replace(
                span,
                name=self._text(span.name),
                attributes=self._attributes(span.attributes),
                events=tuple(
                    Event(self._text(e.name), self._attributes(e.attributes), e.dropped_attributes)
                    for e in span.events
                ),
                resource={SERVICE: service[:_LONGEST_SERVICE]} if isinstance(service, str) else {},
            )
        except Exception as error:
            self.failures += 1
            if self.failures == 1:
                # Only the class: the message may quote the text that was to be hidden.
                log.error("redaction_failed", error=type(error).__name__, action="trace dropped")
            return unreadable_span(span.trace_id, "redaction_failed")

    def _attributes(self, attributes: Mapping[str, Any]) -> dict[str, Any]:
        # A number that is a whole attribute is a count or a setting, not content.
        return {
            key: value if isinstance(value, (int, float)) else self._value(value)
            for key, value in attributes.items()
        }

    def _value(self, value: Any) -> Any:
        if isinstance(value, str):
            return self._text(value)
        if isinstance(value, list):
            return [self._value(item) for item in value]
        if isinstance(value, dict):
            return {self._text(key): self._value(member) for key, member in value.items()}
        if self._hook is None or value is None or isinstance(value, bool):
            return value
        if isinstance(value, bytes):
            return None
        written = repr(value)
        return value if (cleaned := self._text(written)) == written else cleaned

    def _text(self, text: str) -> str:
        if self._hook is None:
            return str(redact(text))
        if (cleaned := self._known.get(text)) is None:
            if len(self._known) >= _TEXTS_REMEMBERED:
                self._known.clear()
            cleaned = self._known[text] = self._clean(text, self._hook)
        return cleaned

    def _clean(self, text: str, hook: Hook) -> str:
        """JSON is opened, so that the hook sees no escapes and cannot break the structure."""
        if text.lstrip()[:1] in ("{", "[", '"'):
            try:
                parsed = json.loads(text)
            except ValueError:
                pass
            else:
                cleaned = self._value(parsed)
                return text if cleaned == parsed else json.dumps(cleaned)
        if not isinstance(result := hook(text), str):
            raise TypeError("a redaction hook returns text")
        return str(redact(result))
