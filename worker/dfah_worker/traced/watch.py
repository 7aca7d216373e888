"""Follows a traced agent while it runs, to stop it before a tool call that must not happen."""

from collections import Counter

from dfah_protocol.traces.ends import is_output_tool
from dfah_protocol.traces.executions import tool_name
from dfah_protocol.traces.spans import Span
from dfah_protocol.traces.tree import Kind, Tree, kind_of
from dfah_protocol.traces.turns import Turn, tools_offered
from dfah_worker import recorded
from dfah_worker.path_rules import CallLimit


class Watch:
    """Some instrumentations describe a tool's span only as it ends, so the asking counts too."""

    def __init__(self, limit: CallLimit | None) -> None:
        self._limit = limit
        # One call is seen when it is asked for and when it starts, by each instrumentation.
        self._seen: Counter[tuple[str, Kind]] = Counter()
        self._counted = 0

    def __call__(self, span: Span) -> None:
        kind = kind_of(span)
        for name in _tools_about_to_run(span, kind):
            recorded.guard(name)
            self._seen[span.scope, kind] += 1
            if self._limit is not None and self._seen[span.scope, kind] > self._counted:
                self._counted += 1
                self._limit.count()


def _tools_about_to_run(span: Span, kind: Kind) -> list[str]:
    names: list[str] = []
    if kind is Kind.TOOL and not span.end_ns:
        names = list(filter(None, [tool_name(span.attributes)]))
    elif kind is Kind.MODEL and span.end_ns:
        offered = tools_offered(span)
        asked = (request.name for request in Turn.of(span).requests)
        names = [name for name in asked if name in offered or not offered]
    return [name for name in names if not is_output_tool(name)]


def ended_in_tool_error(spans: list[Span]) -> bool:
    """Whether a tool failed, and the model was not called again."""
    tree = Tree(spans)
    for span in reversed(tree.spans):
        kind = tree.kind(span)
        if kind is Kind.MODEL and (span.failed or not tree.is_nested(span)):
            return False
        if kind is Kind.TOOL and span.failed:
            return True
    return False
