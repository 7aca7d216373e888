"""The messages of a program's model calls, each once."""

from collections.abc import Iterable, Sequence
from typing import Any

from dfah_tracing.apis import Reply, Request
from dfah_tracing.exchanges import Exchange
from dfah_tracing.messages import read_message

_INSTRUCTIONS = ("system", "instructions", "systemInstruction", "system_instruction")


def messages_of(exchanges: Iterable[Exchange]) -> list[Any]:
    """As the program sent them. A reply that it did not send back has the shape of Chat's."""
    messages: list[Any] = []
    before: Sequence[Any] = ()
    last: Reply | None = None
    for request, reply, *_ in exchanges:
        sent = _sent(request)
        same = _in_common(before, sent)
        news = sent[same:]
        is_echo = same == len(before) and any(map(_is_models, news))
        messages += news if is_echo else [*_answered(last), *news]
        before, last = sent, reply
    return [*messages, *_answered(last)]


def _is_models(raw: Any) -> bool:
    role = raw.get("role") if isinstance(raw, dict) else None
    return (role or read_message(raw).role) in ("assistant", "model")


def _sent(request: Request) -> list[Any]:
    body = request.body
    system = [{"role": "system", "content": body[key]} for key in _INSTRUCTIONS if body.get(key)]
    as_user = (
        {"role": "user", "content": m} if type(m) is str else m for m in request.raw_messages
    )
    return [*system, *as_user]


def _in_common(before: Sequence[Any], sent: Sequence[Any]) -> int:
    for at, (old, new) in enumerate(zip(before, sent, strict=False)):
        # A mark for the provider's cache moves on with each request.
        if old != new and read_message(old) != read_message(new):
            return at
    return min(len(before), len(sent))


def _answered(reply: Reply | None) -> list[Any]:
    if reply is None or not reply.has_output:
        return []
    calls = [
        {"id": call.call_id, "function": {"name": call.name, "arguments": call.arguments}}
        for message in reply.messages
        for call in message.requests
    ]
    return [{"role": "assistant", "content": reply.text} | ({"tool_calls": calls} if calls else {})]
