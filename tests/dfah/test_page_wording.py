"""What pages put first, and the words that they use."""

from datetime import UTC, datetime

from dfah._pages import wording
from dfah._pages.links import Links
from dfah._pages.shadow import trend_context
from dfah._pages.templating import render
from dfah.report import render_html
from dfah_coordinator.measures.alignment import align
from dfah_coordinator.shadow.trend import WindowResult
from support.tabled import group, run_table


def test_the_dissenting_replay_comes_second():
    replays = [("yes", "a" * n) for n in (1, 1, 2, 2, 3, 4, 5)] + [("no", "a")]
    lanes = align(group(replays), most_lanes=8, most_steps=40).lanes
    assert [lane.decision for lane in lanes[:2]] == ["yes", "no"]


def test_values_are_numbered_and_not_shown_as_hashes():
    first, second = (f"value_{digit * 16}" for digit in "fa")
    said = wording.decisions(group([(first, ""), (second, ""), (first, "")]))
    assert said == "answer #1 ×2, answer #2 ×1"


def test_an_earlier_failed_window_is_not_hidden_under_a_green_banner():
    def window(hour, passed):
        start = datetime(2026, 1, 1, hour, tzinfo=UTC)
        counts = {"cases": 1, "cases_measured": 1, "skipped": {}, "traffic_runs": 1}
        given = {"state": "sealed", "detail": None, "run": f"s-{hour}", "policy_passed": passed}
        return WindowResult(start=start, end=start, **counts, **given)

    context = trend_context("s", [window(1, False), window(2, True)], None, Links())
    page = render("shadow.html", **context, held=None)
    assert 'class="verdict warn"' in page and "passed its policy; 1 earlier window failed" in page
    assert 'Failed earlier: <a href="#run=s-1">' in page


def test_other_arguments_are_not_called_another_path(tmp_path):
    table = {"case": [("yes", [("open", {"days": days})]) for days in (1, 1, 2)]}
    page = render_html(run_table(tmp_path, table))
    assert "Decisions held, but arguments or results varied in 1 of 1 case" in page
