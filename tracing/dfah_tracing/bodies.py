"""The messages in a provider's own request or reply, where a span holds it whole.

An instrumentation's list of messages leaves out what it has no form for, such as the calls that
the provider ran and the flag on a failed result. The body has them.
"""

from collections.abc import Mapping
from typing import Any

from msgspec import UNSET

from dfah_tracing.apis import APIS
from dfah_tracing.apis.api import answered
from dfah_tracing.apis.gemini import searches
from dfah_tracing.messages import Message, read_messages
from dfah_tracing.values import first, is_object, items, members


def request_messages(body: Any) -> list[Message]:
    """Empty if the body has no form that is known."""
    if body is UNSET:
        return []
    listed = items(first(body, "messages", "contents", "input") if is_object(body) else body)
    if len(listed) == 1 and isinstance(listed[0], list):  # LangChain sends a batch of one.
        listed = listed[0]
    # Anything else is the repr of an object that had no JSON form.
    return read_messages(listed, "user") if all(map(_is_message, listed)) else []


def reply_messages(body: Any) -> list[Message]:
    """Empty if the body has no form that is known."""
    if isinstance(body, list):
        return [message for each in body for message in reply_messages(each)]
    if not is_object(body):
        return []
    if generations := items(body.get("generations")):  # LangChain.
        batch = map(members, items(generations[0]) or generations)
        return [_generation(each) for each in batch if is_object(each.get("message"))]
    if message := members(members(body.get("output")).get("message")):  # Bedrock's Converse.
        return [answered(message, body.get("stopReason"))]
    found = (api.reply_messages(body) for api in APIS)
    return next((messages for messages in found if messages is not None), [])


def _is_message(value: Any) -> bool:
    return is_object(value) and not value.keys().isdisjoint(("role", "type", "parts"))


def _generation(generation: Mapping[str, Any]) -> Message:
    about = members(generation.get("generation_info"))
    message = answered(generation["message"], about.get("finish_reason"))
    message.add(searches(about))
    return message
