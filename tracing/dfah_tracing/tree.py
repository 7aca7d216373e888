"""What each span of a trace is, and whose it is: the run's own, or a sub-agent's."""

from collections.abc import Iterable, Iterator

from dfah_tracing.dialects import DIALECTS, KEYS
from dfah_tracing.spans import Span, SpanKind
from dfah_tracing.values import first_text

_KINDS = [(dialect, key, kinds) for dialect in DIALECTS for key, kinds in dialect.kinds.items()]
# Deeper than any real trace. It also ends a walk round parents that form a circle.
_DEEPEST = 500


def kind_of(span: Span) -> SpanKind:
    attributes = span.attributes
    declared = [each for each in _KINDS if each[1] in attributes]
    for dialect, key, kinds in declared:
        if kind := kinds.get((first_text(attributes, key) or "").lower()):
            return dialect.corrected_kind(span, kind)
    if declared:
        return SpanKind.OTHER
    # Older instrumentations name no kind, and the attribute limit can drop it.
    for dialect in DIALECTS:
        if kind := dialect.implied_kind(span):
            return kind
    is_model_call = any(key.startswith(KEYS.model_call_prefixes) for key in attributes)
    return SpanKind.MODEL if is_model_call else SpanKind.OTHER


class Tree:
    """Spans in the order they started. One that was delivered twice counts once."""

    def __init__(self, spans: Iterable[Span]) -> None:
        self._by_id = {(span.trace_id, span.span_id): span for span in spans}
        self._kinds = {key: kind_of(span) for key, span in self._by_id.items()}
        self.spans = sorted(
            self._by_id.values(), key=lambda span: (span.start_ns, -span.end_ns, span.span_id)
        )

    def kind(self, span: Span) -> SpanKind:
        return self._kinds[span.trace_id, span.span_id]

    def of_kind(self, kind: SpanKind) -> list[Span]:
        return [span for span in self.spans if self.kind(span) is kind]

    def ancestors(self, span: Span) -> Iterator[Span]:
        """Nearest first."""
        for _ in range(min(_DEEPEST, len(self.spans))):
            parent = self._by_id.get((span.trace_id, span.parent_id or ""))
            if parent is None:
                return
            yield parent
            span = parent

    def is_nested(self, span: Span) -> bool:
        """Whether it happened inside a tool call, as a sub-agent's work does."""
        return any(self.kind(each) is SpanKind.TOOL for each in self.ancestors(span))

    def agents_over(self, span: Span) -> list[Span]:
        """Nearest first."""
        return [each for each in self.ancestors(span) if self.kind(each) is SpanKind.AGENT]


def encloses(outer: Span, inner: Span) -> bool:
    return outer.start_ns <= inner.start_ns and inner.end_ns <= outer.end_ns
