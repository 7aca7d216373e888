"""A model call: what it was given, what it answered, and what it used."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

from msgspec import UNSET

from dfah_protocol.canonical import bytes_hash
from dfah_tracing.dialects import DIALECTS, KEYS
from dfah_tracing.messages import CutShortError, Message, ToolRequest, ToolResponse
from dfah_tracing.runs import ModelCall
from dfah_tracing.spans import Span, SpanKind
from dfah_tracing.tree import Tree, encloses
from dfah_tracing.values import first, first_text, members

_PARAMETERS = ("temperature", "top_p", "top_k", "max_tokens", "seed")


@dataclass
class ModelSpan:
    span: Span
    given: list[Message]
    made: list[Message]
    # The tracing SDK dropped or cut something, so the messages cannot be trusted to be whole.
    is_cut: bool
    is_nested: bool

    @classmethod
    def of(cls, span: Span, *, is_nested: bool = False) -> "ModelSpan":
        try:
            given = first_found(dialect.given(span) for dialect in DIALECTS)
            made = first_found(dialect.made(span) for dialect in DIALECTS)
        except CutShortError:
            return cls(span, [], [], True, is_nested)
        lost = span.dropped_attributes or span.dropped_events
        is_cut = bool(lost) or any(event.dropped_attributes for event in span.events)
        return cls(span, given, made, is_cut, is_nested)

    @property
    def requests(self) -> list[ToolRequest]:
        return [request for message in self.made for request in message.requests]

    @property
    def text(self) -> str | None:
        return next((message.text for message in reversed(self.made) if message.texts), None)

    @property
    def since_user(self) -> list[Message]:
        """What it was given after the user last spoke."""
        spoke = [at for at, message in enumerate(self.given) if message.is_from_user]
        return self.given[spoke[-1] + 1 :] if spoke else self.given

    @property
    def responses(self) -> list[ToolResponse]:
        return [response for message in self.given for response in message.responses]

    @property
    def latest_responses(self) -> list[ToolResponse]:
        """The responses to the model's previous answer."""
        spoke = [at for at, message in enumerate(self.given) if message.role == "assistant"]
        latest = self.given[spoke[-1] + 1 :] if spoke else self.given
        return [response for message in latest for response in message.responses]

    def model_call(self) -> ModelCall:
        attributes = self.span.attributes
        asked = {
            name: value
            for dialect in reversed(DIALECTS)
            for name, value in dialect.request_settings(self.span).items()
            if value is not None
        }
        answered = first_text(attributes, *KEYS.response_model)
        return ModelCall(
            provider=first_text(attributes, *KEYS.provider),
            model=first_text(asked, "model") or answered,
            response_model=answered,
            parameters={n: asked[n] for n in _PARAMETERS if type(asked.get(n)) in (int, float)},
            tokens=_tokens(attributes),
            nested=self.is_nested,
        )


def request_hash(turns: list[ModelSpan]) -> str | None:
    """Identifies the first request or, where a run starts with several at once, all of them."""
    if not turns:
        return None
    requests = set()
    for turn in turns:
        if turn is turns[0] or turn.span.start_ns < turns[0].span.end_ns:
            call, system = turn.model_call(), _instructions(turn.span)
            said = [(message.role, message.texts) for message in turn.given]
            requests.add(ascii((call.model, call.parameters, system, said)))
    return bytes_hash("\n".join(sorted(requests)).encode())


def _instructions(span: Span) -> Any:
    return next((span.attributes[key] for key in KEYS.instructions if key in span.attributes), None)


def first_found(answers: Iterable[list[Message]]) -> list[Message]:
    return next(filter(None, answers), [])


def tools_offered(span: Span) -> list[str]:
    """The names of the tools that a model's or an agent's span lists."""
    listed = [each for dialect in DIALECTS for each in dialect.tools_offered(span)]
    described = (members(each) or {"name": each} for each in listed)
    names = (first_text(members(each.get("function")) or each, "name") for each in described)
    return [name for name in names if name]


def _count(attributes: Mapping[str, Any], keys: tuple[str, ...]) -> int | None:
    value = first(attributes, *keys)
    try:
        count = -1 if value is UNSET else int(value)
    except (TypeError, ValueError, OverflowError):
        return None
    return count if 0 <= count < 2**48 else None


def _tokens(attributes: Mapping[str, Any]) -> tuple[int, int, int, int] | None:
    given, made = _count(attributes, KEYS.input_tokens), _count(attributes, KEYS.output_tokens)
    # No call has an empty prompt: some frameworks write 0 when the provider reported nothing.
    if not given or made is None:
        return None
    return (
        given,
        made,
        _count(attributes, KEYS.cached_tokens) or 0,
        _count(attributes, KEYS.reasoning_tokens) or 0,
    )


def read_model_spans(tree: Tree) -> list[ModelSpan]:
    """The model calls that answered, each once, although two instrumentations may see it."""
    turns: list[ModelSpan] = []
    for span in tree.of_kind(SpanKind.MODEL):
        if span.failed:
            continue
        turn = ModelSpan.of(span, is_nested=tree.is_nested(span))
        running = range(len(turns) - 1, max(-1, len(turns) - 65), -1)
        twin = next((at for at in running if _is_same_call(tree, turns[at], turn)), None)
        if twin is None:
            turns.append(turn)
        elif _detail(turn) > _detail(turns[twin]):
            turns[twin] = turn
    return turns


def _is_same_call(tree: Tree, outer: ModelSpan, inner: ModelSpan) -> bool:
    if not encloses(outer.span, inner.span):
        return False
    if any(each is outer.span for each in tree.ancestors(inner.span)):
        return outer.is_nested == inner.is_nested
    if outer.span.scope == inner.span.scope:
        return False
    if outer.made and inner.made:
        return _gist(outer) == _gist(inner)
    return _tokens(outer.span.attributes) == _tokens(inner.span.attributes)


def _gist(turn: ModelSpan) -> object:
    """Instrumentations differ in the id that they give a call, and in what they take for text."""
    return [(request.name, request.arguments) for request in turn.requests] or turn.text


def _detail(turn: ModelSpan) -> tuple[bool, ...]:
    return bool(turn.made), not turn.is_cut, _tokens(turn.span.attributes) is not None
