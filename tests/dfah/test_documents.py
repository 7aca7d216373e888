"""What `dfah analyze` prints and writes."""

import csv
import json
import shutil
from dataclasses import replace

import pytest
from msgspec import structs

import dfah
from dfah._pages.analysis import Analysis, PageDetails
from dfah._pages.report import report_page
from dfah.report import render_html, render_markdown
from dfah_coordinator.measures.tally import Tally
from support.tabled import command, group, run_table

STEADY = [("yes", "a")] * 3
TABLE = {
    "steady": STEADY,
    "flips": [("yes", "ab"), ("no", "a"), ("yes", "ab")],
    "broken": [("yes", "a"), (None, ""), ("yes", "a")],
}


def analyzed(run):
    return json.loads(command("analyze", run, "--json").stdout)


def test_json_has_the_report_and_what_is_derived_from_it(tmp_path):
    def usage(context):
        size = context.replay_index + 1
        return {"cost_usd": size / 100, "usage": dfah.Usage(input_tokens=100 * size)}

    report, shown = run_table(tmp_path, TABLE, report=usage), analyzed(tmp_path)
    assert shown.items() >= {"report_id": report.report_id, "dar": report.dar}.items()
    assert shown["intervals"]["pairwise_dar"]["point"] == pytest.approx((1 + 1 / 3) / 2)
    assert shown["intervals"]["flip_rate"]["point"] == 0.5
    assert shown["tools"] == [
        {"tool": "b", "cases": 1, "skipped": 1, "repeated": 0, "reordered": 0}
    ]
    # The failed episode reported nothing, so it is not a zero among these.
    assert shown["usage"]["input_tokens"] == {
        "reported": 8,
        "total": 1600,
        "median": 200,
        "p95": 300,
    }
    assert shown["usage"]["cost_usd"]["reported"] == 8
    assert "Cost: unknown for 1 episode" in render_markdown(report)


def test_with_no_eligible_case_nothing_reads_as_zero(tmp_path):
    report = run_table(tmp_path, {"broken": TABLE["broken"]})
    shown = analyzed(tmp_path)
    assert set(shown["intervals"].values()) == {None}
    assert shown["usage"]["cost_usd"] is None and shown["usage"]["input_tokens"] is None
    for document in (render_html(report), render_markdown(report)):
        assert "Nothing was measured" in document and "0.000" not in document


@pytest.mark.parametrize(
    ("least", "verdict"), [(0.5, "Policy passed"), (0.9, "Policy failed: 1 of")]
)
def test_the_verdict_is_the_policy_of_the_run(tmp_path, least, verdict):
    policy = dfah.GatePolicy(min_dar=least, require_complete=False)
    report = run_table(tmp_path, TABLE, gate=policy)
    assert verdict in render_html(report) and verdict in render_markdown(report)
    assert analyzed(tmp_path)["gate"]["passed"] == (least == 0.5)


def test_a_report_apart_from_its_run_gives_a_smaller_page_that_says_so(tmp_path):
    report = run_table(tmp_path / "run", TABLE)
    full = report.to_html(tmp_path / "full.html").read_text()
    assert "first divergence" in full and "from the report alone" not in full
    copied = render_html(report.model_copy())
    assert "not verified" in copied
    shutil.rmtree(tmp_path / "run")
    orphaned = render_html(report)
    assert "cannot be read again" in orphaned
    for page in (copied, orphaned):
        assert "from the report alone" in page and "first divergence" not in page
        assert "flipped in 1 of 2 eligible cases" in page


def test_a_warning_is_in_every_document(tmp_path):
    report = run_table(tmp_path, TABLE, budget_usd=0.3, estimated_max_episode_cost_usd=0.1,
                       report=lambda _: {"cost_usd": 0.1})  # fmt: skip
    for document in (render_html(report), render_markdown(report), str(analyzed(tmp_path))):
        assert "the budget of $0.30 stopped the run" in document


def test_the_csv_has_every_case_and_no_formula(tmp_path):
    formulas = ["=1+1", "+1", "-1", "@SUM(A1)", '=HYPERLINK("x","y")']
    plain = ["007", 'Zoë, "Z"', "a-b=c"]
    table = dict.fromkeys([*formulas, *plain, "a;=1"], STEADY) | {"broken": TABLE["broken"]}
    run_table(tmp_path / "run", table, task=lambda _: "=task")
    command("analyze", tmp_path / "run", "--csv", tmp_path / "cases.csv")
    assert (tmp_path / "cases.csv").read_bytes().startswith(b"\xef\xbb\xbf")
    with open(tmp_path / "cases.csv", encoding="utf-8-sig", newline="") as file:
        rows = {row["case_id"]: row for row in csv.DictReader(file)}
    assert set(rows) == {*(f"'{each}" for each in formulas), *plain, "a;'=1", "broken"}
    assert (rows["007"]["task"], rows["007"]["dar"], rows["007"]["gap"]) == ("'=task", "1", "0")
    assert (rows["broken"]["eligible"], rows["broken"]["dar"]) == ("false", "")
    assert "terminal_status_provider_error" in rows["broken"]["reasons"]


def test_markdown_keeps_ids_inside_their_cell(tmp_path):
    run_table(tmp_path / "run", {"@all | `x` <b>\n# [a](b)": TABLE["flips"]})
    command("analyze", tmp_path / "run", "--markdown", tmp_path / "out.md")
    assert "\n| `` @all \\| `x` <b> # [a](b) `` | `default` |" in (tmp_path / "out.md").read_text()


def test_a_page_is_not_written_among_the_evidence(tmp_path):
    run_table(tmp_path, TABLE)
    refusal = command("analyze", tmp_path, "--report", tmp_path / "reports/a.html", expect=2)
    assert "among the run's evidence" in refusal.stderr
    command("analyze", tmp_path, "--report", tmp_path / "a.html")
    command("verify", tmp_path)


@pytest.mark.parametrize(
    ("flags", "named"),
    [
        (["--report", "s3://bucket/page.html"], "name a file on this machine"),
        (["--markdown", "-", "--json"], "stdout takes one document"),
        (["--markdown", "-", "--csv", "-"], "stdout takes one document"),
        (["--report", "out", "--csv", "./out"], "named twice"),
    ],
)
def test_a_document_that_would_be_lost_is_refused(tmp_path, monkeypatch, flags, named):
    run_table(tmp_path / "run", TABLE)
    monkeypatch.chdir(tmp_path)
    assert named in command("analyze", "run", *flags, expect=2).stderr
    assert [path.name for path in tmp_path.iterdir()] == ["run"]


def many_cases():
    for n in range(34_000):
        yield group(
            [("yes", "ab"), ("yes", "a"), ("yes" if n else "no", "ab")], f"z{-n}", f"t{n % 50}"
        )


def long_names():
    wide = "<\U0001f600" * 400
    for n in range(300):
        replays = [("yes", [f"{wide}{lane}{step}" for step in range(60)]) for lane in range(9)]
        yield group(
            [("no" if n == 0 else "yes", []), *replays], f"z{-n}" + wide * bool(n), wide + str(n)
        )
        yield group([(None, "")] * 10, f"{n}{wide}", wide)


@pytest.mark.parametrize("groups", [many_cases, long_names])
def test_the_page_is_bounded_and_says_what_it_leaves_out(tmp_path, groups):
    small, tally, details = run_table(tmp_path, TABLE), Tally(), PageDetails()
    ids = []
    for each in groups():
        ids.append(each.case_id)
        for observe in (tally.add, details.queue, details.variations, details.usage):
            observe(each)
    report = small.model_copy(update=tally.report_fields())
    reading = small.__dict__["_reading"]
    plan = structs.replace(reading.plan, case_ids=tuple(ids), tasks=tuple(ids), case_hashes=b"")
    page = report_page(Analysis(report, reading=replace(reading, plan=plan), details=details))
    assert len(page.encode()) < 5_000_000
    shown = page.count('<details class="case"')
    assert f"first {shown:,} of {report.observed_groups + report.ineligible_groups:,} cases" in page
    assert f"20 lowest of {len({case.task for case in report.case_reports})} tasks" in page
    assert page.split('<b data-key="case" dir="auto">')[1].startswith("z0<")


def said_yes(answer):
    return float(answer.decision == "yes")


def test_scores_stand_apart_from_agreement(tmp_path):
    report = run_table(tmp_path, {"flips": TABLE["flips"]}, scorers=[said_yes])
    assert analyzed(tmp_path)["scores"]["said_yes"]["mean"]["point"] == pytest.approx(2 / 3)
    assert 'href="#figure=score:said_yes&amp;sort=score:said_yes">0.667' in render_html(report)
