"""Coordinator and worker processes around one broker and one store."""

import json

import pytest

from support.processes import dfah, dfah_json, eventually, start_dfah
from support.scripted import AGENT, agent_from_environment, read_calls
from support.tabled import command


class Fleet:
    """Put SCRIPT_* settings for the scripted agent in `env` before starting anything."""

    def __init__(self, folder, nats_url, store, env=None):
        self.folder = folder
        self.store = store
        self.env = {
            "DFAH_NATS": nats_url,
            "DFAH_STORE": store,
            "SCRIPT_CALL_LOG": folder / "calls.log",
            **(env or {}),
        }
        self.processes = []

    def __enter__(self):
        return self

    def __exit__(self, *_error):
        for process in self.processes:
            process.kill()
            process.wait()
            print(f"--- {process.log.name}\n{process.log.read_text()[-3000:]}")

    def start(self, command, *arguments, env=None):
        log = self.folder / f"{command}-{len(self.processes)}.log"
        settings = {**self.env, **(env or {})}
        process = start_dfah(command, *arguments, log=log, cwd=self.folder, env=settings)
        process.log = log
        self.processes.append(process)
        return process

    def coordinator(self, *arguments, env=None):
        return self.start("coordinator", *arguments, env=env)

    def worker(self, *arguments, agent=AGENT, env=None):
        return self.start("worker", "--agent", agent, *arguments, env=env)

    def ready(self, *processes):
        def is_ready(process):
            assert process.poll() is None, process.log.read_text()
            return '_ready"' in process.log.read_text()

        eventually(lambda: all(map(is_ready, processes)), "the services to start")

    def dfah(self, *arguments, env=None, **options):
        return dfah(*arguments, cwd=self.folder, env={**self.env, **(env or {})}, **options)

    def json(self, *arguments, **options):
        return dfah_json(*arguments, cwd=self.folder, env=self.env, **options)

    def ask(self, *arguments):
        """Like `json`, but in this process, for commands that import no code of a user."""
        if any(name.startswith("OTEL_") for name in self.env):  # It would trace pytest for good.
            return self.json(*arguments)
        with pytest.MonkeyPatch.context() as patch:
            patch.chdir(self.folder)
            for name, value in self.env.items():
                patch.setenv(name, str(value))
            return json.loads(command(*arguments, "--json").stdout)

    def submit(self, *arguments, agent=AGENT):
        """Submit without waiting, and return RUN."""
        if agent != AGENT or "--scorer" in arguments:
            return self.json("submit", "--agent", agent, *arguments)["run"]
        # This fleet's SCRIPT_* settings must reach the agent, and no later test.
        agent_from_environment.cache_clear()
        try:
            return self.ask("submit", "--agent", agent, *arguments)["run"]
        finally:
            agent_from_environment.cache_clear()

    def report(self, run):
        """Wait for the seal, and return the verified report."""
        assert self.ask("status", run, "--watch")["state"] == "sealed"
        return self.ask("analyze", run)

    def calls(self):
        return read_calls(self.env["SCRIPT_CALL_LOG"])
