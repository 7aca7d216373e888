"""Turns and histories in suite files of each format."""

import csv
import io
import json

import pytest

import dfah

HEAD = "suite_id: s\nsuite_version: 1.0.0\ndecisions: [a, b]\n"
TURNS = ["yes", {"user": "007", "expected": "1.10"}]
HISTORY = [{"user": "no"}, {"role": "assistant", "content": "12:30"}]
CASE = dfah.Case(case_id="c", turns=TURNS, history=HISTORY)
INLINE = """cases:
  - case_id: c
    history: [{user: no}, {role: assistant, content: 12:30}]
    turns:
      - yes
      - {user: 007, expected: 1.10}
"""


def table(*rows):
    writer = csv.writer(text := io.StringIO())
    writer.writerows([[c if isinstance(c, str) else json.dumps(c) for c in row] for row in rows])
    return text.getvalue()


@pytest.fixture
def load(tmp_path):
    def write_and_load(body, name=None, keys=""):
        if name:
            (tmp_path / name).write_text(body)
        (tmp_path / "suite.yaml").write_text(HEAD + keys + (f"cases: {name}" if name else body))
        return dfah.Suite.load(tmp_path / "suite.yaml").cases

    return write_and_load


@pytest.mark.parametrize(
    "file",
    [
        (INLINE,),
        (json.dumps({"case_id": "c", "turns": TURNS, "history": HISTORY}), "c.jsonl"),
        (json.dumps([{"id": "c", "turns": TURNS, "history": HISTORY}]), "c.json"),
        (table(["case_id", "Turns", "history"], ["c", TURNS, HISTORY]), "c.csv"),
        (table(["case_id", "input", "turns", "history"], ["c", "", TURNS, HISTORY]), "c.csv"),
        (table(["id", "turns", "history"], ["c", TURNS, HISTORY]), "c.csv"),
        (
            table(["n", "said", "before"], ["c", TURNS, HISTORY]),
            "c.csv",
            "columns: {case_id: n, turns: said, history: before}\n",
        ),
    ],
)
def test_every_format_gives_the_same_case(file, load):
    assert load(*file) == (CASE,)
    assert (CASE.turns, CASE.metadata["expected_facts"]) == (
        ("yes", "007"),
        ({"turn": 2, "fact": "1.10"},),
    )


def test_a_column_that_was_part_of_the_input_still_is(load, capfd):
    (counted,) = load(table(["case_id", "turns", "history"], ["c", "3", "[1]"]), "c.csv")
    assert (counted.input, counted.turns) == ({"turns": "3", "history": "[1]"}, ())
    (beside,) = load(json.dumps({"case_id": "c", "turns": ["a"], "game": "go"}), "c.jsonl")
    assert (beside.input, beside.turns) == ({"turns": ("a",), "game": "go"}, ())
    assert set(beside.model_dump()).isdisjoint({"turns", "history"})


@pytest.mark.parametrize(
    ("fields", "error"),
    [
        ("turns: []", "'input' is missing"),
        ("turns: hello", "expected a list"),
        ("turns: [a], input: b", "not both"),
        ("turns: [a, '']", "turn 2: it is empty"),
        ("turns: [a, {role: assistant, content: b}]", "put fixed answers in `history`"),
        ("turns: [{user: a, expected_tools: [b]}]", "the agent would see `expected_tools`"),
        ("turns: [{user: a, expectd: b}]", "nothing but `expected`"),
        ("input: a, history: [hello]", "message 1: it needs `content`"),
        ("input: a, history: [{role: tool, content: b}]", "needs the `tool_call_id`"),
        ("input: a, history: [{role: assistant, tool_calls: [{name: b}]}]", "needs an `id`"),
    ],
)
def test_a_mistake_is_named_with_its_line(fields, error, load):
    with pytest.raises(dfah.ConfigurationError, match=f"line 5.*{error}".replace("`", "`?")):
        load(f"cases:\n  - {{case_id: c, {fields}}}\n")


def test_turns_and_history_are_part_of_a_suite_s_hash():
    fields = [{"turns": ["a"]}, {"turns": ["b"]}, {"turns": ["a"], "history": HISTORY}]
    suites = [
        dfah.Suite(suite_id="s", suite_version="1.0.0", decisions=["a", "b"], cases=[case])
        for case in (dfah.Case(case_id="c", **each) for each in fields)
    ]
    assert len({suite.fixture_hash for suite in suites}) == 3
