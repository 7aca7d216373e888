"""A nats-server of our own, on a free loopback port."""

import asyncio
import json
import os
import secrets
import shutil
import subprocess
import sys
import tempfile
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path

from dfah_protocol.errors import ConfigurationError, QueueError
from dfah_protocol.queue.settings import NatsSettings

_START_S = 15.0
# The shell reads our pipe, so it ends the server and clears up even if we are killed.
_KEEPER = '"$1" -c "$2/nats.conf" & server=$!; read _; kill -9 $server; wait $server; rm -rf "$2"'


def find_nats_server() -> str:
    # Debian installs it in /usr/sbin, which is not on an ordinary user's PATH.
    folders = [os.environ.get("PATH", ""), os.path.dirname(sys.executable), "/usr/sbin"]
    if found := shutil.which("nats-server", path=os.pathsep.join(folders)):
        return found
    raise ConfigurationError(
        "--workers needs nats-server on PATH; install it (apt install nats-server, "
        "brew install nats-server), or leave out --workers"
    )


async def _listening_url(folder: Path) -> str:
    for _ in range(int(_START_S / 0.01)):
        for ports in folder.glob("*.ports"):
            if (text := ports.read_text()).endswith("}"):
                return str(json.loads(text)["nats"][0])
        await asyncio.sleep(0.01)
    said = (folder / "nats.log").read_text().strip().splitlines()
    raise QueueError(f"the private nats-server did not start: {said[-1] if said else 'no output'}")


@asynccontextmanager
async def private_nats() -> AsyncIterator[tuple[NatsSettings, Path]]:
    """The server's settings, and a private folder that is removed with it."""
    program, token = find_nats_server(), secrets.token_hex(16)
    folder = Path(tempfile.mkdtemp(prefix="dfah-nats-"))
    configuration = {
        "listen": "127.0.0.1:-1",
        "ports_file_dir": str(folder),
        "jetstream": {"store_dir": str(folder)},
        "authorization": {"token": token},
    }
    (folder / "nats.conf").write_text(json.dumps(configuration, indent=1, ensure_ascii=False))
    with (folder / "nats.log").open("w") as output:
        keeper = subprocess.Popen(
            ["/bin/sh", "-c", _KEEPER, "sh", program, str(folder)],
            stdin=subprocess.PIPE,
            stdout=output,
            stderr=output,
            start_new_session=True,
        )
    try:
        yield NatsSettings((await _listening_url(folder),), token=token, in_memory=True), folder
    finally:
        keeper.communicate(b"\n")
