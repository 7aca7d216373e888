import shutil

import pytest
from playwright.sync_api import sync_playwright

from support.tabled import command, run_table

MARKUP = "<img src=x onerror=document.title='ran'></script>{{7*7}}"
TOOL = "</td><script>document.title='ran'</script>"
FLAGS = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]
TABLE = {
    MARKUP: [("yes", ["open", TOOL]), ("no", ["open"]), ("yes", ["open", TOOL])],
    "scattered": [("yes", ["open"]), ("yes", ["screen"]), ("yes", [])],
    "reworded": [("yes", [("open", {"<i>": value})]) for value in ("<u>", "<u>", "<s>")],
    "steady": [("yes", ["open"])] * 3,
    "<u>broken</u>": [(None, [])] * 3,
    **{f"c{n}": [("yes", "ab"), ("yes", "ab"), ("yes", "ba")] for n in range(30)},
}


@pytest.fixture(scope="module")
def pages(tmp_path_factory):
    folder = tmp_path_factory.mktemp("pages")
    settings = {"task": lambda case: "<b>rare" if case == "scattered" else "usual"}
    run_table(folder / "a", TABLE, capture_tool_arguments=True, **settings)
    run_table(folder / "b", TABLE | {MARKUP: [("no", [TOOL])] * 3}, model=MARKUP, **settings)
    command("analyze", folder / "a", "--report", folder / "report.html")
    command("compare", folder / "a", folder / "b", "--report", folder / "comparison.html")
    return folder


def contrast(page):
    def lightness(name):
        colour = page.evaluate(f"getComputedStyle(document.body).{name}")
        return sum(map(int, colour.strip("rgb()").split(","))) / 765

    return lightness("color") - lightness("backgroundColor")


def check_markup_stays_text(page):
    assert page.locator("body img, body u, body i, body s, td script").count() == 0
    assert page.title() != "ran"
    assert MARKUP in page.inner_text("main") and TOOL in page.inner_text("main")


def check_queue(page):
    def shown():
        return page.locator(".case:visible [data-key=case]").all_inner_texts()

    assert "flipped in 1 of 34 eligible cases" in page.inner_text("#verdict")
    assert shown()[:2] == [MARKUP, "scattered"] and len(shown()) == 25
    assert "not called" in page.locator(".diverges").first.inner_text()
    page.click("#more")
    assert len(shown()) == 33 and "steady" not in shown()
    page.click("[data-sort=tar]")
    assert shown()[0] == "scattered"
    page.click("[data-sort=tar]")
    assert shown()[0] == "reworded"
    page.click("text=reworded")
    assert '<i> = "<s>"' in page.locator(".case:visible").first.inner_text()
    for query, found in {"SCREEN": ["scattered"], "stead": ["steady"], "nothing": []}.items():
        page.fill("#search", query)
        assert shown() == found
    page.fill("#search", "")
    page.select_option("#task", "<b>rare")
    assert shown() == ["scattered"]
    page.select_option("#task", "")
    page.select_option("#finding", "decision_flip")
    assert shown() == [MARKUP]


def check_appearances(page):
    assert contrast(page) < -0.7
    page.emulate_media(color_scheme="dark")
    assert contrast(page) > 0.7
    page.emulate_media(media="print")
    assert contrast(page) < -0.7 and not page.is_visible("#search")
    page.emulate_media(media="screen", color_scheme="light")
    page.set_viewport_size({"width": 360, "height": 700})
    assert page.evaluate("document.documentElement.scrollWidth") <= 360


def test_a_reviewer_can_work_through_both_pages_offline(pages):
    with sync_playwright() as playwright:
        chromium = shutil.which("chromium")
        assert chromium, "run `make tools`"
        page = playwright.chromium.launch(executable_path=chromium, args=FLAGS).new_page()
        page.set_default_timeout(90_000)
        requests, complaints = [], []
        page.on("request", lambda request: requests.append(request.url))
        page.on("console", lambda message: complaints.append(message.text))
        page.on("pageerror", complaints.append)
        addresses = [(pages / name).as_uri() for name in ("report.html", "comparison.html")]
        for address in addresses:
            page.goto(address)
            check_markup_stays_text(page)
            if address == addresses[0]:
                check_queue(page)
            check_appearances(page)
        assert (requests, complaints) == (addresses, [])
