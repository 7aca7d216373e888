"""Signs that a stored trace lacks some of its spans."""

from dfah_tracing.model_spans import read_model_spans
from dfah_tracing.runs import AgentRun
from dfah_tracing.spans import SpanKind
from dfah_tracing.tree import Tree
from dfah_tracing.values import as_traced


def has_lost_spans(tree: Tree, run: AgentRun) -> bool:
    # One absent parent may be another service's span. Beside any other, it is a hole.
    return len(_parents_of_work(tree)) > 1 or _skips_to_its_answer(tree, run)


def lacks_root(tree: Tree) -> bool:
    return None not in _parents_of_work(tree)


def _parents_of_work(tree: Tree) -> set[str | None]:
    """What the model calls and tool calls hang from: None for a root, or an absent span."""
    work = (*tree.of_kind(SpanKind.MODEL), *tree.of_kind(SpanKind.TOOL))
    return {[span, *tree.ancestors(span)][-1].parent_id for span in work}


def _skips_to_its_answer(tree: Tree, run: AgentRun) -> bool:
    """The agent's span has an answer, but the model's last reply in sight asks for a tool."""
    if run.output is None or not run.calls or run.calls[-1].result == as_traced(run.output):
        return False
    turns = [turn for turn in read_model_spans(tree) if not turn.is_nested]
    asked = {request.name for turn in turns[-1:] for request in turn.open_requests}
    # The tool through which a model gives a typed answer is not among the calls.
    return bool(asked) and asked <= {call.name for call in run.calls}
