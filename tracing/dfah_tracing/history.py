"""What was said before the turn that a trace shows, in the form of a case's fixed history."""

import json
from collections.abc import Sequence
from typing import Any

from msgspec import UNSET

from dfah_tracing import ends
from dfah_tracing.blocks import Runner
from dfah_tracing.dialects import DIALECTS
from dfah_tracing.messages import Message
from dfah_tracing.model_spans import ModelSpan
from dfah_tracing.pairs import Pair, last_user_message, paired
from dfah_tracing.spans import Span
from dfah_tracing.values import CutShortError, members

History = tuple[dict[str, Any], ...]
_KEPT_BY_PROVIDER = ("previous_response_id", "conversation", "previous_interaction_id")


def read_history(
    root: Span | None, turns: list[ModelSpan], said: str, *, is_continued: bool
) -> History | None:
    """Empty for a conversation's first turn. None if the spans do not show all of it.

    `said` is the user's message, and `is_continued` whether an earlier turn is known to exist.
    """
    if turns and (turns[0].is_cut or _is_kept_by_provider(turns[0].span)):
        return None
    # The first model call may be a guard's, which is shown the newest message alone.
    sources = [ends.given_to(root) if root else [], *(each.given for each in turns)]
    earlier = [
        given[:at]
        for given in sources
        if (at := last_user_message(given)) >= 0 and given[at].text == said
    ]
    fullest = max(earlier, key=_size, default=[])
    if not any(message.is_from_user for message in fullest):
        return None if is_continued else ()
    # With no answer between them, the user's messages are the parts of one prompt.
    if not any(message.role == "assistant" for message in fullest):
        return None
    # The agent brings its own instructions.
    start = next(at for at, message in enumerate(fullest) if message.role != "system")
    return _as_chat(fullest[start:])


def _size(messages: list[Message]) -> tuple[int, int]:
    told = sum(len(message.requests) + len(message.responses) for message in messages)
    return sum(message.is_from_user for message in messages), told


def _is_kept_by_provider(span: Span) -> bool:
    try:
        requests = [members(dialect.request_body(span)) for dialect in DIALECTS]
    except CutShortError:
        return True
    requests += [dialect.request_settings(span) for dialect in DIALECTS]
    return any(
        request.get(key) or span.attributes.get(f"gen_ai.request.{key}")
        for request in requests
        for key in _KEPT_BY_PROVIDER
    )


def _as_chat(messages: Sequence[Message]) -> History | None:
    """In the shape of Chat Completions, with each call's result right after its message."""
    pairs = paired(messages)
    if any(map(ends.is_not_text, messages)) or not all(map(_is_whole, pairs)):
        return None
    history: list[dict[str, Any]] = []
    results: list[dict[str, Any]] = []
    ids: set[str] = set()
    by_message: dict[int, list[Pair]] = {}
    for pair in pairs:
        by_message.setdefault(pair.at, []).append(pair)
    for at, message in enumerate(messages):
        if message.role != "assistant":
            history, results = history + results, []
            if message.role in ("user", "system") and message.texts:
                history.append({"role": message.role, "content": message.text})
            elif message.is_from_user:  # Its content was hidden.
                return None
            continue
        if not (message.texts or message.requests):  # Reasoning.
            continue
        # One reply may be several messages, as in the Responses API.
        if not history or history[-1]["role"] != "assistant":
            history.append({"role": "assistant", "content": None})
        reply = history[-1]
        reply["content"] = "\n".join(filter(None, (reply["content"], message.text))) or None
        for pair in by_message.get(at, ()):
            call, result = _call_and_result(pair, ids)
            reply.setdefault("tool_calls", []).append(call)
            results.append(result)
    return tuple(history + results)


def _is_whole(pair: Pair) -> bool:
    """A call that the provider ran has no form that another request could hold."""
    if pair.request is None or pair.response is None or pair.request.runner is Runner.PROVIDER:
        return False
    return pair.request.arguments is not None and pair.response.result is not UNSET


def _call_and_result(pair: Pair, ids: set[str]) -> tuple[dict[str, Any], dict[str, Any]]:
    assert pair.request is not None and pair.response is not None
    call_id = pair.request.call_id
    if call_id is None or call_id in ids:
        call_id = f"earlier_call_{len(ids)}"
    ids.add(call_id)
    function = {"name": pair.request.name, "arguments": _text(pair.request.arguments)}
    return (
        {"id": call_id, "type": "function", "function": function},
        {"role": "tool", "tool_call_id": call_id, "content": _text(pair.response.result)},
    )


def _text(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
