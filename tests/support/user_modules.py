"""A fixture for tests that import modules which they have just written."""

import sys

import pytest


@pytest.fixture(autouse=True)
def forget_modules_of_the_test(tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))
    before = sys.modules.copy()
    yield
    # There are thousands of modules, and this runs for each test.
    new = {name: each for name, each in sys.modules.copy().items() if before.get(name) is not each}
    for name, module in new.items():
        if str(getattr(module, "__dict__", {}).get("__file__")).startswith(str(tmp_path)):
            del sys.modules[name]
