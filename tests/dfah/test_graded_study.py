"""A study's answers go onto a sheet, are graded, and are scored again."""

import asyncio
import csv
import json
import re
import shutil

import pytest
import yaml
from click.testing import CliRunner

from dfah.cli import cli
from dfah_protocol.formats.base import json_line
from dfah_storage import keys
from dfah_storage.memory import MemoryStore
from dfah_storage.rescorings import read_rescorings
from support.chat_server import ChatServer, Failure
from support.graded import JUDGE_USD, verdict, write_judge
from support.processes import DATA

pytestmark = pytest.mark.slow
CASES = 12
EPISODES = 2 * CASES * 2


def quality(answer):
    """What graders give: the wordy variant is planted to be one point worse."""
    return 2 + int(answer.split()[-1]) % 3 - ("Well" in answer)


def script(request):
    if request.body["model"] == "grader":
        grade = quality(json.loads(request.user_text)["answer"])
        return verdict(grade + 1, grade, [True])
    opening = "=Well, =1+1" if request.body["model"] == "wordy" else "So"
    return f"{opening}\nANSWER: {request.user_text}"


def command(*words, expect=0):
    done = CliRunner().invoke(cli, list(map(str, words)), catch_exceptions=False)
    assert done.exit_code == expect, done.output
    return json.loads(done.stdout) if "--json" in words and not expect else done.output


def write_suite(path, wrong=0, offset=0):
    cases = [
        {
            "case_id": f"c{n}",
            "input": str(n + offset),
            "metadata": {"answer_type": "number", "expected": n + 100 * (n < wrong)},
        }
        for n in range(CASES)
    ]
    path.write_text(json.dumps({"suite_id": "s", "suite_version": "1.0.0", "cases": cases}))


@pytest.fixture(scope="module")
def played(tmp_path_factory):
    folder = tmp_path_factory.mktemp("played")
    write_suite(folder / "suite.json", wrong=3)
    with ChatServer(script) as server:
        write_judge(folder, server.url)
        (folder / "agent.yaml").write_text(f"endpoint: {server.url}\nmodel: terse\n")
        study = {"suite": "suite.json", "agent": "agent.yaml", "replays": 2, "transcripts": True}
        study |= {"variants": {"plain": {}, "verbose": {"model": "wordy"}}, "prices": "prices.yaml"}
        study |= {"scorers": ["accuracy", "rubric.yaml"]}
        (folder / "s.yaml").write_text(yaml.safe_dump(study))
        command("study", folder / "s.yaml", "--out", folder / "out")
        yield folder, server


@pytest.fixture
def server(played, tmp_path, monkeypatch):
    """Each test works in a copy, so the study has also been moved."""
    folder, server = played
    shutil.copytree(folder, tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)
    server.script, server.requests = script, []
    return server


def fill(folder):
    command("sheet", "out", "--rubric", "rubric.yaml", "--out", "sheet.csv")
    with open(folder / "sheet.csv", encoding="utf-8-sig", newline="") as sheet:
        rows = list(csv.DictReader(sheet))
    for grader in ("first", "second"):
        with open(folder / f"{grader}.csv", "w", newline="") as sheet:
            (writer := csv.DictWriter(sheet, rows[0])).writeheader()
            for row in rows:
                writer.writerow(
                    row | dict.fromkeys(("clarity", "risk_awareness"), quality(row["answer"]))
                )
    return rows


def test_blind_grades_find_the_planted_difference_and_the_judges_bias(server, tmp_path):
    rows, text = fill(tmp_path), (tmp_path / "sheet.csv").read_text()
    assert len(rows) == EPISODES and not {"plain", "verbose", "wordy"} & set(text.split(","))
    is_wordy = [row["answer"].startswith("'=Well") for row in rows]
    assert sum(is_wordy) == EPISODES / 2 and 0 < sum(is_wordy[: EPISODES // 2]) < EPISODES / 2
    assert "may hold grades" in command("sheet", "out", "--out", "sheet.csv", expect=1)

    found = command("grades", "out", "first.csv", "second.csv", "--json")
    clarity, risks = found["criteria"].values()
    assert [each["mean"]["point"] for each in clarity["variants"].values()] == [3, 2]
    assert [each["graders"][0]["kappa"] for each in clarity["variants"].values()] == [1, 1]
    assert (clarity["judge"], clarity["bias"]["point"]) == ("model_judged_clarity", 1)
    assert (risks["bias"]["point"], risks["bias"]["cases"]) == (0, len(found["held_out_cases"]))
    assert found["warnings"] == [] and "+1.000" in command("grades", "out", "first.csv")
    assert "no episode is" in command("grades", "out/runs/s.plain", "first.csv", expect=1)

    words, rubric = ["grades", "out", "first.csv", "--rubric"], tmp_path / "rubric.yaml"
    assert "one scale" not in command(*words, rubric)
    rubric.write_text(rubric.read_text() + "highest: 10")
    assert "from 1 to 5 and the rubric from 1 to 10" in command(*words, rubric)


def test_corrected_truth_is_scored_beside_the_evidence_with_no_call(server, tmp_path):
    write_suite(tmp_path / "fixed.json")
    words = ["rescore", "out", "--scorer", "accuracy", "--json", "--suite"]
    before = command("analyze", "out/runs/s.plain", "--json")

    same, fixed = command(*words, "suite.json")["runs"], command(*words, "fixed.json")["runs"]

    assert [
        (r["scores"]["accuracy"]["mean"]["point"], r["changed"]) for r in (same[0], fixed[0])
    ] == [
        (0.75, {"accuracy": 0}),
        (1, {"accuracy": 6}),
    ]
    assert fixed[1]["differences"]["accuracy"]["exploratory"] and not server.requests
    assert command(*words, "fixed.json")["runs"] == fixed
    assert command("analyze", "out/runs/s.plain", "--json") == before
    command("pull", "out/runs/s.plain", "copy")
    assert len(list((tmp_path / "copy/rescorings").iterdir())) == 2

    write_suite(tmp_path / "other.json", offset=1)
    assert "asked something else" in command(*words, "other.json", expect=1)
    first, second, *_ = sorted((tmp_path / "out/runs/s.plain/transcripts").iterdir())
    first.rename(second)
    assert "not the transcript of its episode" in command(*words, "fixed.json", expect=1)
    second.unlink()
    accuracy = command(*words, "fixed.json")["runs"][0]["scores"]["accuracy"]
    assert (accuracy["scored"], accuracy["scorer_failures"]) == (2 * CASES - 2, 2)


def test_a_case_is_not_scored_as_another_kind_than_was_played(server, tmp_path):
    def suite(**keys):
        case = {"case_id": "c", "input": "7", "metadata": {"answer_type": "free_text"}} | keys
        fields = {"suite_id": "s", "suite_version": "1.0.0", "decisions": ["yes", "no"]}
        (tmp_path / "one.json").write_text(json.dumps(fields | {"cases": [case]}))
        return "--suite", "one.json"

    number, run = {"answer_type": "number", "expected": 7}, ["run", "--agent", "agent.yaml"]
    command(*run, *suite(), "--transcripts", "--out", "note")
    words = ["rescore", "note", "--scorer", "accuracy", *suite(metadata=number)]
    assert "was played as free text" in command(*words, expect=1)

    server.requests.clear()
    words = ["rescore", "note", "--scorer", "rubric.yaml", *suite(task="report")]
    assert "was played in the task" in command(*words, expect=1) and not server.requests

    command(*run, *suite(metadata=number), "--transcripts", "--out", "sum")
    words = ["rescore", "sum", "--scorer", "accuracy", *suite(metadata={"expected": "yes"})]
    assert "with another answer_type" in command(*words, expect=1)


def test_a_tuned_judge_keeps_to_its_budget_and_is_paid_once_for_each_answer(server, tmp_path):
    def tuned(request):
        if request is server.requests[0]:
            return Failure(429)
        return verdict(grade := quality(json.loads(request.user_text)["answer"]), grade, [True])

    server.script = tuned
    (tmp_path / "rubric.yaml").write_text((tmp_path / "rubric.yaml").read_text() + "    Be strict.")
    words = ["rescore", "out", "--scorer", "rubric.yaml", "--suite", "suite.json", "--json"]
    words += ["--prices", "prices.yaml", "--max-episode-cost-usd", 0.03, "--budget-usd"]

    short = command(*words, 0.2)
    assert short["charged_usd"] == pytest.approx(9 * JUDGE_USD)
    assert "the budget ran out" in short["warnings"][0]
    assert command(*words, 5)["charged_usd"] == pytest.approx((EPISODES - 9) * JUDGE_USD)
    assert command(*words, 5)["charged_usd"] == 0 and len(server.requests) == EPISODES + 1

    fill(tmp_path)
    clarity = command("grades", "out", "first.csv", "--json")["criteria"]["clarity"]
    assert (clarity["judge_rescored"], clarity["bias"]["point"]) == (True, 0)


def test_a_case_shows_the_value_that_was_read_unless_its_transcript_was_edited(server, tmp_path):
    words = ["inspect", "out/runs/s.plain", "--case", "c11"]
    assert "was read as 11\n" in command(*words)
    command("analyze", "out/runs/s.plain", "--report", "page.html")
    assert re.search(r"read as (<[^>]+>)*11</", (tmp_path / "page.html").read_text())

    for path in (tmp_path / "out/runs/s.plain/transcripts").iterdir():
        path.write_text(path.read_text().replace("ANSWER: 11", "ANSWER: 12"))
    assert "values" not in command(*words, "--json")


def test_a_rescoring_of_format_1_is_read_and_written_the_same():
    stored = (DATA / "golden/rescoring-1.json").read_bytes()
    asyncio.run((run := MemoryStore()).create(keys.rescoring(1), stored))
    (record,) = asyncio.run(read_rescorings(run)).values()
    assert json_line(record) == stored and record.attempts[0].scores["model_judged_clarity"] == 4


def test_a_study_of_the_first_release_can_be_graded(tmp_path):
    study = DATA / "golden/0.2.0/stored/studies/finished"
    case_id = json.loads((study / "runs/finished.quick/plan.json").read_text())["case_ids"][0]
    rows = f"variant,case_id,replay,depth\nquick,{case_id},0,2\nthorough,{case_id},0,5"
    (tmp_path / "g.csv").write_text(rows)
    variants = command("grades", study, tmp_path / "g.csv", "--json")["criteria"]["depth"][
        "variants"
    ]
    assert {name: each["mean"]["point"] for name, each in variants.items()} == {
        "quick": 2,
        "thorough": 5,
    }
