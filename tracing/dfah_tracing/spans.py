"""A finished span, whether it came over OTLP or from the SDK in this process."""

from collections.abc import Mapping
from enum import Enum, auto
from typing import Any

from msgspec import Struct

from dfah_tracing.replays import REPLAY_MARK, REPLAY_PREFIX


class Event(Struct, frozen=True):
    name: str
    attributes: Mapping[str, Any] = {}
    dropped_attributes: int = 0


class Span(Struct, frozen=True, kw_only=True):
    """Ids are lower-case hex. Attribute values are scalars, bytes, lists and dicts."""

    trace_id: str
    span_id: str
    parent_id: str | None = None
    name: str = ""
    start_ns: int = 0
    end_ns: int = 0
    # Status code 2. Success is 0 or 1, depending on the instrumentation.
    failed: bool = False
    attributes: Mapping[str, Any] = {}
    events: tuple[Event, ...] = ()
    dropped_attributes: int = 0
    dropped_events: int = 0
    resource: Mapping[str, Any] = {}
    # The name of the instrumentation that emitted it.
    scope: str = ""

    @property
    def is_replay(self) -> bool:
        is_marked = REPLAY_MARK in self.attributes or REPLAY_MARK in self.resource
        return is_marked or self.trace_id.startswith(REPLAY_PREFIX)


class SpanKind(Enum):
    AGENT = auto()
    MODEL = auto()
    TOOL = auto()
    OTHER = auto()


def raised(span: Span, name: str) -> bool:
    """Whether the span ended with an exception of this class."""
    if not span.events and "error.type" not in span.attributes:
        return False
    kinds = [span.attributes.get("error.type")]
    kinds += (event.attributes.get("exception.type") for event in span.events)
    return any(isinstance(kind, str) and kind.rpartition(".")[2] == name for kind in kinds)
