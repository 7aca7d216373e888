"""Reads a run from its messages alone, as a service's reply or a log gives them."""

import re
from collections.abc import Mapping, Sequence
from itertools import pairwise
from typing import Any

from dfah_tracing import ends
from dfah_tracing.apis.reply import ASKS_FOR_TOOLS
from dfah_tracing.apis.usage import tokens_of
from dfah_tracing.messages import Message, read_message
from dfah_tracing.pairs import last_user_message, paired
from dfah_tracing.path import PathEntry, content_gaps, hidden_path
from dfah_tracing.runs import AgentRun, ModelCall, Unavailable
from dfah_tracing.values import first, first_text, members

_ROLES = ("system", "user", "assistant", "tool")
_CALLS = re.compile("tool|call|function|action|step", re.IGNORECASE)


def read_message_list(
    listed: Sequence[Any], *, said: Sequence[str] = (), whole: bool = False
) -> AgentRun | Unavailable:
    """The run is what follows the user's last message or, with `whole`, all of the list.

    `said` is what the user is known to have said in each turn. It tells the user's last message
    from those that an agent writes under that role, as to make its model try again.
    """
    if not isinstance(listed, (list, tuple)):
        return Unavailable.NO_MESSAGES
    try:
        return _read(listed, said, whole)
    except (RecursionError, UnicodeError):
        return Unavailable.UNKNOWN_CONTENT


def _read(listed: Sequence[Any], said: Sequence[str], whole: bool) -> AgentRun | Unavailable:
    messages = [read_message(each, "no role") for each in listed]
    for raw, message in zip(listed, messages, strict=True):
        message.unknown += _unread_calls(raw, message)
    spoke = last_user_message(messages)
    if said and spoke >= 0:
        possible = _possible_starts(messages, said)
        spoke = possible[-1]
        between = range(possible[0], spoke)
        if any(messages[at].requests or _model_call(listed[at]).tokens for at in between):
            return Unavailable.UNCLEAR_TURN
    start = 0 if whole else spoke + 1
    own = messages[start:]
    if not any(message.role == "assistant" for message in own):
        return Unavailable.NO_MESSAGES
    pairs, starts = paired(own), _reply_starts(own)
    steps = [
        PathEntry(
            each.request,
            each.at,
            each.response,
            batch=starts[each.at] if each.response else each.at,
        )
        for each in pairs
        if each.request
    ]
    output = ends.answer_of(own[-1:], steps)
    calls = tuple(filter(None, (step.call(()) for step in steps)))
    # The message that seems to be the user's may be a result in a form that is not known.
    doubted = messages[max(0, start - 1) :] if any(m.requests for m in messages[:start]) else own
    unknown = tuple(sorted({kind for message in doubted for kind in _unknown(message)}))
    if unknown:
        missing = hidden_path(Unavailable.UNKNOWN_CONTENT)
    elif len(steps) < len(pairs):
        missing = hidden_path(Unavailable.STRAY_RESULT)
    else:
        missing = content_gaps(calls)
    if spoke < 0 or not messages[spoke].texts or ends.is_not_text(messages[spoke]):
        is_other = spoke >= 0 and ends.is_not_text(messages[spoke])
        missing["input"] = Unavailable.NOT_TEXT if is_other else Unavailable.NO_MESSAGES
    if output is None:
        missing["output"] = Unavailable.PARTIAL_RUN
    replies = zip(listed[start:], own, strict=True)
    model_calls = tuple(_model_call(raw) for raw, read in replies if read.role == "assistant")
    if not all(call.tokens for call in model_calls):
        missing["tokens"] = Unavailable.NO_USAGE
    return AgentRun(
        trace_id="",
        started_ns=0,
        ended_ns=0,
        agent_name=None,
        input=None if "input" in missing else messages[spoke].text,
        calls=None if "path" in missing else calls,
        output=output,
        failed=False,
        model_calls=model_calls,
        missing=missing,
        earlier_turns=sum(message.is_from_user for message in messages[: max(0, spoke)]),
        unknown=unknown,
    )


def _possible_starts(messages: Sequence[Message], said: Sequence[str]) -> list[int]:
    """The user's messages that may be the last turn's. An agent may wrap or reword an input."""
    *earlier, last = (" ".join(text.split()) for text in said)
    spoken = {at: each.text or "" for at, each in enumerate(messages) if each.is_from_user}
    if holding := [at for at, text in spoken.items() if last in " ".join(text.split())]:
        return holding[sum(last in text for text in earlier) :] or holding[-1:]
    return list(spoken)[-1:] if len(spoken) == len(said) else list(spoken)


def _reply_starts(messages: Sequence[Message]) -> list[int]:
    """For each message, the first of its reply. In the Responses API, each call is a message."""
    starts = [0]
    for at, (before, message) in enumerate(pairwise(messages), 1):
        goes_on = before.role == message.role == "assistant" and not before.responses
        starts.append(starts[-1] if goes_on else at)
    return starts


def _unread_calls(raw: Any, message: Message) -> list[str]:
    """The members that seem to hold calls, of a message in which none was found."""
    if message.role != "assistant" or message.requests:
        return []
    fields = _opened(raw)
    fields = {**members(fields.get("additional_kwargs")), **fields}
    return [
        str(name)[:64]
        for name, value in fields.items()
        if value and isinstance(value, (list, tuple, Mapping)) and _CALLS.search(str(name))
    ]


def _opened(raw: Any) -> Mapping[str, Any]:
    """Without LangChain's envelope."""
    return members(first(members(raw), "data", "kwargs")) or members(raw)


def _unknown(message: Message) -> list[str]:
    if message.role not in _ROLES:
        return [f"a message with the role {message.role[:40]}"]
    if message.finish_reason in ASKS_FOR_TOOLS and not message.requests:
        return ["a message that ends in calls which it does not list"]
    return message.unknown


def _model_call(raw: Any) -> ModelCall:
    """Of the forms that are read, only LangChain's messages say what they used."""
    message = _opened(raw)
    model = first_text(members(message.get("response_metadata")), "model_name", "model")
    return ModelCall(model=model, tokens=tokens_of(members(message.get("usage_metadata"))))
