"""Spares the processes that tests start most of the collector's work on a large SDK.

That work is about a third of what such a process costs. Python imports this at its start, since
tests/conftest.py puts the folder on PYTHONPATH. Set WHOLE_EXIT where the exit itself matters.
"""

import atexit
import gc
import os
import sys

LARGE_SDKS = {"anthropic", "google.genai", "mcp", "openai", "pydantic_ai"}


@atexit.register
def skip_the_last_collection():
    if not LARGE_SDKS.isdisjoint(sys.modules) and "WHOLE_EXIT" not in os.environ:
        gc.freeze()


# As the `dfah` command sets it. To import that here would hide what a process imports itself.
gc.set_threshold(20_000, 20, 20)
