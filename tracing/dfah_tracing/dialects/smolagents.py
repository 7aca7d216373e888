"""What smolagents puts in OpenInference's attributes."""

from collections.abc import Mapping, Sequence
from typing import Any

from msgspec import UNSET

from dfah_tracing.dialect import Dialect, ToolFields
from dfah_tracing.messages import Message
from dfah_tracing.spans import Span
from dfah_tracing.values import first_text, items, members

_ANSWER_TOOL = "final_answer"
_WRAPPER = {"args", "kwargs", "sanitize_inputs_outputs"}


class Smolagents(Dialect):
    order = 65

    def read_tool(self, span: Span, found: ToolFields) -> ToolFields:
        """A tool's span holds the arguments of the wrapper that called it."""
        given = members(found.arguments)
        if given.keys() != _WRAPPER:
            return found
        positional, named = items(given["args"]), members(given["kwargs"])
        names = list(members(span.attributes.get("tool.parameters")))
        if span.attributes.get("tool.name") == _ANSWER_TOOL:
            names = names or ["answer"]
        if len(positional) > len(names):
            return found._replace(arguments=UNSET)
        return found._replace(arguments={**dict(zip(names, positional, strict=False)), **named})

    def run_input(self, root: Span) -> list[Message]:
        task = _task(root)
        return [Message("user", [task])] if task else []

    def run_output(self, root: Span) -> list[Message]:
        answer = first_text(root.attributes, "output.value") if _task(root) else None
        return [Message("assistant", [answer])] if answer else []

    def is_output_tool(self, name: str, spans: Sequence[Span]) -> bool:
        return name == _ANSWER_TOOL and any(map(_is_own, spans))

    def answer_in(self, name: str, arguments: Mapping[str, Any]) -> Any:
        return arguments.get("answer", UNSET) if name == _ANSWER_TOOL else UNSET


def _is_own(span: Span) -> bool:
    if "smolagents" in span.scope or _task(span):
        return True
    return members(span.attributes.get("input.value")).keys() == _WRAPPER


def _task(root: Span) -> str | None:
    given = members(root.attributes.get("input.value"))
    return first_text(given, "task") if "reset" in given else None
