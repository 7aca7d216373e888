"""What each span of a trace is, and whose it is: the run's own, or a sub-agent's."""

from bisect import bisect_right
from collections.abc import Iterable, Iterator
from itertools import accumulate

from dfah_tracing.dialect import Dialect
from dfah_tracing.dialects import DIALECTS, KEYS, overrides
from dfah_tracing.spans import Span, SpanKind
from dfah_tracing.values import first_text

_KINDS = [each for dialect in DIALECTS for each in dialect.kinds.items()]
# Deeper than any real trace. It also ends a walk round parents that form a circle.
_DEEPEST = 500


def kind_of(span: Span) -> SpanKind:
    kind = _stated_kind(span)
    if kind is not SpanKind.OTHER:
        for corrected in overrides(Dialect.corrected_kind):
            kind = corrected(span, kind)
    return kind


def _stated_kind(span: Span) -> SpanKind:
    attributes = span.attributes
    declared = [(key, kinds) for key, kinds in _KINDS if key in attributes]
    for key, kinds in declared:
        if kind := kinds.get((first_text(attributes, key) or "").lower()):
            return kind
    # Older instrumentations name no kind, and the attribute limit can drop it.
    for implied in () if declared else overrides(Dialect.implied_kind):
        if kind := implied(span):
            return kind
    # A kind that is not known is a model call only if it also counts tokens.
    if declared and attributes.keys().isdisjoint(KEYS.input_tokens):
        return SpanKind.OTHER
    is_model_call = any(key.startswith(KEYS.model_call_prefixes) for key in attributes)
    return SpanKind.MODEL if is_model_call else SpanKind.OTHER


def agent_name(span: Span) -> str | None:
    return first_text(span.attributes, *KEYS.agent_name)


def is_agent_run(span: Span) -> bool:
    return span.attributes.get("gen_ai.operation.name") == "invoke_agent"


class Tree:
    """Spans in the order they started. One that was delivered twice counts once."""

    def __init__(self, spans: Iterable[Span]) -> None:
        self._by_id = {(span.trace_id, span.span_id): span for span in spans}
        self._kinds = {key: kind_of(span) for key, span in self._by_id.items()}
        self.spans = sorted(
            self._by_id.values(), key=lambda span: (span.start_ns, -span.end_ns, span.span_id)
        )
        tools = self.of_kind(SpanKind.TOOL)
        self._nesting = {*map(id, tools), *self._agents_called_by(tools)}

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

    def absent_parent(self, span: Span) -> str | None:
        """The id at which its ancestors break off. None if they reach a root."""
        return [span, *self.ancestors(span)][-1].parent_id

    def is_nested(self, span: Span) -> bool:
        """Whether it happened inside a tool call, as a sub-agent's work does."""
        return not self._nesting.isdisjoint(map(id, self.ancestors(span)))

    def _agents_called_by(self, tools: list[Span]) -> set[int]:
        """Some instrumentations hang a sub-agent beside the tool that called it, not under it.

        It then shows only by running within that call's time.
        """
        agents = [
            span
            for span in self.spans
            if self.kind(span) not in (SpanKind.MODEL, SpanKind.TOOL)
            and (is_agent_run(span) or agent_name(span))
        ]
        starts = [tool.start_ns for tool in tools]
        last_to_end = list(accumulate(tools, _later_to_end))
        called = set()
        for agent in agents:
            if started := bisect_right(starts, agent.start_ns):
                tool = last_to_end[started - 1]
                if encloses(tool, agent) and all(a is not agent for a in self.ancestors(tool)):
                    called.add(id(agent))
        return called

    def agents_over(self, span: Span) -> list[Span]:
        """Nearest first."""
        return [each for each in self.ancestors(span) if self.kind(each) is SpanKind.AGENT]


def _later_to_end(one: Span, other: Span) -> Span:
    return other if other.end_ns > one.end_ns else one


def encloses(outer: Span, inner: Span) -> bool:
    return outer.start_ns <= inner.start_ns and inner.end_ns <= outer.end_ns
