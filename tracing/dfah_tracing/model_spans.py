"""A model call: what it was given, what it answered, and what it used."""

from collections import Counter
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from msgspec import UNSET

from dfah_protocol.canonical import bytes_hash
from dfah_protocol.request_parts import part_hashes
from dfah_tracing.blocks import Runner, ToolRequest, ToolResponse
from dfah_tracing.bodies import reply_messages, request_messages
from dfah_tracing.dialect import Dialect
from dfah_tracing.dialects import KEYS, overrides
from dfah_tracing.messages import Message
from dfah_tracing.runs import ModelCall
from dfah_tracing.spans import Span, SpanKind
from dfah_tracing.tree import Tree, encloses
from dfah_tracing.usage import read_tokens, reported_tokens, unknown_counts
from dfah_tracing.values import CutShortError, first_text, items, members

_PARAMETERS = ("temperature", "top_p", "top_k", "max_tokens", "seed")
_MILLISECOND_NS = 1_000_000


@dataclass
class ModelSpan:
    span: Span
    given: list[Message]
    made: list[Message]
    # The tracing SDK dropped or cut something, so the messages cannot be trusted to be whole.
    is_cut: bool
    is_nested: bool
    # `given` as the instrumentation lists it, which is what identifies the request.
    listed: list[Message] = field(default_factory=list)
    has_reply_body: bool = False

    @classmethod
    def of(cls, span: Span, *, is_nested: bool = False) -> "ModelSpan":
        """The messages that the span lists, and those in the bodies of a model call."""
        turn = cls.as_listed(span, is_nested=is_nested)
        try:
            sent, got = _request(span), _reply(span)
        except CutShortError:
            turn.is_cut = True
            return turn
        turn.listed, turn.has_reply_body = turn.given or sent, bool(got)
        turn.given, turn.made = _fuller_request(turn.given, sent), _fuller_reply(turn.made, got)
        return turn

    @classmethod
    def as_listed(cls, span: Span, *, is_nested: bool = False) -> "ModelSpan":
        """For an agent's or a tool's span, whose input and output are no provider's bodies."""
        try:
            given, made = first_found(Dialect.given, span), first_found(Dialect.made, span)
        except CutShortError:
            return cls(span, [], [], True, is_nested)
        for correct in overrides(Dialect.correct_messages):
            correct(span, given + made)
        lost = span.dropped_attributes or span.dropped_events
        is_cut = bool(lost) or any(event.dropped_attributes for event in span.events)
        return cls(span, given, made, is_cut, is_nested)

    @property
    def requests(self) -> list[ToolRequest]:
        return _requests(self.made)

    @property
    def open_requests(self) -> list[ToolRequest]:
        """The calls that are left for the agent to run."""
        return [request for request in self.requests if request.runner is Runner.AGENT]

    @property
    def user_texts(self) -> list[str | None]:
        return [message.text for message in self.given if message.is_from_user]

    @property
    def system_text(self) -> str | None:
        return next((message.text for message in self.given if message.role == "system"), None)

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

    @cached_property
    def call(self) -> ModelCall:
        """Ask only once `is_nested` is settled."""
        attributes = self.span.attributes
        asked = {
            name: value
            for read in reversed(overrides(Dialect.request_settings))
            for name, value in read(self.span).items()
            if value is not None
        }
        answered = first_text(attributes, *KEYS.response_model)
        return ModelCall(
            provider=first_text(attributes, *KEYS.provider),
            model=first_text(asked, "model") or answered,
            response_model=answered,
            parameters={n: asked[n] for n in _PARAMETERS if type(asked.get(n)) in (int, float)},
            tokens=read_tokens(attributes),
            unknown_counts=tuple(unknown_counts(attributes)),
            nested=self.is_nested,
        )


def asked_for(span: Span) -> list[ToolRequest]:
    """`ModelSpan.of(span).requests`, without the cost of reading the history."""
    try:
        listed = first_found(Dialect.made, span)
    except CutShortError:
        return []
    with suppress(CutShortError):
        return _requests(_fuller_reply(listed, _reply(span)))
    return _requests(listed)


def _request(span: Span) -> list[Message]:
    found = (request_messages(body_of(span)) for body_of in overrides(Dialect.request_body))
    return next(filter(None, found), [])


def _reply(span: Span) -> list[Message]:
    found = (reply_messages(body_of(span)) for body_of in overrides(Dialect.reply_body))
    return next(filter(None, found), [])


def _requests(messages: list[Message]) -> list[ToolRequest]:
    return [request for message in messages for request in message.requests]


def _calls_and_results(messages: list[Message]) -> int:
    told = [each for message in messages for each in message.responses if each.result is not UNSET]
    return len(_requests(messages)) + len(told)


def _shows_user(messages: list[Message]) -> bool:
    return any(each.is_from_user and (each.texts or each.has_media) for each in messages)


def _fuller_request(listed: list[Message], body: list[Message]) -> list[Message]:
    if not body or not listed:
        return listed or body
    has_user = _shows_user(body) or not _shows_user(listed)
    if _calls_and_results(body) >= _calls_and_results(listed) and has_user:
        # Most providers take the instructions apart from the messages.
        has_system = any(message.role == "system" for message in body)
        return [each for each in listed if each.role == "system" and not has_system] + body
    flags = {r.call_id: r.failed for message in body for r in message.responses if r.call_id}
    for message in listed:
        message.responses = [
            each._replace(failed=each.failed or flags.get(each.call_id or "", each.failed))
            for each in message.responses
        ]
    return listed


def _fuller_reply(listed: list[Message], body: list[Message]) -> list[Message]:
    """The body is believed unless it is only a piece of a stream."""
    if not body or not listed:
        return listed or body
    in_list, in_body = _requests(listed), _requests(body)
    if len(in_body) < len(in_list):
        unlisted = Counter(each.name for each in in_body) - Counter(each.name for each in in_list)
        listed[-1].unknown += [kind for message in body for kind in message.unknown]
        listed[-1].unknown += ["calls that its two copies of a reply disagree on"] * bool(unlisted)
        return listed
    return body


def _first_turns(turns: list[ModelSpan]) -> list[ModelSpan]:
    """The first model call or, where a run starts with several at once, all of them."""
    return [each for each in turns if each is turns[0] or _starts_during(each.span, turns[0].span)]


def _starts_during(span: Span, other: Span) -> bool:
    """JavaScript's SDK rounds a start down to the millisecond, to before the last span's end."""
    rounding_ns = 0 if span.start_ns % _MILLISECOND_NS else _MILLISECOND_NS - 1
    return span.start_ns + rounding_ns < other.end_ns


def request_hash(turns: list[ModelSpan]) -> str | None:
    requests = set()
    for turn in _first_turns(turns):
        call, system = turn.call, instructions(turn.span)
        said = [(message.role, message.texts) for message in turn.listed]
        requests.add(ascii((call.model, call.parameters, system, said)))
    return bytes_hash("\n".join(sorted(requests)).encode()) if turns else None


def request_parts(turns: list[ModelSpan]) -> bytes:
    """A hash of each part of what `request_hash` covers, to tell which of them changed."""
    parts: dict[str, set[str]] = {"model": set(), "settings": set()}
    parts |= {"instructions": set(), "input": set()}
    for turn in _first_turns(turns):
        call = turn.call
        system = [each.texts for each in turn.listed if each.role == "system"]
        said = [(each.role, each.texts) for each in turn.listed if each.role != "system"]
        seen = (call.model, call.parameters, (instructions(turn.span), system), said)
        for values, value in zip(parts.values(), seen, strict=True):
            values.add(ascii(value))
    found = {name: sorted(values) for name, values in parts.items()}
    return part_hashes(**found, tools=None) if turns else b""


def instructions(span: Span) -> Any:
    return next((span.attributes[key] for key in KEYS.instructions if key in span.attributes), None)


def first_found(method: Callable[[Dialect, Span], list[Message]], span: Span) -> list[Message]:
    """The messages of the first dialect that finds any."""
    for read in overrides(method):
        if found := read(span):
            return found
    return []


def tools_offered(span: Span) -> list[str]:
    """The names of the tools that a model's or an agent's span lists."""
    listed = [_described(each) for read in overrides(Dialect.tools_offered) for each in read(span)]
    # Gemini groups its functions in one tool.
    tools = [f for each in listed for f in items(each.get("function_declarations")) or [each]]
    described = map(_described, tools)
    names = (first_text(members(each.get("function")) or each, "name") for each in described)
    return [name for name in names if name]


def _described(tool: Any) -> Mapping[str, Any]:
    return members(tool) or {"name": tool}


def read_model_spans(tree: Tree) -> list[ModelSpan]:
    """The model calls that answered, each once, although two instrumentations may see it."""
    turns: list[ModelSpan] = []
    answered = [
        ModelSpan.of(span, is_nested=tree.is_nested(span))
        for span in tree.of_kind(SpanKind.MODEL)
        if not span.failed
    ]
    for turn in _without_loops(tree, answered):
        running = range(len(turns) - 1, max(-1, len(turns) - 65), -1)
        twin = next((at for at in running if _is_same_call(tree, turns[at], turn)), None)
        if twin is None:
            turns.append(turn)
        elif _detail(turn) > _detail(turns[twin]):
            turns[twin] = turn
    return turns


def _without_loops(tree: Tree, turns: list[ModelSpan]) -> list[ModelSpan]:
    """A span that is called a model call, but holds several of them, is the loop around them."""
    by_span = {id(turn.span): turn for turn in turns}
    first_end: dict[int, int] = {}
    loops = set()
    for turn in turns:
        outer = (by_span.get(id(each)) for each in tree.ancestors(turn.span)) if turn.made else ()
        for each in outer:
            if each is not None and each.is_nested == turn.is_nested:
                if first_end.get(id(each), turn.span.end_ns + 1) <= turn.span.start_ns:
                    loops.add(id(each))
                first_end.setdefault(id(each), turn.span.end_ns)
    return [turn for turn in turns if id(turn) not in loops]


def _is_same_call(tree: Tree, outer: ModelSpan, inner: ModelSpan) -> bool:
    is_enclosed = encloses(outer.span, inner.span)
    if not is_enclosed and inner.span.start_ns >= outer.span.end_ns:
        return False
    # The span of a stream may outlast the one around it.
    if any(each is outer.span for each in tree.ancestors(inner.span)):
        return outer.is_nested == inner.is_nested
    if not is_enclosed or outer.span.scope == inner.span.scope:
        return False
    if outer.made and inner.made:
        return _gist(outer) == _gist(inner)
    # One that counts a stream's output itself may be a few tokens off, but not in the input.
    counts = [reported_tokens(each.span.attributes) for each in (outer, inner)]
    ids = [first_text(each.span.attributes, "gen_ai.response.id") for each in (outer, inner)]
    return ids[0] == ids[1] if all(ids) else len({each.input for each in counts if each}) < 2


def _gist(turn: ModelSpan) -> object:
    """Instrumentations differ in the id that they give a call, and in what they take for text."""
    return [(request.name, request.arguments) for request in turn.requests] or turn.text


def _detail(turn: ModelSpan) -> tuple[bool, ...]:
    return bool(turn.made), not turn.is_cut, reported_tokens(turn.span.attributes) is not None
