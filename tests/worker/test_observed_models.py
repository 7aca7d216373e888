"""Which of the models that an agent called have the price of the one that it names."""

from types import SimpleNamespace

import pytest

from dfah_tracing.runs import ModelCall
from dfah_worker.agents.observed import is_pinned_model


@pytest.mark.parametrize(
    ("pinned", "called", "is_same"),
    [
        ("gpt-4o-mini", "openai/GPT-4o-mini-2024-07-18", True),
        ("claude-opus-4", "claude-opus-4-20250514", True),
        ("gemini-2.0-flash", "gemini-2.0-flash-001", True),
        ("command-r", "command-r-08-2024", True),
        ("claude-opus-4", "claude-opus-4-5", False),
        ("claude-opus-4", "claude-opus-4-5-20251101", False),
        ("gpt-4o", "gpt-4o-mini", False),
        ("gpt-4o", "20240718", False),
    ],
)
def test_a_date_leaves_a_model_the_same_and_a_version_does_not(pinned, called, is_same):
    assert is_pinned_model(SimpleNamespace(model=pinned), ModelCall(model=called)) is is_same
