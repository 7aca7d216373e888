"""The review queue, aligned paths and tool habits, and `dfah inspect`, which shows them."""

import json
from itertools import permutations
from random import Random

import pytest
from hypothesis import given
from hypothesis import strategies as st

from dfah_coordinator.measures.alignment import align
from dfah_coordinator.measures.review import ReviewQueue, review_rank
from dfah_coordinator.measures.similarity import path_similarity
from dfah_coordinator.measures.tool_variation import ToolVariations
from support.tabled import command, group, run_table


def aligned(*paths, most_steps=40):
    return align(group([("yes", path) for path in paths]), most_lanes=8, most_steps=most_steps)


@given(st.lists(st.text("abc", max_size=7), min_size=2, max_size=6))
def test_every_path_can_be_read_back_and_the_mark_is_where_they_first_differ(paths):
    alignment = aligned(*paths)
    for column, lane in enumerate(alignment.lanes):
        shown = "".join(row.cells[column].tool or "" for row in alignment.rows)
        assert {paths[replay] for replay in lane.replays} == {shown}
    differing = [step for step in range(1, 8) if len({path[:step] for path in paths}) > 1]
    assert alignment.first_divergence == min(differing, default=None)


@pytest.mark.parametrize(
    ("other", "changes"),
    [
        ("ac", [None, "skipped", None]),
        ("abbc", [None, None, "repeated", None]),
        ("abxc", [None, None, "added", None]),
        ("axc", [None, "replaced", None]),
        ("bca", ["moved", None, None, "moved"]),
    ],
)
def test_a_difference_is_named_against_the_most_common_path(other, changes):
    assert [row.cells[1].change for row in aligned(other, "abc", "abc").rows] == changes


def test_long_paths_are_shown_from_just_before_they_part():
    alignment = aligned("a" * 500 + "b" + "cd" * 250, "a" * 500 + "cd" * 250, most_steps=10)
    assert (alignment.rows[0].step, alignment.first_divergence) == (498, 501)
    assert alignment.later_steps_left_out
    assert sum(bool(row.cells[1].change) for row in alignment.rows) == 1


def test_a_rare_decision_is_shown_even_among_too_many_paths():
    replays = [("yes", "a" * n) for n in range(20)] + [("no", "a")]
    alignment = align(group(replays), most_lanes=4, most_steps=40)
    assert "no" in [lane.decision for lane in alignment.lanes]
    assert alignment.replays_left_out == 17


def test_the_usual_decision_is_the_one_that_others_are_set_against():
    replays = [("no", "a"), ("no", "a"), ("yes", "b"), ("yes", "c"), ("yes", "a")]
    assert align(group(replays), most_lanes=8, most_steps=40).lanes[0].replays == [4]


@pytest.mark.parametrize("paths", list(permutations(["ac", "abc", "aabc"])))
def test_when_no_path_is_most_common_the_one_nearest_the_rest_comes_first(paths):
    alignment = aligned(*paths)
    changes = {cell.change for row in alignment.rows for cell in row.cells}
    assert (paths[alignment.lanes[0].replays[0]], changes) == ("abc", {None, "skipped", "repeated"})


def test_a_path_that_was_not_captured_is_not_a_divergence():
    alignment = align(group([(None, ""), ("yes", "ab")]), most_lanes=8, most_steps=40)
    assert [lane.captured for lane in alignment.lanes] == [True, False]
    assert alignment.first_divergence is None


@pytest.mark.parametrize(
    ("other", "expected"),
    [
        ("abd", {"c": (1, 0, 0)}),
        ("babcd", {"b": (0, 1, 0)}),
        ("acbd", {"b": (0, 0, 1), "c": (0, 0, 1)}),
        ("dabc", {"d": (0, 0, 1)}),
        ("abcd", {}),
    ],
)
def test_habits_blame_only_the_tools_that_varied(other, expected):
    habits = ToolVariations()
    habits(group([("yes", "abcd"), ("yes", "abcd"), ("yes", other)]))
    assert {h.tool: (h.skipped, h.repeated, h.reordered) for h in habits.varying()} == expected


def test_a_bounded_queue_keeps_the_head_of_the_whole_one():
    random, queue = Random(1), ReviewQueue(10)
    groups = [
        group([(random.choice("yyyyyyn"), random.choice(["a", "ab"])) for _ in range(3)], str(n))
        for n in range(300)
    ]
    for each in groups:
        queue(each)
    groups.sort(key=lambda each: review_rank(each.report, path_similarity(each)))
    assert queue.head() == groups[:10]


def test_decision_flips_head_the_queue_although_they_are_not_flagged(tmp_path):
    table = {f"a{n}": [("yes", "ab"), ("yes", "ab"), ("yes", "a")] for n in range(5)}
    table |= {f"z{n}": [("yes", "a"), ("no", "a"), ("yes", "a")] for n in range(15)}
    table |= {"steady": [("yes", "a")] * 3, "broken": [("yes", "a"), ("yes", "a"), (None, "")]}
    assert run_table(tmp_path, table).flagged_groups == 5
    shown = json.loads(command("inspect", tmp_path, "--json").stdout)
    assert [case["finding"] for case in shown["queue"]] == ["decision_flip"] * 15 + ["tool_set"] * 5
    assert [case["case_id"] for case in shown["ineligible"]] == ["broken"]
    text = command("inspect", tmp_path, "--limit", 3).stdout
    assert "flipped in 15 of 21 eligible cases" in text and "17 more cases not shown" in text
    assert "ineligible: decision_missing" in command("inspect", tmp_path, "--case", "broken").stdout


@pytest.mark.parametrize("capture", [True, False])
def test_inspect_names_the_argument_that_differed_only_if_it_was_captured(tmp_path, capture):
    def call(days, at):
        return "yes", ["open", ("search", {"who": "same-for-all", "days": days, "at": at})]

    table = {"\x1b[2J": [call(30, 1), call(90, 2), call(30, 3)]}
    run_table(tmp_path, table, capture_tool_arguments=capture, ignore_arguments=["at"])
    text = command("inspect", tmp_path, "--case", "\x1b[2J").stdout
    (marked,) = [line for line in text.splitlines() if line.startswith("> 2")]
    assert ("search (days = 30)" in marked and "search (days = 90)" in marked) == capture
    assert ("--capture-tool-arguments" in text) != capture
    assert "same-for-all" not in text and "at =" not in text and "\x1b" not in text


def test_long_arguments_and_paths_are_shown_where_they_differ(tmp_path):
    def call(year):
        query = f"{'x' * 300} year={year} {'y' * 300}"
        return "yes", [*["open"] * 600, ("search", {"query": query})]

    run_table(tmp_path, {"c": [call(2024), call(2025)]}, capture_tool_arguments=True)
    command("analyze", tmp_path, "--report", tmp_path / "page.html")
    text = command("inspect", tmp_path, "--case", "c").stdout
    for shown in (text, (tmp_path / "page.html").read_text()):
        assert "year=2024" in shown and "year=2025" in shown
    assert "and 581 more" in text and "left out here" in text and len(text) < 5000
