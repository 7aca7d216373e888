"""The Chromium that `make tools` installs, with its own traffic switched off."""

import shutil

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
