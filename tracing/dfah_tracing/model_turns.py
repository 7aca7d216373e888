"""What a model was sent and what it answered, joined into one list with each message once."""

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

from msgspec import UNSET

from dfah_tracing.exchanges import Exchange
from dfah_tracing.messages import Message, read_message
from dfah_tracing.model_spans import instructions, read_model_spans
from dfah_tracing.spans import Span
from dfah_tracing.tree import Tree
from dfah_tracing.values import decoded

_INSTRUCTIONS = ("system", "instructions", "systemInstruction", "system_instruction")


class ModelTurn(NamedTuple):
    """One model call. The messages may have any form that `read_message` takes."""

    sent: Sequence[Any]
    answered: Sequence[Any] = ()


def joined(turns: Iterable[ModelTurn]) -> list[Any]:
    """An answer that was sent back is kept as it was sent."""
    messages: list[Any] = []
    before = ModelTurn(())
    for turn in turns:
        same = _in_common(before.sent, turn.sent)
        news = list(turn.sent[same:])
        is_echo = same == len(before.sent) and any(map(_is_models, news))
        is_echo = is_echo or _in_common(before.answered, news) == len(before.answered)
        messages += news if is_echo else [*before.answered, *news]
        before = turn
    return [*messages, *before.answered]


def turns_of_exchanges(exchanges: Iterable[Exchange]) -> list[ModelTurn]:
    turns = []
    for request, reply, *_ in exchanges:
        body = request.body
        sent = [{"role": "system", "content": body[key]} for key in _INSTRUCTIONS if body.get(key)]
        sent += (
            {"role": "user", "content": m} if type(m) is str else m for m in request.raw_messages
        )
        answered = []
        if reply is not None and reply.has_output:
            calls = [call for message in reply.messages for call in message.requests]
            answered = _as_chat([Message("assistant", [reply.text], calls)])
        turns.append(ModelTurn(sent, answered))
    return turns


def turns_of_spans(spans: Iterable[Span]) -> list[ModelTurn]:
    """The agent's own model calls. Those made inside a tool or by a sub-agent are left out."""
    turns = []
    for turn in read_model_spans(Tree(spans)):
        if turn.is_nested:
            continue
        given = turn.given
        if turn.system_text is None and (apart := instructions(turn.span)):
            parts = decoded(apart)
            content = parts if isinstance(parts, list) else apart
            given = [read_message({"role": "system", "content": content}), *given]
        turns.append(ModelTurn(_as_chat(given), _as_chat(turn.made)))
    return turns


def _is_models(raw: Any) -> bool:
    role = raw.get("role") if isinstance(raw, dict) else None
    return (role or read_message(raw).role) in ("assistant", "model")


def _in_common(before: Sequence[Any], sent: Sequence[Any]) -> int:
    for at, (old, new) in enumerate(zip(before, sent, strict=False)):
        # A mark for the provider's cache moves on with each request.
        if old != new and read_message(old) != read_message(new):
            return at
    return min(len(before), len(sent))


def _as_chat(messages: Iterable[Message]) -> list[dict[str, Any]]:
    """In the shape of Chat Completions, where each result is a message of its own."""
    listed: list[dict[str, Any]] = []
    for message in messages:
        results = [
            {"role": "tool", "tool_call_id": each.call_id}
            | ({"name": each.name} if each.name else {})
            | ({"is_error": True} if each.failed else {})
            | ({} if each.result is UNSET else {"content": each.result})
            for each in message.responses
        ]
        calls = [
            {"id": each.call_id, "function": {"name": each.name, "arguments": each.arguments}}
            for each in message.requests
        ]
        said = {"role": message.role, "content": "\n".join(shown_texts(message))}
        own = [said | ({"tool_calls": calls} if calls else {})] if said["content"] or calls else []
        # A provider's own tool is called and answered within one message.
        listed += [*own, *results] if calls else [*results, *own]
    return listed


def shown_texts(message: Message) -> list[str]:
    """With a note in place of each thing that is not text."""
    others = ["an image, audio or a file"] * message.has_media + message.unknown
    return [*message.texts, *(f"[{each}]" for each in others)]
