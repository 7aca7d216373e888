"""The DFAH-Bench paper's recorded episodes, replayed by a fleet, give its published results."""

import csv
import json

import pytest

from dfah import PathVariationKind, Report
from support.processes import REPOSITORY, TESTS, shared

AGENT = "examples.recite:agent"
PATH_COLUMNS = {"seq": "tar", "bag": "tar_multiset", "set": "tar_set"}


def published(name, column, model):
    with shared(f"data/paper/{name}.csv").open() as file:
        return [row for row in csv.DictReader(file) if row[column] == model]


def assert_measures(measured, row):
    assert measured.dar == pytest.approx(float(row["dar"]), abs=1e-12)
    assert measured.gap == pytest.approx(float(row["gap"]), abs=1e-12)
    for mode, column in PATH_COLUMNS.items():
        assert getattr(measured.tar, mode) == pytest.approx(float(row[column]), abs=1e-12)


@pytest.mark.parametrize(
    ("model", "replays"),
    [("claude-sonnet-4-20250514", 3), ("gemini-2.0-flash", 3), ("gpt-oss_20b", 8)],
)
def test_the_fleet_reproduces_the_paper(fleet, model, replays):
    fleet.env |= {
        "RECITE_FILE": shared("data/paper/episodes.jsonl"),
        "RECITE_MODEL": model,
        "PYTHONPATH": f"{REPOSITORY}:{TESTS}",
    }
    workers = [fleet.worker("--concurrency", 2, agent=AGENT) for _ in range(2)]
    fleet.ready(fleet.coordinator(), *workers)

    printed = fleet.dfah("submit", "--agent", AGENT, "--replays", replays, "--wait").stdout

    report = Report.from_json(printed.splitlines()[0].removeprefix("run="))
    [summary], [flags] = published("summary", "model", model), published("flags", "scope", model)
    assert report.artifacts_verified
    assert report.episodes_eligible == int(summary["n_episodes"])
    assert_measures(report, summary)
    rows = {(row["task"], row["case_id"]): row for row in published("cases", "model", model)}
    assert {(case.task, case.case_id) for case in report.case_reports} == rows.keys()
    for case in report.case_reports:
        assert_measures(case, rows[case.task, case.case_id])
    assert sum(case.dar == 1 for case in report.case_reports) == int(flags["unanimous_groups"])
    assert report.flagged_groups == int(flags["sequence_varying"])
    assert report.review_queue_breakdown == {
        PathVariationKind.ARGUMENT_OR_RESULT: 0,
        PathVariationKind.ORDER_ONLY: int(flags["reorder_only"]),
        PathVariationKind.MULTIPLICITY: int(flags["multiplicity_changed_same_set"]),
        PathVariationKind.TOOL_SET: int(flags["tool_set_changed"]),
    }
    for worker in workers:
        worker.terminate()
        assert worker.wait() == 0
        assert json.loads(worker.log.read_text().splitlines()[-1])["episodes"] > 0
