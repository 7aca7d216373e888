import csv
import io
import json
from statistics import fmean

import pytest

import dfah
from support.tabled import command, run_table

FORMULA = "=1+1;@é"
TABLE = {
    "007": [("yes", "ab"), ("yes", "")],
    FORMULA: [("no", [("a", {"n": 1})]), (None, "b")],
}


def said_yes(answer):
    return answer.decision == "yes"


said_yes.lowest, said_yes.highest = 0, 1


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    out = tmp_path_factory.mktemp("run")
    run_table(out, TABLE, scorers=[said_yes], capture_tool_arguments=True)
    return out


def rows(run, table, *columns):
    found = sorted(dfah.read_rows(run, table), key=lambda row: row["case_id"])
    return [tuple(row[name] for name in columns) for row in found]


def test_an_empty_path_is_told_from_one_that_is_not_known(run):
    assert rows(run, "episodes", "replay", "eligible", "decision", "tool_calls", "path")[:3] == [
        (0, True, "yes", 2, '["a", "b"]'),
        (1, True, "yes", 0, "[]"),
        (0, False, "no", 1, '["a"]'),
    ]
    assert rows(run, "episodes", "decision", "cost_usd", "input_tokens")[3] == (None, None, None)


def test_calls_come_in_order_with_captured_arguments(run):
    assert rows(run, "calls", "replay", "position", "tool", "arguments")[:3] == [
        (0, 0, "a", "{}"),
        (0, 1, "b", "{}"),
        (0, 0, "a", '{"n":1}'),
    ]


def test_scores_give_the_reports_mean(run):
    assert rows(run, "scores", "score", "counted_score") == [(1, 1), (1, 1), (0, 0), (None, 0)]
    reported = json.loads(command("analyze", run, "--json").stdout)["scores"]["said_yes"]
    means = [mean for (mean,) in rows(run, "cases", "score_said_yes")]
    assert fmean(means) == reported["mean"]["point"] == 0.5


def test_files_hold_the_rows_of_python_and_text_stays_text(run, tmp_path):
    for form in ("csv", "jsonl"):
        done = command("export", run, "--format", form, "--out", tmp_path, "--json")
    for name, written in json.loads(done.stdout)["tables"].items():
        ours = list(dfah.read_rows(run, name))
        lines = (tmp_path / f"{name}.jsonl").read_text().splitlines()
        assert (list(map(json.loads, lines)), written["rows"]) == (ours, len(ours))
        text = (tmp_path / f"{name}.csv").read_text("utf-8-sig")
        for row, cells in zip(ours, csv.DictReader(io.StringIO(text)), strict=True):
            assert [name for name in row if row[name] is None] == [n for n in cells if not cells[n]]
            assert cells["case_id"] in ("007", "'=1+1;'@é")
    one = command("export", run, "--format", "csv", "--table", "cases", "--out", "-")
    assert one.stdout_bytes == command("analyze", run, "--csv", "-").stdout_bytes


def test_a_run_in_which_everything_failed(tmp_path):
    run_table(tmp_path, {"a": [(None, "")] * 2})
    done = command("export", tmp_path, "--format", "csv")
    assert [line.split("rows=")[1] for line in done.stdout.splitlines()] == ["1", "2", "0", "0"]
    assert (tmp_path / "exports/tables/calls.csv").read_text().startswith("case_id,task,replay,")
    assert rows(tmp_path, "cases", "eligible", "dar") == [(False, None)]
    assert rows(tmp_path, "episodes", "error_kind", "decision") == [("RuntimeError", None)] * 2
    command("verify", tmp_path)


@pytest.mark.parametrize(
    ("flags", "said"),
    [
        ("--table calls", "needs --format csv"),
        ("--format csv --out -", "takes one --table"),
        ("--format csv --validate", "--validate is for Every Eval Ever"),
    ],
)
def test_flags_that_do_not_go_together_are_refused(run, flags, said):
    assert said in command("export", run, *flags.split(), expect=2).stderr
