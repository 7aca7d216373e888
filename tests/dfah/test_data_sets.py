import gzip
import json
import random

import pytest

from dfah import ConfigurationError, Suite
from dfah._files.answer_columns import is_answer_name
from dfah_worker.scoring.truth import check_truth, expected_answer
from support.processes import shared

QA = "columns: {input: question, expected: answer}"


def lines(*rows):
    return "\n".join(map(json.dumps, rows))


@pytest.fixture
def load(tmp_path):
    def loaded(name, content, keys=""):
        (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        head = f"suite_id: s\nsuite_version: 1.0.0\ndecisions: [pay, hold]\ncases: {name}\n"
        (tmp_path / "suite.yaml").write_text(head + keys)
        return Suite.load(tmp_path / "suite.yaml")

    return loaded


ROW = {"id": 7, "question": "Q", "answer": "pay"}
SAME = [
    ("c.jsonl", lines({"id": 7, "input": "Q", "target": "pay"}), ""),
    ("c.jsonl", lines({"case_id": "7", "input": "Q", "target": ["pay"]}), ""),
    ("c.csv", "ID;Input;Target\n7;Q;pay\n", ""),
    ("c.csv", "Cases, March\n\nid,input,target\n7,Q,pay\n", ""),
    ("c.csv", "Exported,by,Ops\nid,question,answer\n7,Q,pay\n", QA),
    ("c.jsonl.gz", gzip.compress(lines(ROW).encode(), mtime=0), QA),
    ("c.json", json.dumps({"canary": "x", "examples": [ROW]}), QA),
    ("c.jsonl", lines(ROW | {"answer": "Sum it.\n#### pay", "solution": "S"}), QA),
    (
        "c.tsv",
        "No\tTask\tBest Answer\n7\tQ\tpay\n",
        "columns: {id: 'No', input: task, expected: Best Answer}",
    ),
    (
        "c.jsonl",
        lines({"id": 7, "inputs": {"q": "Q"}, "outputs": {"a": "pay"}}),
        "columns: {input: inputs.q, expected: outputs.a}",
    ),
]


@pytest.mark.parametrize(("name", "content", "keys"), SAME)
def test_a_published_layout_gives_the_case_of_our_own(load, capsys, name, content, keys):
    ours = load("ours.csv", "case_id,input,expected\n7,Q,pay\n")
    assert load(name, content, keys).fixture_hash == ours.fixture_hash
    assert not capsys.readouterr().err


@pytest.mark.parametrize(
    ("file", "keys", "count", "case_id", "truth"),
    [
        ("inspect-biology.jsonl", QA, 20, "q1", "Leprosy"),
        ("inspect-samples.csv", "", 1, "case-", "Hello, World"),
        ("bfcl.json", "", 16, "live_parallel_0-0-0", None),
    ],
)
def test_published_data_sets(load, capsys, file, keys, count, case_id, truth):
    cases = load(
        file, shared(f"data/public/{file}").read_bytes(), f"answer_type: text\n{keys}"
    ).cases

    assert len(cases) == count and cases[0].case_id.startswith(case_id)
    assert cases[0].metadata.get("expected") == truth
    assert "answer_reaches_agent" not in capsys.readouterr().err


@pytest.mark.parametrize("content", [lines(ROW, ROW), json.dumps([ROW])], ids=["lines", "list"])
def test_a_data_set_given_as_a_suite_is_told_what_to_write(tmp_path, content):
    (tmp_path / "rows.json").write_text(content)
    with pytest.raises(ConfigurationError, match=r"write a suite file with `cases: rows\.json`"):
        Suite.load(tmp_path / "rows.json")


def test_id_and_target_stay_input_in_a_file_with_case_ids(load, capsys):
    (case,) = load("c.csv", "case_id,id,target\na,1,x\n").cases
    assert (case.case_id, case.input, case.metadata) == ("a", {"id": "1", "target": "x"}, {})
    assert "input.target" in capsys.readouterr().err


def test_ids_from_content_survive_reordering_and_corrections(load, capsys):
    rows = [{"input": f"q{n % 20}", "target": f"a{n % 23}"} for n in range(25)] * 2
    first = load("c.jsonl", lines(*rows)).cases
    assert "repeats=30" in capsys.readouterr().err
    random.Random(1).shuffle(rows)
    again = load("c.jsonl", lines(*rows)).cases
    assert {case.case_id: case for case in first} == {case.case_id: case for case in again}
    assert len(first) == 50
    (corrected,) = load("c.csv", "input,target\nq7,other\n").cases
    assert corrected.case_id in {case.case_id for case in first if case.input == "q7"}


def test_columns_beside_the_input_become_metadata_unless_they_are_answers(load, capsys):
    table = 'input,target,label,level,metadata\nQ,pay,pay,2,"{""a"": 1}"\n'
    (case,) = load("c.csv", table).cases
    assert (case.input, case.metadata) == ("Q", {"level": "2", "a": 1, "expected": "pay"})
    assert "label, level" in capsys.readouterr().err
    (case,) = load("c.csv", table, "columns: {input: [input, level]}").cases
    assert (case.input, case.metadata["expected"]) == ({"input": "Q", "level": "2"}, "pay")


def test_truth_inside_the_input_column_is_taken_out(load):
    row = {"data": {"q": "Q", "a": "pay"}}
    (case,) = load("c.jsonl", lines(row), "columns: {input: data, expected: data.a}").cases
    assert (case.input, case.metadata) == ({"q": "Q"}, {"expected": "pay"})


@pytest.mark.parametrize(
    ("content", "keys", "column"),
    [
        ("question,answer\nQ,A\n", "", "input.answer"),
        ("case_id,question,Ground Truth\na,Q,A\n", "", "input.ground_truth"),
        ("text,category\na,pay\nb,hold\n", "", "input.category"),
        ("q,a,b\nx,1,1\ny,2,2\n", "columns: {expected: a}", "input.b"),
        ('input\n"{""q"": 1, ""answerKey"": 2}"\n', "", "input.answerKey"),
        ("q,solution\nx,y\n", "columns: {input: q, metadata: solution}", "metadata.solution"),
    ],
)
def test_an_answer_that_would_reach_the_agent_is_named(load, capsys, content, keys, column):
    load("c.csv", content, keys)
    warning = capsys.readouterr().err
    assert "answer_reaches_agent" in warning
    assert column in warning


def test_names_of_answers():
    answers = "ideal, Final answer, canonical_solution, expectedOutput, __expected2, target_scores"
    assert all(map(is_answer_name, [*answers.split(", "), "gold_label", "mc1_targets"]))
    published = "correct_options expected_tool_use reference_trajectory evaluation_criteria"
    assert all(map(is_answer_name, published.split()))
    facts = "target_account expected_date payment_reference answer_type question choices"
    assert not any(map(is_answer_name, facts.split()))


def test_a_suite_gives_its_cases_an_answer_type_and_any_target_is_right(load):
    (case,) = load(
        "c.jsonl", lines({"input": "Q", "target": ["a", "b"]}), "answer_type: text"
    ).cases
    assert [expected_answer(case, ()).is_met_by(text) for text in "abc"] == [True, True, False]


def test_truth_that_no_scorer_hides_gets_a_warning(load, capsys):
    check_truth((), load("c.csv", "input,target\nQ,pay\n"))
    assert "expected_not_scored" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("content", "inputs"),
    [
        ('question\nWhy?\n"A, b"\n', ["Why?", "A, b"]),
        ("Report,,\n,order,reason\n0,A,late\n1,B,\n", ["A", "B"]),
        ("sentence,language\nhalo,id\nhi,en\n", ["halo", "hi"]),
        ("order;note\nA;x, y\nB;z, w\n", ["A", "B"]),
    ],
)
def test_a_header_is_told_by_its_shape(load, content, inputs):
    assert [next(iter(case.input.values())) for case in load("c.csv", content).cases] == inputs


@pytest.mark.parametrize(
    ("content", "keys", "message"),
    [
        ("Which is red?,rose,sky,A\nWhich is blue?,sky,rose,A\n", "", "not look like a header"),
        ("qestion,answer\nQ,A\n", QA, "names 'question', which is no column; did you mean"),
        ("q,a\nQ,A\n", "columns: {q: input}", "line 5: columns.q: unknown key"),
        ("q,a\nQ,A\n", "columns: {input: [q, a], expected: a}", "both input and expected"),
        ("id,q\n1,x\n1,y\n", "", "line 3: the case id '1' is on line 2 too"),
        ("id,q\n1,x\n,y\n", "", "line 3: id is empty"),
        ("question,answer\n,A\n", QA, "line 2: this row has no input"),
    ],
)
def test_what_is_unclear_is_refused(load, content, keys, message):
    with pytest.raises(ConfigurationError, match=message):
        load("c.csv", content, keys)
