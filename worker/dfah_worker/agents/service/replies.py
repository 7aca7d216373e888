"""Finds the answer, the messages and the cost in a service's reply."""

import re
from collections.abc import Mapping
from math import isfinite
from typing import Any

import jmespath  # type: ignore[import-untyped]

from dfah_protocol.errors import AgentContractError
from dfah_protocol.tokens import Tokens
from dfah_tracing.apis.usage import tokens_of
from dfah_tracing.messages import read_message
from dfah_tracing.values import items
from dfah_worker.answers.content import answer_text
from dfah_worker.answers.labels import typed_label

LOCATIONS = ("answer", "messages", "usage", "cost_usd")
_KEYS_SHOWN = 12
_PROJECTION = re.compile(r"([^*|]*\[\*?\])\.([^\[|]+)")


def check_location(expression: str) -> None:
    """Raises ValueError."""
    try:
        jmespath.compile(expression)
    except (ValueError, RecursionError):
        raise ValueError(
            'write a JMESPath, such as reply.text, messages[-1].content or "a-key".text'
        ) from None


def _at(reply: Any, expression: str) -> Any:
    try:
        return jmespath.search(expression, reply)
    except (ValueError, TypeError, RecursionError):  # The message would quote the reply.
        return None


def _lacking(reply: Any, key: str, expression: str, wanted: str) -> AgentContractError:
    names = list(reply)[:_KEYS_SHOWN] if _is_object(reply) else []
    keys = ", ".join(f"{name:.40}" for name in names)
    has = f"; it has the keys {keys}" if keys else ""
    return AgentContractError(f"the reply has no {wanted} at `{key}: {expression}`{has}")


def _is_object(value: Any) -> bool:
    return isinstance(value, Mapping)


def answer_in(reply: Any, expression: str, needs_decision: bool) -> Any:
    answer = _at(reply, expression)
    if needs_decision and type(answer) in (int, float):
        return f"ANSWER: {answer}"
    if answer is None or (
        needs_decision and answer_text(answer) is None and typed_label(answer) is None
    ):
        raise _lacking(reply, "answer", expression, "text, label or number")
    return answer


def messages_in(reply: Any, expression: str) -> list[Any]:
    if not isinstance(messages := _at(reply, expression), list) or not messages:
        raise _lacking(reply, "messages", expression, "list of messages")
    return messages


def tokens_in(reply: Any, expression: str) -> list[Tokens | None]:
    """One usage object, or one for each model call."""
    found = _at(reply, expression)
    listed = found if found and isinstance(found, list) else [found]
    counts = [tokens_of(each) if _is_object(each) else None for each in listed]
    return counts + [None] * _steps_left_out(reply, expression)


def _steps_left_out(reply: Any, expression: str) -> int:
    """`steps[*].usage` passes over a step that has none, though it may have called a model."""
    if not (parts := _PROJECTION.fullmatch(expression.strip())):
        return 0
    return sum(
        _at(step, parts[2]) is None and read_message(step, "assistant").role == "assistant"
        for step in items(_at(reply, parts[1]))
    )


def cost_in(reply: Any, expression: str) -> float | None:
    cost = _at(reply, expression)
    try:
        usd = float(cost) if type(cost) in (int, float, str) else -1.0
    except (ValueError, OverflowError):
        return None
    return usd if isfinite(usd) and usd >= 0 else None


def came_from(answer: Any, said: str) -> bool:
    """Whether the answer is what a model said, or was cut from it, or wrapped around it."""
    given = answer_text(answer) or typed_label(answer) or ""
    given, said = (_words(text) for text in (given.removeprefix("ANSWER: "), said))
    if not given:
        return _is_object(answer) and any(came_from(each, said) for each in answer.values())
    return bool(said) and (given in said or said in given)


def _words(text: str) -> str:
    """With a space on each side of each, so that `no` is not found in `another`."""
    words = re.findall(r"[^\W_]+", text.casefold())
    return f" {' '.join(words)} " if words else ""
