"""Properties of the measures, and agreement between the public functions and the report."""

from collections import Counter

import pytest
from hypothesis import given
from hypothesis import strategies as st

import dfah
from dfah import metrics
from dfah_coordinator.measures.episodes import episodes_of
from dfah_coordinator.measures.groups import measure_group
from dfah_coordinator.measures.tally import Tally
from dfah_protocol.formats.pack import Outcome
from dfah_protocol.paths import path_fields
from support.scripted import answer, make_agent

MANIFEST = make_agent(answer).manifest
calls = st.builds(
    lambda name, argument, result: dfah.ToolCall(
        name=name, arguments={"x": argument}, output_hash=result * 64, result_state="observed_empty"
    ),
    st.sampled_from("ab"),
    st.booleans(),
    st.sampled_from("01"),
)
replays = st.tuples(st.sampled_from(["yes", "no"]), st.lists(calls, max_size=3))
groups = st.lists(replays, min_size=2, max_size=5)


def outcome(decision, path, status=dfah.EpisodeStatus.VALID, payload=b"p" * 32, cost=0.0):
    state = dfah.ChannelState("observed_nonempty" if path else "observed_empty")
    return Outcome(
        *(0, 0, status, 0, 0, cost, True),
        error_kind=None if status == "valid" else "Error",
        decision=decision,
        trajectory_state=state,
        payload_hash=payload,
        **path_fields(path),
    )


def measured(group, case_id="c", task="t", cost=0.0):
    return measure_group(case_id, task, [outcome(*replay, cost=cost) for replay in group], [])


@given(groups)
def test_a_group_is_measured_as_the_public_functions_measure_it(group):
    decisions, paths = zip(*group, strict=True)
    case = measured(group).report

    assert case.dar == metrics.dar(decisions) == max(Counter(decisions).values()) / len(group)
    assert case.gap == metrics.delta_dt(decisions, paths)
    for mode in metrics.PathMode:
        assert getattr(case.tar, mode) == metrics.tar(paths, mode)
    assert 1 / len(group) <= case.tar.strong <= case.tar.seq <= case.tar.bag <= case.tar.set <= 1
    assert case.unanimous_with_path_change == (case.dar == 1 and case.tar.strong < 1)


@given(groups, st.randoms())
def test_the_order_of_replays_does_not_matter(group, random):
    assert measured(random.sample(group, len(group))).report == measured(group).report


@given(st.lists(st.tuples(groups, st.sampled_from("xy"), st.floats(0, 9)), min_size=1, max_size=6))
def test_the_order_of_groups_does_not_change_one_bit_of_the_totals(cases):
    each = [measured(group, f"c{n}", task, cost) for n, (group, task, cost) in enumerate(cases)]
    forwards, backwards = Tally(), Tally()
    for first, last in zip(each, reversed(each), strict=True):
        forwards.add(first)
        backwards.add(last)

    assert forwards.report_fields() == backwards.report_fields()


def test_a_small_task_weighs_as_much_as_a_large_one():
    steady, flipping = [("yes", [])] * 2, [("yes", []), ("no", [])]
    cases = [measured(steady, task="large").report] * 9 + [measured(flipping, task="small").report]

    assert metrics.task_weighted(cases).dar == 0.75


@given(
    st.lists(
        st.none()
        | st.builds(
            outcome,
            st.just("yes"),
            st.lists(calls, max_size=1),
            st.sampled_from(dfah.EpisodeStatus) | st.just(dfah.EpisodeStatus.VALID),
            st.sampled_from([b"p" * 32, b"q" * 32]),
        ),
        min_size=2,
        max_size=3,
    )
)
def test_a_report_gives_the_reasons_that_evaluate_group_gives(outcomes):
    group = measure_group("c", "t", outcomes, [])
    public = metrics.evaluate_group(episodes_of(MANIFEST, group), required_replays=len(outcomes))

    assert set(group.reasons) == {reason.rpartition(":")[2] for reason in public.reasons}
    assert public.eligible == (group.report is not None)


def test_nothing_is_never_agreement():
    assert Tally().report_fields()["dar"] is None
    with pytest.raises(ValueError):
        metrics.dar([])
    with pytest.raises(ValueError):
        metrics.tar([dfah.Trajectory(state="unavailable")] * 2)


def test_plain_lists_of_tool_names_are_paths():
    paths = [["a", "b"], ["a", "b"], ["b", "a"], []]

    assert (dfah.metrics.tar(paths), dfah.metrics.tar(paths, "bag")) == (0.5, 0.75)
    assert dfah.metrics.delta_dt(["yes"] * 4, paths) == 0.5
    with pytest.raises(ValueError, match="not names"):
        dfah.metrics.tar(paths, "strong")
    with pytest.raises(ValueError, match="not the text"):
        dfah.metrics.tar(["ab", "ab"])
    with pytest.raises(ValueError, match="identical episode denominator"):
        dfah.metrics.delta_dt(["yes"], paths)
