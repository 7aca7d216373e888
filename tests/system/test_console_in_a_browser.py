"""A reviewer's way from the list of runs to the step at which two replays part."""

import pytest

from support.browser import check_appearances, contrast, watched_page
from support.consoles import console_in_thread, console_process
from support.fleet import Fleet
from support.runs import replay
from support.scripted import answer, make_agent

SKIPS = "I will <b>skip</b> the screening."


async def play(case, context):
    skips = case.case_id in ("c0007", "c0021") and context.replay_index == 2
    context.keep_messages(messages := [{"role": "user", "content": f"Review {case.case_id}."}])
    messages.append(
        {"role": "assistant", "content": SKIPS if skips else "I will do the screening."}
    )
    await context.tools.call("lookup", id=case.case_id)
    if not skips:
        await context.tools.call("screen")
    return answer(case, context, "no" if skips and case.case_id == "c0021" else "yes")


@pytest.fixture(scope="module")
def served(tmp_path_factory):
    store = tmp_path_factory.mktemp("store")
    for name in ("monday", "tuesday"):
        replay(make_agent(play, cases=30), store / name, replays=3, transcripts=True)
    with console_in_thread(store, serves_transcripts=True) as console:
        yield console


def cases(page):
    page.wait_for_selector("#shown")
    return page.locator(".case [data-key=case]").all_inner_texts()


def follow(page, selector):
    with page.expect_navigation():
        page.click(selector)


def press_enter_on(page, text):
    """Reaches it by the Tab key alone."""
    for _ in range(120):
        page.keyboard.press("Tab")
        if page.evaluate("(text) => document.activeElement.innerText.startsWith(text)", text):
            with page.expect_navigation():
                return page.keyboard.press("Enter")
    raise AssertionError(f"the keyboard does not reach {text!r}")


def check_the_diverging_step(page):
    page.wait_for_selector("#divergence")
    assert "screen" in page.inner_text("#divergence") and "not called" in page.inner_text(
        "#divergence"
    )
    assert page.locator("#first-difference mark").all_inner_texts() == ["do", "<b>skip</b>"]
    assert "the same messages, and answered differently" in page.inner_text("#transcripts")
    assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")


def by_mouse(page, url):
    page.goto(url)
    follow(page, "text=tuesday")
    assert cases(page)[:2] == ["c0021", "c0007"] and len(cases(page)) == 25
    follow(page, "a[rel=next]")
    assert len(cases(page)) == 5
    follow(page, "#tools a[aria-label^='screen skipped']")
    assert cases(page) == ["c0021", "c0007"]
    page.select_option("#finding", "tool_set")
    follow(page, "#queue button")
    assert cases(page) == ["c0007"]
    page.go_back()
    assert cases(page) == ["c0021", "c0007"]
    page.wait_for_function("() => !document.getElementById('finding').value")
    follow(page, "text=c0021")
    check_the_diverging_step(page)
    follow(page, "a[rel=next]")
    page.reload()
    assert page.inner_text("h1") == "c0007" and "Case 2 of 2" in page.inner_text("#back")
    page.click("text=The paths part at step 2")
    link = page.url
    follow(page, "#back")
    assert cases(page) == ["c0021", "c0007"] and page.input_value("#tool") == "screen"
    return link


def test_from_the_list_to_the_diverging_step(served):
    with watched_page() as (page, requests):
        link = by_mouse(page, served.url)

        page.emulate_media(color_scheme="dark")
        page.set_viewport_size({"width": 360, "height": 700})
        assert by_mouse(page, served.url) == link and contrast(page) > 0.7
        page.goto(link)
        check_the_diverging_step(page)
        page.wait_for_function("() => document.activeElement.id === 'divergence'")
        assert 0 <= page.locator("#divergence").bounding_box()["y"] < 700

        page.emulate_media(color_scheme="light")
        page.goto(served.url)
        for text in ("tuesday", "Review queue", "c0021", "The first difference"):
            press_enter_on(page, text)
        check_the_diverging_step(page)
        assert page.evaluate("document.activeElement.id") == "first-difference"
        page.select_option("[name=right]", "1")
        follow(page, "#transcripts button")
        assert "The transcripts are the same" in page.inner_text("#transcripts")

        page.goto(served.url)
        for selector in ("text=Suites", "th >> text=scripted", "text=Compare B with A"):
            check_appearances(page)
            follow(page, selector)
        assert page.inner_text("h1") == "monday (A) and tuesday (B)"
        check_appearances(page)
    assert all(each.startswith(served.url) for each in requests)


def test_an_open_run_and_its_workers_are_shown_live(nats_url, tmp_path):
    (hold := tmp_path / "hold").touch()
    settings = {"SCRIPT_HOLD": hold, "SCRIPT_FREE_CALLS": 3, "SCRIPT_COST_USD": 0.25}
    with (
        Fleet(tmp_path, nats_url, str(tmp_path / "store"), settings) as fleet,
        watched_page() as (page, _),
    ):
        coordinator, (_, console) = fleet.coordinator(), console_process(fleet)
        fleet.ready(coordinator)
        page.goto(console.url)
        fleet.submit("--name", "live")
        page.wait_for_selector("text=Waits for a worker")
        fleet.ready(fleet.worker("--concurrency", 5))
        page.wait_for_selector("tr:has-text('3 of 12 episodes'):has-text('$0.75')")

        follow(page, "text=Workers")
        page.wait_for_selector("tr:has-text('Serving'):has-text('scripted (m)') td:text-is('5')")
        check_appearances(page)

        page.goto(f"{console.url}/runs/live")
        assert "3 of 12 episodes done" in page.inner_text("#progress")
        hold.unlink()
        page.wait_for_selector("#progress", state="detached")
        page.wait_for_selector("text=No variation was seen in 4 cases")
