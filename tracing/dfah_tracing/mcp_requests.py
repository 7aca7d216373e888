"""The spans of an MCP client's requests. They show an `isError` that a framework has dropped."""

import re
from collections import defaultdict
from collections.abc import Iterable

from dfah_tracing.spans import Span, SpanKind
from dfah_tracing.tree import Tree

METHOD, CALL = "mcp.method.name", "tools/call"


def failed_mcp_calls(tree: Tree) -> dict[int, list[str]]:
    """By the id() of a tool's span, the servers' tools whose last request under it failed."""
    last: defaultdict[int, dict[str, bool]] = defaultdict(dict)
    for span in tree.spans:
        if span.attributes.get(METHOD) == CALL:
            tool = next((s for s in tree.ancestors(span) if tree.kind(s) is SpanKind.TOOL), None)
            if tool is not None and (name := span.name.partition(f"{CALL} ")[2]):
                last[id(tool)][name] = span.failed or "error.type" in span.attributes
    return {tool: [name for name in calls if calls[name]] for tool, calls in last.items()}


def is_handshake(spans: Iterable[Span]) -> bool:
    """Whether they are all MCP messages that call no tool, as when a client connects."""
    methods = [span.attributes.get(METHOD) for span in spans]
    return bool(methods) and None not in methods and CALL not in methods


def is_among(tool: str, of_servers: Iterable[str]) -> bool:
    """A framework may add a prefix. A tool of another name may have coped with the failure."""
    return any(_plain(tool).endswith(_plain(name)) for name in of_servers)


def _plain(name: str) -> str:
    return re.sub(r"[\W_]+", "_", f"_{name}")
