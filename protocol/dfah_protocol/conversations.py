"""The messages of a case that is a conversation: its turns, and the fixed history before them."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from dfah_protocol.canonical import canonical_json
from dfah_protocol.frozen import freeze
from dfah_protocol.scores import EXPECTED_FACTS, RELATIVE_TOLERANCE, TOLERANCE, TRUTH_KEYS

MAX_TURNS = 1000
_ROLES = ("system", "developer", "user", "assistant", "tool")
# The keys of a turn that is written as its message together with what its answer should hold.
MESSAGE_KEYS = ("user", "content", "input", "message", "text")
FACT_KEYS = ("expected", "expect", "expected_fact", EXPECTED_FACTS)
_TOLERANCES = (TOLERANCE, RELATIVE_TOLERANCE)


def as_text(value: Any) -> str:
    return value if isinstance(value, str) else canonical_json(value).decode()


def is_message(keys: Iterable[str]) -> bool:
    """Whether an object with these keys wraps what someone said, and is not a structured input."""
    names = {key.strip().lower() for key in keys}
    # Beside `user`, another key may be a misspelt `expected`, which the agent must not see.
    is_short_form = "user" in names or (len(names) == 1 and names <= set(_ROLES))
    return is_short_form or names >= {"role", "content"} or not names.isdisjoint(FACT_KEYS)


def read_turns(given: Sequence[Any]) -> tuple[tuple[Any, ...], list[dict[str, Any]]]:
    """The user's messages, and apart from them the facts that the agent must not see."""
    if len(given) > MAX_TURNS:
        raise ValueError(f"turns: a case has at most {MAX_TURNS:,}, and this has {len(given):,}")
    messages, facts = [], []
    for number, turn in enumerate(given, 1):
        try:
            message, expected = _split(freeze(turn))
            if message is None or (isinstance(message, str) and not message.strip()):
                raise ValueError("it is empty; write the user's message, or remove the turn")
        except (ValueError, RecursionError) as error:
            raise ValueError(f"turns: turn {number}: {error}") from None
        messages.append(message)
        facts += [{"turn": number, **each} for each in expected]
    return tuple(messages), facts


def _split(turn: Any) -> tuple[Any, list[dict[str, Any]]]:
    if not isinstance(turn, Mapping):
        return turn, []
    fields = {key.strip().lower(): value for key, value in turn.items()}
    is_chat = "role" in fields and "content" in fields
    if (is_chat and fields.pop("role") != "user") or "assistant" in fields:
        raise ValueError("only the user's messages are turns; put fixed answers in `history`")
    facts = [fields.pop(key) for key in FACT_KEYS if key in fields]
    tolerances = {key: fields.pop(key) for key in _TOLERANCES if facts and key in fields}
    if truth := (TRUTH_KEYS - set(_TOLERANCES)).intersection(fields):
        raise ValueError(f"the agent would see `{min(truth)}`; put it in the case's metadata")
    if not is_message(turn):
        return turn, []
    if len(fields) != 1 or next(iter(fields)) not in MESSAGE_KEYS:
        raise ValueError(
            "put the whole message under `user`, with nothing but `expected` beside it"
        )
    listed = [fact for each in facts for fact in (each if isinstance(each, tuple) else [each])]
    return fields.popitem()[1], [{"fact": fact, **tolerances} for fact in listed]


def read_history(given: Sequence[Any]) -> tuple[Any, ...]:
    """Messages in the shape of Chat Completions. `{user: TEXT}` is short for one."""
    messages = []
    for number, message in enumerate(given, 1):
        try:
            messages.append(_message(freeze(message)))
        except (ValueError, RecursionError) as error:
            raise ValueError(f"history: message {number}: {error}") from None
    return tuple(messages)


def _message(message: Any) -> Any:
    if isinstance(message, Mapping) and len(message) == 1 and (role := min(message)) in _ROLES:
        message = freeze({"role": role, "content": message[role]})
    if not isinstance(message, Mapping) or message.get("role") not in _ROLES:
        raise ValueError("it needs `content`, and a `role` of user, assistant, system or tool")
    content = message.get("content")
    if not isinstance(content, (str, tuple)) and not (content is None and "tool_calls" in message):
        raise ValueError("its `content` must be text")
    if message["role"] == "tool" and not message.get("tool_call_id"):
        raise ValueError("a tool's result needs the `tool_call_id` of the call that it answers")
    if not (calls := message.get("tool_calls")):
        return message
    if not isinstance(calls, tuple):
        raise ValueError("its `tool_calls` must be a list")
    # Some frameworks refuse a message that has no `content` at all.
    return freeze({"content": None, **message, "tool_calls": list(map(_tool_call, calls))})


def _tool_call(call: Any) -> Any:
    """`{id, name, arguments}` is short for the nested form, and arguments may be an object."""
    function = call.get("function", call) if isinstance(call, Mapping) else None
    if not isinstance(function, Mapping) or not (call.get("id") and function.get("name")):
        raise ValueError("each of its `tool_calls` needs an `id`, a `name` and `arguments`")
    named = {"name": function["name"], "arguments": as_text(function.get("arguments", {}))}
    others = {} if function is call else call
    return {**others, "id": str(call["id"]), "type": "function", "function": named}
