"""Which model calls count as a run's first request."""

import pytest

from dfah_tracing.messages import Message
from dfah_tracing.model_spans import ModelSpan, request_hash
from dfah_tracing.spans import Span

MS = 1_000_000


def call(text, start_ns, end_ns):
    span = Span(trace_id="t", span_id=text, start_ns=start_ns, end_ns=end_ns)
    return ModelSpan(span, [], [], False, False, listed=[Message("user", [text])])


@pytest.mark.parametrize(
    ("start_ns", "is_among_the_first"),
    [(6 * MS, False), (5 * MS, False), (5 * MS + 1, True), (4 * MS, True)],
)
def test_a_start_that_was_rounded_down_is_no_overlap(start_ns, is_among_the_first):
    first, second = call("first", MS, 5 * MS + 400_000), call("second", start_ns, 9 * MS)
    assert (request_hash([first, second]) != request_hash([first])) == is_among_the_first
