"""A fixture for tests that import modules which they have just written."""

import sys

import pytest


@pytest.fixture(autouse=True)
def forget_modules_of_the_test(tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))
    yield
    for name, module in list(sys.modules.items()):
        if str(getattr(module, "__dict__", {}).get("__file__")).startswith(str(tmp_path)):
            del sys.modules[name]
