"""What is read from a service's reply, where it could pass for more than it is."""

import pytest

from dfah_protocol.tokens import Tokens
from dfah_worker.agents.service.replies import tokens_in

USED = {"usage": {"prompt_tokens": 10, "completion_tokens": 5}}


@pytest.mark.parametrize(
    ("other", "expression", "is_known"),
    [
        ({"usage": None}, "steps[*].usage", False),
        ({"role": "assistant", "content": "Hi"}, "steps[].usage", False),
        ({"role": "user", "content": "Hi"}, "steps[*].usage", True),
        ({"type": "tool", "content": "ok"}, "steps[*].usage", True),
        ({"usage": None}, "steps[?usage].usage", True),
    ],
)
def test_a_model_call_without_usage_is_not_passed_over(other, expression, is_known):
    counts = tokens_in({"steps": [USED, other]}, expression)
    assert counts == [Tokens(10, 5)] + ([] if is_known else [None])
