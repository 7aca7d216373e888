"""The two ends of a run: what the user said, and what the agent answered."""

from msgspec import UNSET

from dfah_protocol.canonical import canonical_json
from dfah_tracing.blocks import Runner, ToolRequest
from dfah_tracing.dialect import Dialect
from dfah_tracing.dialects import overrides
from dfah_tracing.messages import Message
from dfah_tracing.model_spans import ModelSpan, first_found
from dfah_tracing.path import PathEntry
from dfah_tracing.spans import Span


def is_output_tool(name: str, spans: list[Span]) -> bool:
    return any(says(name, spans) for says in overrides(Dialect.is_output_tool))


def is_not_text(message: Message) -> bool:
    return message.has_media or bool(message.unknown)


def given_to(root: Span) -> list[Message]:
    """What an agent's own span says that it started from."""
    if state := first_found(Dialect.run_input, root):
        return state
    own = ModelSpan.as_listed(root)
    return [] if own.is_cut else own.given


def user_messages(root: Span | None, turn: ModelSpan | None) -> list[Message]:
    """The user's messages at the start of the run. The last is its input.

    The agent's own span comes first, since a prompt template may stand between it and the model.
    """
    sources = [turn.given if turn and not turn.is_cut else []]
    if root is not None:
        sources.insert(0, given_to(root))
        sources.append(first_found(Dialect.run_history, root))
    found = [[message for message in source if message.is_from_user] for source in sources]
    found = [each for each in found if each and (each[-1].texts or is_not_text(each[-1]))]
    if not found:
        return []
    # A graph with memory is handed only the newest message, but its model sees them all.
    same = [each for each in found[:2] if each[-1].text == found[0][-1].text]
    return max(same, key=len)


def output_tool(
    root: Span | None, turn: ModelSpan | None, steps: list[PathEntry], spans: list[Span]
) -> PathEntry | None:
    """The call that is no tool call but the way in which the model gave a typed answer."""
    # An agent that writes code calls it like any other function.
    if steps and steps[-1].is_unasked and is_output_tool(steps[-1].request.name, spans):
        return steps[-1]
    if turn is None:
        return None
    for step in reversed(steps):
        if step.request in turn.requests and (
            is_output_tool(step.request.name, spans) or (step.is_unanswered and _is_typed(root))
        ):
            return step
    return None


def _is_typed(root: Span | None) -> bool:
    return root is not None and any(says(root) for says in overrides(Dialect.has_typed_output))


def final_output(root: Span | None, turn: ModelSpan | None, typed: PathEntry | None) -> str | None:
    """Text that came with tool calls is no answer, whatever it says."""
    said = turn.text if turn and not turn.is_cut and not turn.open_requests else None
    if typed is not None:
        said = _typed_answer(typed.request)
    declared = None if root is None else _declared_output(root)
    if declared is None or (said is not None and (typed or declared.strip() == said.strip())):
        return said
    return declared


def answer_of(last: list[Message], steps: list[PathEntry]) -> str | None:
    """The answer in a run's last reply. Takes the calls that are only an answer out of `steps`."""
    typed = [step for step in steps if is_output_tool(step.request.name, [])]
    if typed:
        steps[:] = [step for step in steps if not is_output_tool(step.request.name, [])]
        return _typed_answer(typed[-1].request)
    if any(each.runner is Runner.AGENT for message in last for each in message.requests):
        return None
    return next((m.text for m in reversed(last) if m.texts and m.role == "assistant"), None)


def _typed_answer(call: ToolRequest) -> str | None:
    if call.arguments is None:
        return None
    answers = (read(call.name, call.arguments) for read in overrides(Dialect.answer_in))
    answer = next((each for each in answers if each is not UNSET), call.arguments)
    return answer if isinstance(answer, str) else canonical_json(answer).decode()


def _declared_output(root: Span) -> str | None:
    made = first_found(Dialect.run_output, root)
    if not made and not (own := ModelSpan.as_listed(root)).is_cut:
        made = own.made
    if made and made[-1].role == "assistant" and not made[-1].requests:
        return made[-1].text
    return None
