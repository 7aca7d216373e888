"""A real nats-server on a loopback port."""

import json
import shutil
import subprocess

from dfah._runtime.private_nats import find_nats_server
from support.processes import eventually


class NatsServer:
    def __init__(self, folder, *flags, jetstream=True):
        self.folder = folder
        self.flags = [*flags, *(["-js", "-sd", folder / "data"] if jetstream else [])]
        self.port = -1
        self.process = None

    @property
    def url(self):
        return f"nats://127.0.0.1:{self.port}"

    def start(self):
        """Start it, on the same port as before if it ran before."""
        command = [find_nats_server(), "-a", "127.0.0.1", "-p", self.port, *self.flags]
        command += ["--ports_file_dir", self.folder, "-l", self.folder / "nats.log"]
        self.process = subprocess.Popen([str(word) for word in command])

        def ports():
            texts = [file.read_text() for file in self.folder.glob(f"*_{self.process.pid}.ports")]
            return texts and texts[0].endswith("}") and json.loads(texts[0])

        self.port = int(eventually(ports, "nats-server")["nats"][0].rpartition(":")[2])

    def stop(self):
        self.process.kill()
        self.process.wait()

    def wipe(self):
        """Kill it, lose everything it stored, and start it again."""
        self.stop()
        shutil.rmtree(self.folder / "data")
        self.start()
