import subprocess
import sys

SCRIPT = """
import sys
import dfah_protocol.queue.jetstream
assert "nats" in sys.modules and "aiohttp" not in sys.modules

from nats.aio import transport
assert transport.aiohttp.ClientSession is sys.modules["aiohttp"].ClientSession
"""


def test_aiohttp_is_imported_only_when_nats_uses_it():
    subprocess.run([sys.executable, "-c", SCRIPT], check=True)
