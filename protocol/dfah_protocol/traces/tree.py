"""What each span of a trace is, and whose it is: the run's own, or a sub-agent's."""

from collections.abc import Iterable, Iterator
from enum import Enum, auto

from dfah_protocol.traces.spans import Span
from dfah_protocol.traces.values import first_text


class Kind(Enum):
    AGENT = auto()
    MODEL = auto()
    TOOL = auto()
    OTHER = auto()


_KINDS = {
    "gen_ai.operation.name": {
        "chat": Kind.MODEL,
        "text_completion": Kind.MODEL,
        "generate_content": Kind.MODEL,
        "execute_tool": Kind.TOOL,
        "invoke_agent": Kind.AGENT,
        "invoke_workflow": Kind.AGENT,
        "embeddings": Kind.OTHER,
    },
    "openinference.span.kind": {
        "llm": Kind.MODEL,
        "tool": Kind.TOOL,
        "agent": Kind.AGENT,
        "chain": Kind.AGENT,
        "embedding": Kind.OTHER,
    },
    "traceloop.span.kind": {"tool": Kind.TOOL, "agent": Kind.AGENT, "workflow": Kind.AGENT},
    "llm.request.type": {"chat": Kind.MODEL, "completion": Kind.MODEL, "embedding": Kind.OTHER},
}
_MESSAGE_KEYS = (
    "gen_ai.prompt",
    "gen_ai.completion",
    "gen_ai.input.messages",
    "gen_ai.output.messages",
    "llm.input_messages.",
    "llm.output_messages.",
)
# Deeper than any real trace. It also ends a walk round parents that form a circle.
_DEEPEST = 500


def kind_of(span: Span) -> Kind:
    attributes = span.attributes
    for key, kinds in _KINDS.items():
        if kind := kinds.get((first_text(attributes, key) or "").lower()):
            # The Agents SDK adds a nameless tool span to a handoff, beside the model's own call.
            is_handoff = span.name.startswith("handoff") and "tool.name" not in attributes
            return Kind.OTHER if is_handoff and key == "openinference.span.kind" else kind
    if not attributes.keys().isdisjoint(_KINDS):
        return Kind.OTHER
    # Older instrumentations name no kind, and the attribute limit can drop it.
    if "gen_ai.tool.name" in attributes:
        return Kind.TOOL
    if "agent_name" in attributes and "model_name" in attributes:
        return Kind.AGENT
    return Kind.MODEL if any(key.startswith(_MESSAGE_KEYS) for key in attributes) else Kind.OTHER


class Tree:
    """Spans in the order they started. One that was delivered twice counts once."""

    def __init__(self, spans: Iterable[Span]) -> None:
        self._by_id = {(span.trace_id, span.span_id): span for span in spans}
        self._kinds = {key: kind_of(span) for key, span in self._by_id.items()}
        self.spans = sorted(
            self._by_id.values(), key=lambda span: (span.start_ns, -span.end_ns, span.span_id)
        )

    def kind(self, span: Span) -> Kind:
        return self._kinds[span.trace_id, span.span_id]

    def of_kind(self, kind: Kind) -> list[Span]:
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
        return any(self.kind(each) is Kind.TOOL for each in self.ancestors(span))

    def agents_over(self, span: Span) -> list[Span]:
        """Nearest first."""
        return [each for each in self.ancestors(span) if self.kind(each) is Kind.AGENT]


def encloses(outer: Span, inner: Span) -> bool:
    return outer.start_ns <= inner.start_ns and inner.end_ns <= outer.end_ns
