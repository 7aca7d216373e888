"""Whether the spans that another process has exported so far are the whole of its run.

OpenTelemetry marks no end of a trace, and a lost leaf leaves no hole in the tree. The conversation
with the model is the second witness: each call is asked for by one model call and answered to the
next, and the last one gives the answer. So a path counts only if one conversation holds all of it.
"""

from collections.abc import Callable, Sequence

from dfah_tracing.blocks import Runner
from dfah_tracing.model_spans import ModelSpan, read_model_spans
from dfah_tracing.path import PathEntry, mark_side_conversations, read_path
from dfah_tracing.runs import AgentRun, Unavailable
from dfah_tracing.spans import Span, SpanKind
from dfah_tracing.tool_spans import read_tool_spans
from dfah_tracing.tree import Tree

# A client's span has one of these. The rest of the trace may be in the process that it called.
_OUTGOING = ("url.full", "http.url", "rpc.system", "rpc.system.name", "messaging.system")


def is_connected(spans: Sequence[Span], caller_id: str) -> bool:
    """Whether every span's parent is here. A parent ends last, so it usually comes last."""
    known = {caller_id, *(span.span_id for span in spans)}
    return bool(spans) and all(span.parent_id in known for span in spans)


def path_doubt(
    spans: Sequence[Span], run: AgentRun, gave_answer: Callable[[str], bool], has_tool_spans: bool
) -> Unavailable | None:
    """SPANS_MISSING if a span is known to be absent, and UNCONFIRMED if one could be.

    `gave_answer` says whether a model's text is the source of the service's answer.
    `has_tool_spans` says that other traces of this service had spans for their tools.
    """
    tree = Tree(spans)
    executions, all_turns = read_tool_spans(tree), read_model_spans(tree)
    if not executions:
        mark_side_conversations(all_turns)
    turns = [turn for turn in all_turns if not turn.is_nested]
    # The call that gives a typed answer is no step.
    names = {call.name for call in run.calls or ()}
    steps = [step for step in read_path(turns, executions).steps if step.request.name in names]
    if any(step.is_recalled or step.is_unanswered for step in steps):
        return Unavailable.SPANS_MISSING
    lacks_span = any(
        call.started_ns is None and not (call.is_hosted or call.failed) for call in run.calls or ()
    )
    if not turns or (lacks_span and (has_tool_spans or executions)):
        return Unavailable.UNCONFIRMED
    said = run.output if turns[-1].open_requests else turns[-1].text
    is_confirmed = (
        all(map(_is_witnessed, steps))
        and _is_one_conversation(turns)
        and bool(said and gave_answer(said))
        and not _calls_an_unseen_process(tree, turns)
    )
    return None if is_confirmed else Unavailable.UNCONFIRMED


def _is_witnessed(step: PathEntry) -> bool:
    is_told = step.response is not None or step.request.runner is Runner.PROVIDER
    return is_told and not step.is_unasked


def _is_one_conversation(turns: list[ModelSpan]) -> bool:
    """One that ends before the last could have been lost whole, and nothing would show it."""
    first = next((at for at, turn in enumerate(turns) if turn.requests), len(turns))
    return all(turn.open_requests for turn in turns[first:-1])


def _calls_an_unseen_process(tree: Tree, turns: list[ModelSpan]) -> bool:
    """During the conversation, such a call is the model's or a tool's."""
    parents = {span.parent_id for span in tree.spans}
    start, end = turns[0].span.start_ns, max(turn.span.end_ns for turn in turns)
    return any(
        span.span_id not in parents
        and not span.attributes.keys().isdisjoint(_OUTGOING)
        and not start <= span.start_ns <= end
        and all(tree.kind(each) is not SpanKind.MODEL for each in (span, *tree.ancestors(span)))
        for span in tree.spans
    )
