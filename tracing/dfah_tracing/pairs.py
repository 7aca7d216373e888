"""Joins the calls in a list of messages with their results."""

from collections.abc import Sequence
from dataclasses import dataclass

from dfah_tracing.blocks import Runner, ToolRequest, ToolResponse
from dfah_tracing.messages import Message


@dataclass(eq=False)
class Pair:
    """A call may have no result, and a result may answer a call that is not in the list."""

    request: ToolRequest | None
    # The index of the call's message, or else of the result's.
    at: int
    response: ToolResponse | None = None


def paired(messages: Sequence[Message]) -> list[Pair]:
    """In the order of the calls."""
    pairs: list[Pair] = []
    waiting: list[Pair] = []
    of_reply = 0
    for at, message in enumerate(messages):
        if message.requests:
            asked = [Pair(request, at) for request in message.requests]
            pairs += asked
            # Some providers use one id in every reply, so the newest calls are tried first.
            waiting[of_reply:of_reply] = asked
            of_reply += len(asked)
        # A reply may be several messages, as in the Responses API.
        if message.responses or message.role != "assistant":
            of_reply = 0
        for response in message.responses:
            is_hosted = message.role == "assistant"
            if (found := _answered_by(response, waiting, is_hosted)) is None:
                pairs.append(Pair(None, at, response))
            else:
                waiting.pop(found).response = response
    return pairs


def _answered_by(response: ToolResponse, waiting: list[Pair], is_hosted: bool) -> int | None:
    """By id where both have one, and otherwise by name and position."""
    by_position = None
    for at, pair in enumerate(waiting):
        assert pair.request is not None
        name, call_id, _, runner = pair.request
        if call_id and response.call_id:
            if call_id == response.call_id:
                return at
        elif by_position is None and response.name in (None, name):
            by_position = at if is_hosted == (runner is not Runner.AGENT) else None
    return by_position


def last_user_message(messages: Sequence[Message]) -> int:
    """Its index, or -1."""
    return next((at for at in reversed(range(len(messages))) if messages[at].is_from_user), -1)
