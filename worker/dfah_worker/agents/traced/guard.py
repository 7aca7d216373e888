"""Follows a traced agent while it runs, to stop it before a tool call that must not happen."""

from collections import Counter

from dfah_tracing.blocks import Runner
from dfah_tracing.ends import is_output_tool
from dfah_tracing.model_spans import asked_for, tools_offered
from dfah_tracing.spans import Span, SpanKind
from dfah_tracing.tool_spans import is_paused, tool_name
from dfah_tracing.tree import Tree
from dfah_worker.tools.call_limit import CallLimit
from dfah_worker.tools.recorded_tool import guard, guard_known_tools


class ToolCallGuard:
    """Some instrumentations describe a tool's span only as it ends, so the asking counts too."""

    def __init__(self, limit: CallLimit | None) -> None:
        self._limit = limit
        # One call is seen when it is asked for and when it starts, by each instrumentation.
        self._seen: Counter[tuple[str, SpanKind]] = Counter()
        self._counted = 0

    def __call__(self, span: Span, kind: SpanKind) -> None:
        guard_known_tools()
        for name in _tools_about_to_run(span, kind):
            guard(name)
            self._seen[span.scope, kind] += 1
            if self._limit is not None and self._seen[span.scope, kind] > self._counted:
                self._counted += 1
                self._limit.count()


def _tools_about_to_run(span: Span, kind: SpanKind) -> list[str]:
    names: list[str] = []
    if kind is SpanKind.TOOL and not span.end_ns:
        names = list(filter(None, [tool_name(span.attributes)]))
    elif kind is SpanKind.MODEL and span.end_ns:
        asked = asked_for(span)
        offered = tools_offered(span) if asked else []
        names = [
            request.name
            for request in asked
            if request.name in offered or not offered or request.runner is Runner.PROVIDER
        ]
    return [name for name in names if not is_output_tool(name, [span])]


def ended_in_tool_error(spans: list[Span]) -> bool:
    """Whether a tool failed, and the model was not called again."""
    tree = Tree(spans)
    for span in reversed(tree.spans):
        kind = tree.kind(span)
        if kind is SpanKind.MODEL and (span.failed or not tree.is_nested(span)):
            return False
        if kind is SpanKind.TOOL and span.failed and not is_paused(span):
            return True
    return False
