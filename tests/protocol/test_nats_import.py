import subprocess
import sys

SCRIPT = """
import sys, threading
threading.Thread(target=threading.Event().wait, daemon=True).start()
finders = list(sys.meta_path)
import dfah_protocol.queue.jetstream
assert "nats" in sys.modules and "aiohttp" not in sys.modules and sys.meta_path == finders

from nats.aio import transport
assert transport.aiohttp.ClientSession is sys.modules["aiohttp"].ClientSession
"""

MEANWHILE = """
import sys
from concurrent.futures import ThreadPoolExecutor

found = []

def import_aiohttp_in_a_thread(event, arguments):
    if event == "import" and arguments[0] == "nats.errors":
        found.append(ThreadPoolExecutor().submit(__import__, "aiohttp").result())

sys.addaudithook(import_aiohttp_in_a_thread)
import dfah_protocol.queue.jetstream
assert found == [sys.modules["aiohttp"]] and found[0].ClientSession
"""


def test_aiohttp_is_imported_only_when_nats_uses_it():
    subprocess.run([sys.executable, "-c", SCRIPT], check=True)


def test_another_thread_can_import_aiohttp_while_nats_is_imported():
    subprocess.run([sys.executable, "-c", MEANWHILE], check=True)
