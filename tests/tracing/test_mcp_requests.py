"""A failure that only the MCP client's span shows."""

import pytest

from dfah_tracing.otlp import Decoder
from dfah_tracing.tool_spans import read_tool_spans
from dfah_tracing.tree import Tree
from support.traffic import as_protobuf, run_spans, span

TOOL_SPAN = 3


@pytest.mark.parametrize(
    ("tool", "requests", "has_failed"),
    [
        ("find", [("find", True)], True),
        ("shop_orders_find", [("orders.find", True)], True),
        ("find", [("find", False)], False),
        ("find", [("find", True), ("find", False)], False),
        ("find_or_guess", [("find", True)], False),
        ("refind", [("find", True)], False),
    ],
)
def test_a_tool_has_failed_if_its_own_last_request_did(tool, requests, has_failed):
    spans = run_spans(1, calls=[(tool, {}, "no such order")])
    for position, (name, is_error) in enumerate(requests, 20):
        attributes = {"mcp.method.name": "tools/call"}
        attributes |= {"error.type": "tool_error"} if is_error else {}
        spans.append(span(1, position, f"MCP send tools/call {name}", attributes, parent=TOOL_SPAN))

    (call,) = read_tool_spans(Tree(Decoder().protobuf(as_protobuf(spans))))

    assert call.failed is has_failed
