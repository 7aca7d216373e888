"""A NATS server that starts after the commands that need it."""

import subprocess
import sys
from contextlib import ExitStack

from support.nats_server import NatsServer
from support.processes import eventually

AGENT = ["--agent", "dfah.demo:toy_agent"]


def test_commands_wait_for_a_late_server_only_when_told_to(tmp_path):
    server = NatsServer(tmp_path)
    places = ["--store", tmp_path / "store", "--nats", server.url]
    patient = [*places, "--nats-wait-s", "600"]

    with ExitStack() as stack:

        def start(name, *words):
            log = stack.enter_context(open(tmp_path / name, "w"))
            process = subprocess.Popen([sys.executable, "-m", "dfah", *words], stderr=log)
            stack.callback(process.wait)
            stack.callback(process.kill)
            return process

        def logged(name, text):
            eventually(lambda: text in (tmp_path / name).read_text(), f"{text} from {name}")

        hasty = start("hasty", "submit", *AGENT, *places)
        submit = start("submit", "submit", *AGENT, *patient)
        worker = start("worker", "worker", *AGENT, *patient)
        start("coordinator", "coordinator", *patient)
        for name in ("submit", "worker", "coordinator"):
            logged(name, "nats_awaited")
        assert hasty.wait(60) == 1
        logged("hasty", "cannot reach NATS")
        worker.terminate()
        assert worker.wait(60) == 0

        server.start()
        stack.callback(server.stop)

        assert submit.wait(60) == 0
        logged("coordinator", "coordinator_ready")
