"""The two ends of a run: what the user said, and what the agent answered."""

from typing import Any

from dfah_protocol.canonical import canonical_json
from dfah_protocol.traces.messages import Message, read_message
from dfah_protocol.traces.path import Step
from dfah_protocol.traces.spans import Span
from dfah_protocol.traces.turns import Turn
from dfah_protocol.traces.values import decoded, first, first_text, items, members


def is_output_tool(name: str) -> bool:
    """Pydantic AI gets a typed answer by offering the model a tool of such a name."""
    return name == "final_result" or name.startswith("final_result_")


def user_messages(root: Span | None, turn: Turn | None) -> list[Message]:
    """The user's messages at the start of the run. The last is its input.

    The agent's own span comes first, since a prompt template may stand between it and the model.
    """
    sources = [turn.given if turn and not turn.is_cut else []]
    if root is not None:
        own = Turn.of(root)
        state = _state_messages(first(root.attributes, "input.value"), "user")
        sources.insert(0, state or ([] if own.is_cut else own.given))
        history = items(decoded(root.attributes.get("pydantic_ai.all_messages")))
        sources.append([read_message(each) for each in history])
    found = [[message for message in source if message.is_from_user] for source in sources]
    found = [each for each in found if each and (each[-1].texts or each[-1].has_media)]
    if not found:
        return []
    # A graph with memory is handed only the newest message, but its model sees them all.
    same = [each for each in found[:2] if each[-1].text == found[0][-1].text]
    return max(same, key=len)


def _state_messages(value: Any, role: str) -> list[Message]:
    """The messages in a graph's state, or the one text that a chain took or gave."""
    state = decoded(value)
    if isinstance(state, dict) and "messages" in state:
        return [read_message(each) for each in items(state["messages"]) or [state["messages"]]]
    if isinstance(state, dict) and len(state) == 1:
        (state,) = state.values()
    # Text that starts like this is a repr, or JSON that was cut short.
    is_text = isinstance(state, str) and state and not state.startswith(("{", "[", "<"))
    return [Message(role, [state])] if is_text else []


def output_tool(root: Span | None, turn: Turn | None, steps: list[Step]) -> Step | None:
    """The call that is no tool call but the way in which the model gave a typed answer."""
    if root is None or turn is None:
        return None
    is_declared = "structured_response" in members(root.attributes.get("output.value"))
    for step in reversed(steps):
        is_output = is_output_tool(step.request.name)
        if step.request in turn.requests and (is_output or (is_declared and step.is_unanswered)):
            return step
    return None


def final_output(root: Span | None, turn: Turn | None, typed: Step | None) -> str | None:
    """Text that came with tool calls is no answer, whatever it says."""
    said = turn.text if turn and not turn.is_cut and not turn.requests else None
    if typed is not None and typed.request.arguments is not None:
        said = canonical_json(typed.request.arguments).decode()
    declared = None if root is None else _declared_output(root)
    if declared is None or (said is not None and (typed or declared.strip() == said.strip())):
        return said
    return declared


def _declared_output(root: Span) -> str | None:
    if text := first_text(root.attributes, "final_result"):
        return text
    value = first(root.attributes, "output.value")
    own = Turn.of(root)
    made = _state_messages(value, "assistant") if "messages" in members(value) else []
    made = made or ([] if own.is_cut else own.made)
    if made and made[-1].role == "assistant" and not made[-1].requests:
        return made[-1].text
    return None
