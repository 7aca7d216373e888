import pytest

from dfah_coordinator.measures.task_sizes import look_alikes, lopsided, too_small


@pytest.mark.parametrize(
    "other", ["Wire payments", "wire_payments ", "wire-payment", "wiré payments"]
)
def test_another_spelling_of_a_task_is_found(other):
    assert look_alikes({other: 1, "wire payments": 9, "aml": 9}) == [["wire payments", other]]


def test_tasks_that_really_differ_are_not_alike():
    assert look_alikes(dict.fromkeys(["tier1", "tier2", "<5", ">5", "支付", "合规", "-"], 3)) == []


@pytest.mark.parametrize(
    ("sizes", "small", "warned"),
    [
        ({}, [], []),
        ({"a": 1, "b": 1}, [], []),
        ({"a": 200, "b": 40}, [], []),
        ({"a": 200, "b": 1}, ["b"], ["b"]),
        ({"a": 1000, "b": 20, "c": 9}, ["c"], ["c", "b"]),
    ],
)
def test_lopsided_tasks(sizes, small, warned):
    assert (too_small(sizes), lopsided(sizes)) == (small, warned)
