import subprocess
import sys

import pytest

SCRIPT = """
import sys, threading
threading.Thread(target=threading.Event().wait, daemon=True).start()
finders, before = sys.meta_path, list(sys.meta_path)
import dfah_protocol.queue.jetstream
assert "nats" in sys.modules and "aiohttp" not in sys.modules
assert sys.meta_path is finders and finders == before

from nats.aio import transport
assert transport.aiohttp.ClientSession is sys.modules["aiohttp"].ClientSession
assert transport.multidict.CIMultiDict is sys.modules["multidict"].CIMultiDict
assert not [name for name, value in vars(transport).items() if value is None and name[0] != "_"]
"""

MEANWHILE = """
import sys
from concurrent.futures import ThreadPoolExecutor

found = []

def hook(event, arguments):
    if event == "exec" and arguments[0].co_filename.endswith("{file}"):
        found.append({importing})

sys.addaudithook(hook)
import dfah_protocol.queue.jetstream
assert found[0] is sys.modules["aiohttp"] and found[0].ClientSession
"""


def test_aiohttp_is_imported_only_when_nats_uses_it():
    subprocess.run([sys.executable, "-c", SCRIPT], check=True)


@pytest.mark.parametrize(
    ("file", "importing"),
    [
        ("nats/errors.py", "__import__('aiohttp')"),
        ("nats/aio/transport.py", "ThreadPoolExecutor().submit(__import__, 'aiohttp').result()"),
    ],
    ids=["a hook", "a thread"],
)
def test_others_can_import_aiohttp_while_nats_is_imported(file, importing):
    script = MEANWHILE.format(file=file, importing=importing)
    subprocess.run([sys.executable, "-c", script], check=True)
