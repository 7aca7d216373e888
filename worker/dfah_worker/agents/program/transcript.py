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
    unechoed: list[Any] = []
    for request, reply, *_ in exchanges:
        sent = _sent(request)
        same = _in_common(before, sent)
        news = sent[same:]
        is_echo = same == len(before) and any(read_message(m).role == "assistant" for m in news)
        messages += news if is_echo else [*unechoed, *news]
        before, unechoed = sent, _answered(reply) if reply else []
    return [*messages, *unechoed]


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


def _answered(reply: Reply) -> list[Any]:
    calls = [
        {"id": call.call_id, "function": {"name": call.name, "arguments": call.arguments}}
        for message in reply.messages
        for call in message.requests
    ]
    said = {"role": "assistant", "content": reply.text} | ({"tool_calls": calls} if calls else {})
    return [said] if reply.has_output else []
