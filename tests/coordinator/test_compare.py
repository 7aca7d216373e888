import json

import pytest

from dfah_coordinator.measures.compared_run import ComparedRun, Modes
from dfah_coordinator.measures.comparison import compare
from support.tabled import command, run_table

STEADY = [("yes", "ab")] * 3
FLIPPING = [("yes", "ab"), ("no", "ab"), ("yes", "ab")]
FAILING = [("yes", "ab"), (None, ""), ("yes", "ab")]


def cases(*kinds):
    return {f"c{n:02d}": replays for n, replays in enumerate(kinds)}


@pytest.fixture(scope="module")
def steady(tmp_path_factory):
    run_table(out := tmp_path_factory.mktemp("steady"), cases(*[STEADY] * 20))
    return out


def compared(*arguments, expect=0):
    return json.loads(command("compare", *arguments, "--json", expect=expect).stdout)


def test_two_steady_agents_that_always_disagree(steady, tmp_path):
    run_table(tmp_path / "b", cases(*[[("no", "ba")] * 3] * 20), model="other")
    result = compared(steady, tmp_path / "b", "--fail-on-regression")
    assert (result["decisions_changed"], result["paths_changed"]) == (20, 20)
    assert (result["verdict"], result["differences"]["dar"]["point"]) == ("inconclusive", 0)
    assert result["manifest_differences"] == {"model": {"a": "m", "b": "other"}}
    assert result["changed_cases"][0]["b"] == {"decisions": ["no"], "paths": [["b", "a"]]}
    text = command("compare", steady, tmp_path / "b", "--report", tmp_path / "page.html").stdout
    assert "20 decisions changed" in text.splitlines()[0]
    assert "20 decisions changed" in (tmp_path / "page.html").read_text()


def test_a_regression_fails_only_when_asked_and_reverses_with_the_order(steady, tmp_path):
    run_table(tmp_path, cases(*[FLIPPING] * 15, *[STEADY] * 5))
    result = compared(steady, tmp_path)
    assert (result["verdict"], result["decided_by"]) == ("worse", ["dar"])
    dar = result["differences"]["dar"]
    assert (dar["a"], dar["b"], dar["point"]) == pytest.approx((1, 0.75, -0.25))
    assert dar["low"] < -0.25 < dar["high"] < 0
    assert compared(steady, tmp_path, "--fail-on-regression", expect=1) == result
    assert compared(tmp_path, steady, "--fail-on-regression")["verdict"] == "better"


def test_a_gap_that_narrows_because_decisions_flip_is_not_better(steady, tmp_path):
    detour = [("yes", "ab"), ("yes", "a"), ("yes", "ab")]
    run_table(tmp_path / "flips", cases(*[FLIPPING] * 20))
    run_table(tmp_path / "detours", cases(*[detour] * 20))
    gap = compared(steady, tmp_path / "flips")["differences"]["gap"]
    assert gap["high"] < 0 and gap["verdict"] == "inconclusive"
    assert compared(steady, tmp_path / "detours")["differences"]["gap"]["verdict"] == "worse"


def test_long_paths_are_shown_where_they_differ(tmp_path):
    for tool in ("before", "after"):
        run_table(tmp_path / tool, cases([("yes", [*"a" * 90, tool, *"b" * 90])] * 2))
    runs = tmp_path / "before", tmp_path / "after"
    text = command("compare", *runs, "--report", tmp_path / "page.html").stdout
    for shown in (text, (tmp_path / "page.html").read_text()):
        assert "a → before → b" in shown and "a → after → b" in shown


def test_failing_on_cases_is_a_regression_although_the_rest_agree(steady, tmp_path):
    run_table(tmp_path, cases(*[FAILING, STEADY] * 10))
    result = compared(steady, tmp_path)
    assert (result["verdict"], result["decided_by"]) == ("worse", ["eligible"])
    assert (result["cases_paired"], result["eligible_only_in_a"]) == (10, 10)


@pytest.mark.parametrize("lone", [STEADY, FLIPPING])
def test_a_lone_task_does_not_hide_a_regression(tmp_path, lone):
    def task(case_id):
        return "Payments" if case_id == "c00" else "payments"

    run_table(tmp_path / "a", cases(*[STEADY] * 21), task=task)
    run_table(tmp_path / "b", cases(lone, *[FLIPPING] * 15, *[STEADY] * 5), task=task)
    result = compared(tmp_path / "a", tmp_path / "b", "--fail-on-regression", expect=1)
    dar = result["differences"]["dar"]
    assert dar["verdict"] == "worse" and dar["b"] - dar["a"] == pytest.approx(dar["point"])
    assert any("look alike" in warning for warning in result["warnings"])


def test_the_share_of_eligible_cases_is_a_plain_share(tmp_path):
    def task(case_id):
        return "small" if case_id < "c04" else "large"

    run_table(tmp_path / "a", cases(*[STEADY] * 16), task=task)
    run_table(tmp_path / "b", cases(*[FAILING] * 3, *[STEADY] * 13), task=task)
    assert compared(tmp_path / "a", tmp_path / "b")["differences"]["eligible"]["b"] == 13 / 16


def test_cases_that_one_run_never_tried_are_left_out(steady, tmp_path):
    run_table(tmp_path, cases(*[STEADY] * 20), sample_rate=0.25)
    result = compared(steady, tmp_path)
    assert (result["verdict"], result["cases_paired"]) == ("inconclusive", 5)
    assert result["design_differences"] == {"sample_rate": {"a": 1, "b": 0.25}}
    small_sample, left_out = result["warnings"][:2]
    assert small_sample.startswith("B: the run sampled only 5 of the suite's 20 cases")
    assert "on 5 cases, without 15 eligible only in A" in left_out


def test_a_tie_that_includes_the_old_decision_is_no_change(steady, tmp_path):
    run_table(tmp_path, cases([("no", "ab"), ("maybe", "ab"), ("yes", "ab")], *[STEADY] * 19))
    assert compared(steady, tmp_path)["decisions_changed"] == 0


def test_a_case_that_strayed_in_every_replay_of_both_runs_has_not_changed(tmp_path):
    report, side = run_table(tmp_path, cases(STEADY)), ComparedRun()
    side.eligible["c00"] = report.case_reports[0], Modes(decisions=(), paths=(("a",),))
    plan = report.__dict__["_reading"].plan
    assert compare(plan, side, plan, side).changed_cases == []


@pytest.mark.parametrize(
    ("table", "settings", "named"),
    [
        (cases(*[STEADY] * 20), {"suite": {"suite_id": "other"}}, "suite_id is tabled in A"),
        (cases(*[STEADY] * 20), {"task": lambda _: "new"}, "same in both runs (20 edited"),
        (cases(*[STEADY[:2]] * 20), {}, "replays is 3 in A and 2 in B"),
        (cases(*[STEADY] * 20), {"ignore_arguments": ["at"]}, "ignore_arguments is"),
        (cases(*[FAILING] * 2), {}, "no case is eligible in both"),
    ],
)
def test_runs_that_cannot_be_compared_are_refused_by_name(steady, tmp_path, table, settings, named):
    run_table(tmp_path, table, **settings)
    refusal = command("compare", steady, tmp_path, "--fail-on-regression", expect=2)
    assert named in refusal.stderr and not refusal.stdout
    # Scripts written for release 0.2.0 expect 1.
    assert command("compare", steady, tmp_path, expect=1).stderr == refusal.stderr
