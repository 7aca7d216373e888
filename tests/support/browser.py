"""The Chromium that `make tools` installs, with its own traffic switched off."""

import shutil
from contextlib import contextmanager

from playwright.sync_api import sync_playwright

FLAGS = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]


def launch(playwright):
    chromium = shutil.which("chromium")
    assert chromium, "run `make tools`"
    return playwright.chromium.launch(executable_path=chromium, args=FLAGS)


@contextmanager
def watched_page():
    """A page, and the addresses that it asks for. Any complaint of the browser is a failure."""
    with sync_playwright() as playwright:
        page, requests, complaints = launch(playwright).new_page(), [], []
        page.set_default_timeout(90_000)
        page.on("request", lambda request: requests.append(request.url))
        page.on("console", lambda message: complaints.append(message.text))
        page.on("pageerror", complaints.append)
        yield page, requests
    assert complaints == []


def contrast(page):
    """The lightness of the text, less that of the background."""

    def lightness(name):
        colour = page.evaluate(f"getComputedStyle(document.body).{name}")
        return sum(map(int, colour.strip("rgb()").split(","))) / 765

    return lightness("color") - lightness("backgroundColor")


def check_appearances(page):
    assert contrast(page) < -0.7
    page.emulate_media(color_scheme="dark")
    assert contrast(page) > 0.7
    page.emulate_media(media="print")
    assert contrast(page) < -0.7 and not page.locator(".controls:visible").count()
    page.emulate_media(media="screen", color_scheme="light")
    page.set_viewport_size({"width": 360, "height": 700})
    assert page.evaluate("document.documentElement.scrollWidth") <= 360, page.url
    page.set_viewport_size({"width": 1280, "height": 720})
