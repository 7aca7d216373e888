"""The calls of a logged conversation. Each format is reworded for the one reader of messages."""

from collections.abc import Mapping, Sequence
from typing import Any

from dfah_tracing.message_lists import read_message_list
from dfah_tracing.runs import TracedCall, Unavailable

NO_MESSAGES = "the log holds no messages for them"
UNKNOWN_CONTENT = "a message has a role or a block that is not understood"
_ROLES = ("system", "user", "assistant", "tool")
_CAUSES = {
    Unavailable.UNKNOWN_CONTENT: UNKNOWN_CONTENT,
    Unavailable.STRAY_RESULT: "a tool's result answers no call",
    Unavailable.NO_MESSAGES: "no message is the agent's",
}


def calls_in(messages: Sequence[Any]) -> Sequence[TracedCall] | str:
    """Every call that the agent asked for, or why that is unknown."""
    if not messages:
        return NO_MESSAGES
    run = read_message_list(messages, whole=True)
    if not isinstance(run, Unavailable) and run.calls is not None:
        return run.calls
    gap = run if isinstance(run, Unavailable) else run.missing["path"]
    return _CAUSES.get(gap, f"their messages could not be read ({gap})")


def has_unknown_role(messages: Sequence[Mapping[str, Any]]) -> bool:
    """Such a message may hold a call."""
    return any(message.get("role") not in _ROLES for message in messages)


def request(call_id: Any, name: Any, arguments: Any) -> dict[str, Any]:
    block = {"type": "tool_use", "id": call_id, "name": name, "input": arguments}
    return {"role": "assistant", "content": [block]}


def result(call_id: Any, content: str, *, failed: bool | None) -> dict[str, Any]:
    block: dict[str, Any] = {"type": "tool_result", "tool_use_id": call_id, "content": content}
    return {"role": "user", "content": [block if failed is None else block | {"is_error": failed}]}


def calls_among(exchanges: list[dict[str, Any]]) -> Sequence[TracedCall] | str:
    """For a list of nothing but requests and results. Requests in a row were made at once."""
    messages: list[dict[str, Any]] = [{"role": "user", "content": "start"}]
    for each in exchanges:
        if each["role"] == messages[-1]["role"] == "assistant":
            messages[-1]["content"] += each["content"]
        else:
            messages.append(each | {"content": [*each["content"]]})
    return calls_in(messages) if exchanges else ()
