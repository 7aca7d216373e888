"""`dfah grades`."""

import json

import pytest
from click.testing import CliRunner
from hypothesis import given
from hypothesis import strategies as st

import dfah
from dfah._files.grades import read_grades
from dfah.cli._grades import grades_command
from dfah_coordinator.measures.grading import Item, is_held_out, weighted_kappa
from dfah_worker.scoring.rubric import Rubric
from support.scripted import answer, make_agent

CASES = 30
HEADER = "case_id,replay,grader,score\n"


def test_kappa_of_a_table_worked_by_hand():
    # Margins 3, 2, 1 and 2, 2, 2. The raters are one step apart twice, and two steps apart once.
    pairs = [(1, 1), (1, 1), (1, 3), (2, 2), (2, 3), (3, 2)]
    assert weighted_kappa(pairs, 1) == pytest.approx(1 - (4 / 6) / (32 / 36))
    assert weighted_kappa(pairs, 2) == pytest.approx(1 - (6 / 6) / (48 / 36))


@given(st.lists(st.tuples(st.integers(1, 5), st.integers(1, 5)), min_size=2))
def test_quadratic_kappa_is_the_concordance_correlation(pairs):
    n, (firsts, seconds) = len(pairs), zip(*pairs, strict=True)
    a, b = sum(firsts) / n, sum(seconds) / n
    spread = sum((x - a) ** 2 + (y - b) ** 2 for x, y in pairs) / n + (a - b) ** 2
    shared = 2 * sum((x - a) * (y - b) for x, y in pairs) / n
    assert weighted_kappa(pairs, 2) == (pytest.approx(shared / spread) if spread else None)


GRADE = st.integers(-500, 500).map(lambda n: n / 100)


@given(st.lists(st.tuples(GRADE, GRADE), min_size=1), st.sampled_from([1, 2]))
def test_kappa_is_what_pairing_every_grade_with_every_other_gives(pairs, power):
    chance = sum(abs(a - b) ** power for a, _ in pairs for _, b in pairs) / len(pairs)
    seen = sum(abs(a - b) ** power for a, b in pairs)
    expected = pytest.approx(1 - seen / chance, abs=1e-9) if chance else None
    assert weighted_kappa(pairs, power) == expected


def overfitted(answer):
    """It matches the graders on the cases that it was tuned on, and opposes them on the rest."""
    grade = 1 + answer.case.input["secret_input"] % 5
    return 6 - grade if is_held_out(answer.case.case_id, 0.5) else grade


def test_a_judge_is_assessed_on_cases_that_it_was_not_tuned_on(tmp_path):
    async def play(case, context):
        return answer(case, context)

    agent = make_agent(play, cases=CASES)
    dfah.Replay(suite=agent.suite, out=tmp_path / "run", scorers=[overfitted]).run(agent)
    rows = [f"c{n:04d},0,{who},{1 + n % 5}\n" for n in range(CASES) for who in ("first", "second")]
    (tmp_path / "grades.csv").write_text(HEADER + "".join(rows))
    arguments = [str(tmp_path / "run"), str(tmp_path / "grades.csv")]
    found = json.loads(CliRunner().invoke(grades_command, [*arguments, "--json"]).stdout)

    assert [(each["episodes"], each["kappa"]) for each in found["graders"]] == [(CASES, 1)]
    held_out, tuned = found["held_out"][0], found["development"][0]
    assert held_out["low"] <= held_out["kappa"] <= held_out["high"] < 0 < tuned["kappa"] == 1
    assert held_out["episodes"] == len(found["held_out_cases"]) == CASES - tuned["episodes"]
    assert "mean of graders" in CliRunner().invoke(grades_command, arguments).stdout


A0, A1, A2, A3 = ITEMS = [Item("a", n) for n in (0, 1, 2, 4)]
RUBRIC = Rubric(criteria={"clarity": "Clear.", "depth": "Deep."})


def read(folder, text, rubric=None, items=ITEMS):
    (folder / "ann.csv").write_bytes(text.encode("utf-8-sig"))
    return read_grades([folder / "ann.csv"], {f"g{n}": it for n, it in enumerate(items)}, rubric)


def test_a_sheet_as_it_is_saved_reads_like_a_clean_one(tmp_path):
    sheet = "Grades\r\nCase ID;Replay;Grader;Score;Note\r\n007;0;Ann;3,5;ok\r\n007;1;ann;;\r\n"
    given, (warning,) = read(tmp_path, sheet, items=[Item("007", 0)])
    assert given == {"score": {"Ann": {Item("007", 0): 3.5}}}
    assert "'note' was not read: it holds text" in warning


@pytest.mark.parametrize("rubric", [None, RUBRIC])
@pytest.mark.parametrize(
    "sheet",
    [
        "case_id,replay,grader,Clarity,depth\na,0,ann,4,2\na,1,ann,5,",
        "case_id,replay,criterion,score\na,0,Clarity,4\na,0,depth,2\na,1,clarity,5",
        "item,answer,clarity,depth,note\ng0,12,4,2,7\nG1,13,5,n/a,",
    ],
)
def test_criteria_may_be_columns_or_rows(tmp_path, sheet, rubric):
    given = {"clarity": {"ann": {A0: 4, A1: 5}}, "depth": {"ann": {A0: 2}}}
    assert read(tmp_path, sheet, rubric) == (given, [])


def test_copies_of_one_name_in_two_folders_are_two_graders(tmp_path):
    for grade, path in enumerate(paths := [tmp_path / "a/sheet.csv", tmp_path / "b/sheet.csv"]):
        path.parent.mkdir()
        path.write_text(f"item,score\ng0,{grade}")
    assert list(read_grades(paths, {"g0": A0}).given["score"].values()) == [{A0: 0}, {A0: 1}]


def test_a_slip_is_flagged_and_only_a_rubric_leaves_it_out(tmp_path):
    sheet = "item,clarity,depth,minutes\ng0,4,1,9\ng1,44,5,9\ng2,5,5,9\ng3,3,5,9"
    given, (warning,) = read(tmp_path, sheet)
    assert given["clarity"]["ann"][A1] == 44 and "line 3: the clarity 44 is far" in warning

    given, (unread, warning) = read(tmp_path, sheet, RUBRIC)
    assert given["clarity"]["ann"] == {A0: 4, A2: 5, A3: 3} and "outside 1 to 5" in warning
    assert "'minutes' was not read" in unread


@pytest.mark.parametrize(
    ("sheet", "complaint"),
    [
        ("item,clarity\ng9,4", "no episode is 'g9'"),
        ("item,clarity\ng0,4/5", "the clarity '4/5' is not a number"),
        ("item,criterion,score\ng0,clarty,4", "did you mean 'clarity'"),
        ("item,clarty\ng0,4", "no scores in it; the column 'clarty' was not read"),
        ("variant,case_id,replay,depth\nx,a,0,1\ny,a,1,1", "give the study's folder"),
    ],
)
def test_a_sheet_that_does_not_fit_is_refused(tmp_path, sheet, complaint):
    with pytest.raises(dfah.ConfigurationError, match=complaint):
        read(tmp_path, sheet, RUBRIC)


@pytest.mark.parametrize(
    ("rows", "complaint"),
    [
        ("a,0,x,good", "line 2: the score 'good' is not a number"),
        ("a,0,x,nan", "is not a number"),
        ("a,3,x,1", "no replay 3 of a case 'a'"),
        ("a,0,,1", "grader is empty"),
        ("a,0,x,1\na,0,X,2", "line 3: 'x' has given this episode another score"),
        ("a,0,x,", "no scores"),
    ],
)
def test_a_bad_row_is_refused_with_its_line(tmp_path, rows, complaint):
    with pytest.raises(dfah.ConfigurationError, match=complaint):
        read(tmp_path, HEADER + rows)
