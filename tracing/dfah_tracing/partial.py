"""The calls that spans show although they give no whole path, as when a run crashed."""

from collections.abc import Iterable

from dfah_tracing.model_spans import read_model_spans
from dfah_tracing.path import read_path
from dfah_tracing.runs import TracedCall
from dfah_tracing.spans import Span
from dfah_tracing.tool_spans import read_tool_spans
from dfah_tracing.tree import Tree


def calls_shown(spans: Iterable[Span]) -> list[TracedCall]:
    """Each was made or asked for. There may have been others, so this is never a path."""
    try:
        tree = Tree(spans)
        turns = [turn for turn in read_model_spans(tree) if not turn.is_nested]
        steps = read_path(turns, read_tool_spans(tree)).steps
        return list(filter(None, (step.call(()) for step in steps)))
    except (RecursionError, UnicodeError):  # Values that no instrumentation writes.
        return []
