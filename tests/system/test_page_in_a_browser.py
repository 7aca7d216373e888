import pytest

from support.browser import check_appearances, watched_page
from support.small_study import write_study
from support.tabled import command, run_table

MARKUP = "<img src=x onerror=document.title='ran'></script>{{7*7}}"
TOOL = "</td><script>document.title='ran'</script>"
HEBREW = ["בדיקה", "תשלום"]
LONG = [f"{'x' * 70}{middle}{'x' * 70}" for middle in ("alpha", "omega")]
TABLE = {
    MARKUP: [("yes", ["open", TOOL]), ("no", ["open"]), ("yes", ["open", TOOL])],
    "scattered": [("yes", ["open"]), ("yes", ["screen"]), ("yes", [])],
    "reworded": [("yes", [("open", {"<i>": value})]) for value in ("<u>", "<u>", "<s>")],
    "rare call": [("yes", ["open"]), ("yes", ["open"]), ("yes", ["open", "screen"])],
    "long": [("yes", [LONG[0]]), ("yes", [LONG[1]]), ("yes", [LONG[0]])],
    "steady": [("yes", ["open"])] * 3,
    "<u>broken</u>": [(None, [])] * 3,
    **{f"c{n}": [("yes", "ab"), ("yes", "ab"), ("yes", "ba")] for n in range(30)},
}

LEFT_EDGES = """(words) => {
  const paths = [...document.querySelectorAll("td code")];
  const text = paths.find((each) => each.textContent.includes(words[0])).firstChild;
  return words.map((word) => {
    const range = new Range(), at = text.data.indexOf(word);
    range.setStart(text, at);
    range.setEnd(text, at + word.length);
    return range.getBoundingClientRect().left;
  });
}"""


@pytest.fixture(scope="module")
def pages(tmp_path_factory):
    folder = tmp_path_factory.mktemp("pages")
    settings = {"task": lambda case: "<b>rare" if case == "scattered" else "usual"}
    run_table(folder / "a", TABLE, capture_tool_arguments=True, **settings)
    run_table(
        folder / "b",
        TABLE | {MARKUP: [("no", [TOOL])] * 3, "steady": [("yes", HEBREW)] * 3},
        model=MARKUP,
        **settings,
    )
    command("analyze", folder / "a", "--report", folder / "report.html")
    command("compare", folder / "a", folder / "b", "--report", folder / "comparison.html")
    run_table(folder / "large", {f"c{n:04}": [("yes", "")] * 2 for n in range(1002)})
    command("analyze", folder / "large", "--report", folder / "large.html")
    command("study", write_study(folder), "--out", folder)
    return folder


def check_markup_stays_text(page):
    assert page.locator("body img, body u, body i, body s, td script").count() == 0
    assert page.title() != "ran"
    assert MARKUP in page.inner_text("main") and TOOL in page.inner_text("main")


def shown(page):
    return page.locator(".case:visible [data-key=case]").all_inner_texts()


def check_queue(page):
    assert "flipped in 1 of 36 eligible cases" in page.inner_text("#verdict")
    assert shown(page)[:2] == [MARKUP, "scattered"] and len(shown(page)) == 25
    assert "not called" in page.locator(".diverges").first.inner_text()
    page.click("#more")
    assert len(shown(page)) == 37 and shown(page)[-2:] == ["<u>broken</u>", "steady"]
    page.click("[data-sort=tar]")
    assert shown(page)[0] == "scattered"
    page.click("[data-sort=tar]")
    assert shown(page)[0] == "reworded"
    page.click("text=reworded")
    assert '<i> = "<s>"' in page.locator(".case:visible").first.inner_text()
    searches = {"STEAD": ["steady"], "broken": ["<u>broken</u>"], "omega": ["long"], "nil": []}
    for query, found in searches.items():
        page.fill("#search", query)
        assert shown(page) == found
    page.fill("#search", "")
    page.select_option("#task", "<b>rare")
    assert shown(page) == ["scattered"]


def check_the_address_holds_the_filter(page):
    page.select_option("#finding", "decision_flip")
    assert shown(page) == []
    page.go_back()
    page.reload()
    assert shown(page) == ["scattered"]
    assert [page.input_value(each) for each in ("#task", "#finding")] == ["<b>rare", ""]
    page.fill("#search", "steady")
    assert "The filter hides 1 matching case" in page.inner_text("#elsewhere")

    page.click("#tools a[aria-label^='screen skipped']")
    page.wait_for_function("() => document.getElementById('tool').value === 'screen'")
    assert shown(page) == ["scattered", "rare call"]
    page.click("text=rare call")
    page.click("nav >> text=Tools")
    page.reload()
    step = page.inner_text(".chosen .diverges")
    assert "not called" in step and "extra" not in step and len(shown(page)) == 2
    page.emulate_media(media="print")
    assert "2 cases: screen skipped in some replays." in page.inner_text("#queue")
    page.emulate_media(media="screen")


def test_a_reviewer_can_work_through_the_pages_offline(pages):
    report, comparison = ((pages / name).as_uri() for name in ("report.html", "comparison.html"))
    with watched_page() as (page, requests):
        page.goto(report)
        check_markup_stays_text(page)
        check_queue(page)
        check_the_address_holds_the_filter(page)
        page.goto(f"{report}#case=long")
        assert all(name in page.inner_text(".chosen") for name in LONG)
        check_appearances(page)

        page.goto(comparison)
        check_markup_stays_text(page)
        page.click("#verdict a")
        page.reload()
        assert page.locator(".moved tbody th a:visible").all_inner_texts() == [MARKUP]
        page.select_option("#figure", "path")
        first, second = page.evaluate(LEFT_EDGES, HEBREW)
        assert first < second, "right-to-left names reversed the path"
        check_appearances(page)

        page.goto((pages / "large.html").as_uri() + "#q=c0999")
        assert shown(page) == ["c0999"]
        page.fill("#search", "c1001")
        assert "not held by this page: c1001 (no variation)" in page.inner_text("#elsewhere")

        page.goto((pages / "study.html").as_uri())
        page.locator("#scores tr", has_text="careless").locator("a.figure").first.click()
        page.wait_for_function("() => document.getElementById('run').value")
        assert shown(page) == ["c1"] and "accuracy 0.000" in page.inner_text(".case:visible")
        check_appearances(page)
    assert all(each.startswith(pages.as_uri()) for each in requests)
