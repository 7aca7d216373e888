"""Token counts come out the same, whichever convention a provider reports them in."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from dfah_protocol.tokens import Tokens, reconciled, summed_usage

COUNT = st.integers(0, 5000)


@settings(derandomize=True, max_examples=150)
@given(st.integers(1, 5000), COUNT, COUNT, COUNT, COUNT, st.booleans(), st.booleans())
def test_a_total_shows_which_parts_were_counted_apart(
    fresh, said, cached, reasoning, written, cache_apart, reasoning_apart
):
    cache = cached + written
    true = Tokens(fresh + cache, said + reasoning, cached, reasoning, written)
    reported = true._replace(
        input=fresh if cache_apart else true.input, output=said if reasoning_apart else true.output
    )
    found = reconciled(reported, true.input + true.output)
    if reasoning in (cache, written):
        # The total cannot tell the two apart, so the dearer reading is taken.
        assert found.input + found.output == true.input + true.output
        assert found.output >= true.output
    else:
        assert found == true


@pytest.mark.parametrize(
    ("reported", "total", "expected"),
    [
        (Tokens(100, 10), 1010, Tokens(100, 910, reasoning=900)),
        (Tokens(100, 10, cached=60), 1010, Tokens(100, 910, 60, 900)),
        (Tokens(100, 10), 0, Tokens(100, 10)),
        (Tokens(4, 10, cached=900), None, Tokens(904, 10, 900)),
        (Tokens(100, 10), 105, None),
        (Tokens(100, 10, reasoning=5), 1010, None),
        (Tokens(0, 10), None, None),
        (Tokens(100, -1), None, None),
        (Tokens(2**63, 1), None, None),
    ],
)
def test_counts_add_up_or_are_unknown(reported, total, expected):
    assert reconciled(reported, total) == expected


def test_one_uncounted_call_leaves_the_whole_episode_uncounted():
    usage = summed_usage([Tokens(100, 10), None], {})
    assert (usage.total_tokens, usage.provider_usage["uncounted_model_calls"]) == (0, 1)
