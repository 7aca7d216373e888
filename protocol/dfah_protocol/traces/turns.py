"""A model call: what it was given, what it answered, and what it used."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from msgspec import UNSET

from dfah_protocol.canonical import bytes_hash
from dfah_protocol.traces.messages import (
    CutShortError,
    Message,
    Request,
    Response,
    given_messages,
    made_messages,
)
from dfah_protocol.traces.runs import ModelCall
from dfah_protocol.traces.spans import Span
from dfah_protocol.traces.tree import Kind, Tree, encloses
from dfah_protocol.traces.values import decoded, first, first_text, items, members, unflatten

_INPUT = ("gen_ai.usage.input_tokens", "gen_ai.usage.prompt_tokens", "llm.token_count.prompt")
_OUTPUT = (
    "gen_ai.usage.output_tokens",
    "gen_ai.usage.completion_tokens",
    "llm.token_count.completion",
)
_CACHED = (
    "gen_ai.usage.cache_read.input_tokens",
    "gen_ai.usage.cache_read_input_tokens",
    "gen_ai.usage.details.cache_read_tokens",
    "llm.token_count.prompt_details.cache_read",
)
_REASONING = (
    "gen_ai.usage.reasoning.output_tokens",
    "gen_ai.usage.reasoning_tokens",
    "gen_ai.usage.details.reasoning_tokens",
    "llm.usage.reasoning_tokens",
    "llm.token_count.completion_details.reasoning",
)
_PARAMETERS = ("temperature", "top_p", "top_k", "max_tokens", "seed")


@dataclass
class Turn:
    span: Span
    given: list[Message]
    made: list[Message]
    # The tracing SDK dropped or cut something, so the messages cannot be trusted to be whole.
    is_cut: bool
    is_nested: bool

    @classmethod
    def of(cls, span: Span, *, is_nested: bool = False) -> "Turn":
        try:
            given, made = given_messages(span), made_messages(span)
        except CutShortError:
            return cls(span, [], [], True, is_nested)
        lost = span.dropped_attributes or span.dropped_events
        is_cut = bool(lost) or any(event.dropped_attributes for event in span.events)
        return cls(span, given, made, is_cut, is_nested)

    @property
    def requests(self) -> list[Request]:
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
    def responses(self) -> list[Response]:
        return [response for message in self.given for response in message.responses]

    @property
    def latest_responses(self) -> list[Response]:
        """The responses to the model's previous answer."""
        spoke = [at for at, message in enumerate(self.given) if message.role == "assistant"]
        latest = self.given[spoke[-1] + 1 :] if spoke else self.given
        return [response for message in latest for response in message.responses]

    def model_call(self) -> ModelCall:
        attributes = self.span.attributes
        asked = members(attributes.get("llm.invocation_parameters"))
        answered = first_text(attributes, "gen_ai.response.model", "llm.model_name")
        parameters = {
            name: attributes.get(f"gen_ai.request.{name}", asked.get(name)) for name in _PARAMETERS
        }
        return ModelCall(
            provider=first_text(
                attributes, "gen_ai.provider.name", "llm.provider", "gen_ai.system", "llm.system"
            ),
            model=first_text(attributes, "gen_ai.request.model")
            or first_text(asked, "model", "model_name")
            or answered,
            response_model=answered,
            parameters={
                name: value for name, value in parameters.items() if type(value) in (int, float)
            },
            tokens=_tokens(attributes),
            nested=self.is_nested,
        )


def request_hash(turns: list[Turn]) -> str | None:
    """Identifies the first request or, where a run starts with several at once, all of them."""
    if not turns:
        return None
    requests = set()
    for turn in turns:
        if turn is turns[0] or turn.span.start_ns < turns[0].span.end_ns:
            call, system = turn.model_call(), turn.span.attributes.get("gen_ai.system_instructions")
            said = [(message.role, message.texts) for message in turn.given]
            requests.add(ascii((call.model, call.parameters, system, said)))
    return bytes_hash("\n".join(sorted(requests)).encode())


def tools_offered(span: Span) -> list[str]:
    """The names of the tools that a model's or an agent's span lists."""
    attributes = span.attributes
    listed = [
        *items(decoded(first(attributes, "gen_ai.tool.definitions", "gen_ai.agent.tools"))),
        *items(members(attributes.get("llm.invocation_parameters")).get("tools")),
        *unflatten(attributes, "llm.request.functions."),
        *(
            members(members(each).get("tool")).get("json_schema")
            for each in unflatten(attributes, "llm.tools.")
        ),
    ]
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
    given, made = _count(attributes, _INPUT), _count(attributes, _OUTPUT)
    # No call has an empty prompt: some frameworks write 0 when the provider reported nothing.
    if not given or made is None:
        return None
    return given, made, _count(attributes, _CACHED) or 0, _count(attributes, _REASONING) or 0


def read_turns(tree: Tree) -> list[Turn]:
    """The model calls that answered, each once, although two instrumentations may see it."""
    turns: list[Turn] = []
    for span in tree.of_kind(Kind.MODEL):
        if span.failed:
            continue
        turn = Turn.of(span, is_nested=tree.is_nested(span))
        running = range(len(turns) - 1, max(-1, len(turns) - 65), -1)
        twin = next((at for at in running if _is_same_call(tree, turns[at], turn)), None)
        if twin is None:
            turns.append(turn)
        elif _detail(turn) > _detail(turns[twin]):
            turns[twin] = turn
    return turns


def _is_same_call(tree: Tree, outer: Turn, inner: Turn) -> bool:
    if not encloses(outer.span, inner.span):
        return False
    if any(each is outer.span for each in tree.ancestors(inner.span)):
        return outer.is_nested == inner.is_nested
    if outer.span.scope == inner.span.scope:
        return False
    if outer.made and inner.made:
        return _gist(outer) == _gist(inner)
    return _tokens(outer.span.attributes) == _tokens(inner.span.attributes)


def _gist(turn: Turn) -> object:
    """Instrumentations differ in the id that they give a call, and in what they take for text."""
    return [(request.name, request.arguments) for request in turn.requests] or turn.text


def _detail(turn: Turn) -> tuple[bool, ...]:
    return bool(turn.made), not turn.is_cut, _tokens(turn.span.attributes) is not None
