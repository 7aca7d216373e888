"""A real nats-server on a loopback port."""

import shutil
import subprocess
from contextlib import contextmanager

from dfah._runtime.private_nats import find_nats_server
from support.ports import free_port
from support.processes import eventually


class NatsServer:
    def __init__(self, folder, *flags, jetstream=True):
        self.folder = folder
        self.flags = [*flags, *(["-js", "-sd", folder / "data"] if jetstream else [])]
        self.port = free_port()
        self.process = None

    @property
    def url(self):
        return f"nats://127.0.0.1:{self.port}"

    def start(self):
        """Start it, on the same port as before if it ran before."""
        command = [find_nats_server(), "-a", "127.0.0.1", "-p", self.port, *self.flags]
        command += ["--ports_file_dir", self.folder, "-l", self.folder / "nats.log"]
        self.process = subprocess.Popen([str(word) for word in command])
        eventually(self._is_listening, "nats-server")

    def _is_listening(self):
        assert self.process.poll() is None, f"nats-server ended; see {self.folder}"
        return any(self.folder.glob(f"*_{self.process.pid}.ports"))

    def stop(self):
        self.process.kill()
        self.process.wait()

    def wipe(self):
        """Kill it, lose everything it stored, and start it again."""
        self.stop()
        shutil.rmtree(self.folder / "data")
        self.start()


@contextmanager
def configured_nats(folder, configuration, *flags):
    """A running server. `folder/nats.conf` may be rewritten before a restart."""
    (folder / "nats.conf").write_text(configuration)
    server = NatsServer(folder, "-c", folder / "nats.conf", *flags)
    server.start()
    try:
        yield server
    finally:
        server.stop()
