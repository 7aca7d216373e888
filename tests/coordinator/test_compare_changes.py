"""`dfah compare` on a suite that changes, on scores, with a margin, and on a single case."""

import json

import pytest

import dfah
from benchmarks.comparisons import AT_THE_MARGIN, EQUAL, answered
from support.processes import TESTS
from support.scripted import PARAMETERS, answer
from support.tabled import command, run_table

OLD_RUNS = TESTS / "data/golden/0.2.0/stored/runs"


def case(name, given=None, **metadata):
    given = str(name) if given is None else given
    return dfah.Case(case_id=str(name), input=given, metadata={"expected": "yes", **metadata})


def run(out, cases, decide=lambda *_: "yes", version="1.0.0", suite_id="s", **settings):
    """`decide(input, replay)` gives a decision, or None for a crash."""
    labels = "yes", "no"
    suite = dfah.Suite(suite_id=suite_id, suite_version=version, decisions=labels, cases=cases)

    async def play(case, context):
        if (decision := decide(case.input, context.replay_index)) is None:
            raise KeyError("scripted")
        return answer(case, context, decision)

    identity = {"provider": "test", "model": "m", "adapter": "scripted", "git_sha": "0" * 40}
    manifest = dfah.build_manifest(suite, request_parameters=PARAMETERS, **identity)
    agent = dfah.agent(play, manifest=manifest, tools=dfah.ToolRegistry(), suite=suite)
    settings = {"replays": 2, "scorers": ["accuracy"], "concurrency": 16, **settings}
    dfah.Replay(suite=suite, out=out, **settings).run(agent)
    return out


def compared(*arguments, expect=0):
    return json.loads(command("compare", *arguments, "--json", expect=expect).stdout)


def warns(result, text):
    return any(text in warning for warning in result["warnings"])


def wrong_below(limit):
    return lambda given, _: "no" if int(given) < limit else "yes"


CASES = [case(n) for n in range(60)]


@pytest.fixture(scope="module")
def right(tmp_path_factory):
    return run(tmp_path_factory.mktemp("right"), CASES)


def test_only_the_same_cases_are_paired_and_the_rest_are_listed(right, tmp_path):
    changed = [case(0, "100"), case(1, expected="no"), case("<new>", "101"), *CASES[3:]]
    run(tmp_path / "b", changed[::-1], lambda given, _: "no" if int(given) > 99 else "yes", "1.1.0")

    result = compared(right, tmp_path / "b", "--fail-on-regression")
    assert result["suite_changes"] == {
        "paired_by": "content",
        "added": ["<new>"],
        "removed": ["2"],
        "edited": ["0", "1"],
        "renamed": {},
    }
    assert (result["cases_paired"], result["decisions_changed"]) == (57, 0)
    assert (result["eligible_only_in_a"], result["eligible_only_in_b"]) == (0, 0)
    assert result["differences"]["score[accuracy]"]["b"] == 1
    assert warns(result, "on 57 cases, without 2 edited and 1 added and 1 removed")
    text = command("compare", right, tmp_path / "b", "--report", tmp_path / "page.html").stdout
    assert "Added (1): <new>\nRemoved (1): 2\nEdited (2): 0, 1\n" in text
    assert "&lt;new&gt;" in (tmp_path / "page.html").read_text()


def test_a_row_that_shifts_every_id_unpairs_nothing(right, tmp_path):
    shifted = [case(0, "100"), *(case(n + 1, str(n)) for n in range(60))]
    result = compared(right, run(tmp_path, shifted, wrong_below(1)))
    changes = result["suite_changes"]
    assert (result["cases_paired"], changes["added"], changes["edited"]) == (60, ["0"], [])
    assert changes["renamed"]["7"] == "8"
    assert [each["case_id"] for each in result["changed_cases"]] == ["1"]


def test_a_sample_does_not_make_cases_look_added_or_removed(right, tmp_path):
    run(tmp_path, CASES, sample_rate=0.5)
    for runs in ((right, tmp_path), (tmp_path, right)):
        changes = compared(*runs)["suite_changes"]
        assert changes["added"] == changes["removed"] == []


@pytest.mark.parametrize("old", [OLD_RUNS / "varied", TESTS / "data/dfah-bench-runs/varying"])
def test_older_runs_pair_by_id_and_say_so(old):
    assert compared(old, old)["suite_changes"]["paired_by"] == "id"
    assert "Cases are paired by id" in command("compare", old, old).stdout


def test_an_older_run_and_a_changed_suite_warn_of_unseen_edits(tmp_path):
    before = dfah.Report.from_json(old := OLD_RUNS / "varied")
    cases = [dfah.Case(case_id=c.case_id, task=c.task, input="0") for c in before.case_reports]
    settings = {"suite_id": before.suite_id, "replays": before.replays_requested}
    settings |= {
        "ignore_arguments": ["request_id"],
        "tool_errors_as_steps": True,
        "max_tool_calls": 9,
    }
    result = compared(old, run(tmp_path, [*cases, case("new")], **settings))
    assert (result["cases_paired"], result["suite_changes"]["added"]) == (len(cases), ["new"])
    assert warns(result, "an edited case may be compared as if it were the same")
    assert warns(result, "different decisions to choose from")


def test_imported_runs_pair_by_id_also_with_a_run_that_was_played(tmp_path):
    def imported(name, cases, outcome):
        rows = [
            {"case_id": f"c{n}", "replay": replay, "decision": "yes", "calls": ["a"]}
            | {"scores": {"reward": outcome}}
            for n in cases
            for replay in range(2)
        ]
        (log := tmp_path / f"{name}.jsonl").write_text("\n".join(map(json.dumps, rows)))
        command("import", log, "--out", tmp_path / name)
        return tmp_path / name

    before, after = imported("a", range(12), 1), imported("b", range(1, 13), 0)
    result = compared(before, after, "--fail-on-regression", expect=1)
    assert (result["decided_by"], result["cases_paired"]) == (["score[reward]"], 11)
    assert (result["suite_changes"]["added"], result["suite_changes"]["removed"]) == (
        ["c12"],
        ["c0"],
    )
    assert warns(result, "paired by id") and warns(result, "higher is assumed")
    table = {f"c{n}": [("yes", "a")] * 2 for n in range(12)}
    run_table(tmp_path / "played", table, suite={"suite_id": "episodes"}, tool_errors_as_steps=True)
    assert compared(before, tmp_path / "played")["cases_paired"] == 12


def test_a_steady_loss_of_accuracy_is_a_regression(right, tmp_path):
    run(tmp_path, CASES, wrong_below(15))
    result = compared(right, tmp_path, "--fail-on-regression", expect=1)
    assert (result["verdict"], result["decided_by"]) == ("worse", ["score[accuracy]"])
    found = result["differences"]["score[accuracy]"]
    assert (found["a"], found["b"], found["cases"]) == (1, 0.75, 60)
    text = command("compare", right, tmp_path).stdout
    assert text.startswith("Worse: B does worse than A in score[accuracy].")
    assert compared(tmp_path, right)["verdict"] == "better"
    for margin, verdict in [(0.1, "worse"), (0.25, "inconclusive"), (0.45, "no_worse")]:
        asked = "--margin", margin, "--fail-on-regression"
        checked = compared(right, tmp_path, *asked, expect=int(verdict != "no_worse"))["margin"]
        assert checked["verdict"] == verdict


def test_a_margin_needs_enough_cases_and_a_number_that_makes_sense(right):
    assert command("compare", right, right, "--margin", 0.1).stdout.startswith("No worse")
    text = command("compare", right, right, "--margin", 0.01, expect=1).stdout
    assert text.startswith("Not shown to be no worse: B may have lost more than 0.01 in DAR")
    for margin in ("0", "5", "nan", "-0.1"):
        assert "--margin" in command("compare", right, right, "--margin", margin, expect=2).stderr


def test_a_score_that_b_lacks_clears_no_margin(right, tmp_path):
    result = compared(right, run(tmp_path, CASES, scorers=[]), "--margin", 0.5, expect=1)
    assert result["margin"]["decided_by"] == ["score[accuracy]"]
    assert warns(result, "the score accuracy is not compared: only A has it")
    assert compared(tmp_path, right, "--margin", 0.5)["margin"]["verdict"] == "no_worse"


@pytest.mark.parametrize("has_raised", [True, False])
def test_answers_that_the_scorer_could_not_take_clear_no_margin(tmp_path, has_raised):
    def picky(given):
        if "no" in given.text:
            return 1 / 0 if has_raised else None
        return 1

    picky.lowest, picky.highest = 0, 1
    a = run(tmp_path / "a", CASES, scorers=[picky])
    b = run(tmp_path / "b", CASES, wrong_below(15), scorers=[picky])
    result = compared(a, b, "--margin", 0.2, expect=1)
    assert result["differences"]["score[picky]"]["point"] == 0
    assert result["margin"]["decided_by"] == ["score[picky]"]


def test_a_score_has_its_own_direction_and_may_have_no_range(tmp_path):
    def length(given):
        return len(given.text)

    length.higher_is_better = False
    short = run(tmp_path / "a", CASES[:12], wrong_below(60), scorers=[length])
    long = run(tmp_path / "b", CASES[:12], scorers=[length])
    result = compared(short, long, "--margin", 0.9, "--report", tmp_path / "page.html", expect=1)
    assert result["decided_by"] == result["margin"]["decided_by"] == ["score[length]"]
    assert warns(compared(long, short, "--margin", 0.9), "declares no range")
    length.version = "other"
    result = compared(short, run(tmp_path / "c", CASES[:12], scorers=[length]))
    assert result["scores_not_compared"]["length"].endswith("and other in B")
    assert "score[length]" not in result["differences"]


def test_an_agent_that_always_crashes_has_regressed_and_is_not_refused(right, tmp_path):
    run(tmp_path, CASES[:8], lambda *_: None)
    result = compared(right, tmp_path, "--fail-on-regression", expect=1)
    assert (result["cases_paired"], result["decided_by"]) == (0, ["eligible", "score[accuracy]"])
    assert "agreement is not compared" in command("compare", right, tmp_path).stdout


def test_changed_evidence_is_a_refusal(right, tmp_path):
    next(run(tmp_path, CASES[:2]).rglob("*.zst")).unlink()
    assert not command("compare", right, tmp_path, "--fail-on-regression", expect=2).stdout


def test_a_run_that_stopped_early_is_compared_on_what_it_played(right, tmp_path):
    policy = dfah.GatePolicy(scores=[{"score": "accuracy", "min": 0.9}])
    run(tmp_path, CASES, wrong_below(60), gate=policy, stop_early=True, concurrency=4)
    result = compared(right, tmp_path, "--fail-on-regression", expect=1)
    assert result["cases_paired"] + result["eligible_only_in_a"] == 60 > result["cases_paired"]
    assert result["differences"]["eligible"]["b"] == 1 and not result["suite_changes"]["removed"]
    assert warns(result, "B: the run stopped early")


def test_cases_with_no_decision_are_left_out_of_dar_alone(tmp_path):
    mixed = [*CASES[:8], *(case(n, answer_type="free_text") for n in range(8, 12))]
    runs = run(tmp_path / "a", mixed), run(tmp_path / "b", mixed, wrong_below(60))
    result = compared(*runs)
    assert [result["differences"][name]["cases"] for name in ("dar", "tar_seq")] == [8, 12]
    assert "changed in 8 of the 8 that have one" in command("compare", *runs).stdout


def test_one_case_is_judged_over_its_replays(tmp_path):
    def played(name, decide, cases=CASES[:1]):
        return run(tmp_path / name, cases, decide, replays=40)

    steady = played("a", lambda *_: "yes")
    flipping = played("b", lambda _, replay: "no" if replay % 3 else "yes", CASES[:2])
    result = compared(steady, flipping, "--fail-on-regression", expect=1)
    assert (result["judged_over"], result["decided_by"]) == ("replays", ["dar", "score[accuracy]"])
    assert result["differences"]["dar"]["b"] == 26 / 40
    assert "over its replays" in command("compare", steady, steady, "--margin", 0.15).stdout
    crashing = played("c", lambda _, replay: "yes" if replay % 3 else None)
    assert "eligible" in compared(steady, crashing)["decided_by"]


def test_one_case_that_is_left_of_a_suite_does_not_speak_for_it(right, tmp_path):
    run(tmp_path, [CASES[0], *(case(n, note="new") for n in range(1, 60))])
    result = compared(right, tmp_path, "--margin", 0.5, expect=1)
    assert result["judged_over"] == "cases" and warns(result, "never show a regression")


@pytest.mark.slow
def test_false_verdicts_are_rare_in_simulation():
    questions = {each.scenario.name: each for each in EQUAL + AT_THE_MARGIN}
    for name in ("30 cases, accuracy 0.8", "One case, 50 replays, accuracy 0.8"):
        found = answered(questions[name], 150)
        assert found["worse"] + found["better"] <= 0.07
    found = answered(questions["One case, 50 replays, 1 to 0.8"], 150)
    assert found["no_worse"] <= 0.025 and found["worse"] > 0.9
