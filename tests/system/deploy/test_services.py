"""What a platform needs of the services: probes, the backlog, variables, and SIGTERM."""

import asyncio
import json
import os
import signal
import socket
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import click
import pytest
from click.testing import CliRunner
from prometheus_client import CollectorRegistry

from dfah._serving.monitoring import Monitor, serving_aside
from dfah.cli import cli
from dfah_protocol.errors import StoreError
from support.ports import free_port
from support.probes import answered, get, samples
from support.processes import DFAH, environment, eventually


class DownStore:
    requests = 0

    async def get(self, _key):
        self.requests += 1
        raise StoreError("down")


async def test_healthz_needs_neither_the_store_nor_the_event_loop():
    store, port = DownStore(), free_port()
    with serving_aside(("127.0.0.1", port), Monitor("worker", store, CollectorRegistry())):
        with ThreadPoolExecutor() as thread:
            # Waiting like this holds the loop, as a blocking agent would.
            assert thread.submit(get, port, "/healthz").result().status == 200
        assert store.requests == 0
        assert await asyncio.to_thread(get, port, "/readyz") == (503, "the store does not answer\n")
        scrape = samples((await asyncio.to_thread(get, port, "/metrics")).text)
    assert [value for name, value in scrape.items() if name.startswith("dfah_ready")] == [0]


def test_a_new_coordinator_gives_what_the_budgets_admit_with_no_worker(fleet, nats_server):
    fleet.env["SCRIPT_CASES"] = 10
    capped = fleet.submit("--budget-usd", 1, "--max-episode-cost-usd", 0.1)
    fleet.submit()
    Path(fleet.submit("--name", "damaged"), "plan.json").write_text("{")
    port = free_port()
    fleet.coordinator(env={"DFAH_COORDINATOR_LISTEN": f"127.0.0.1:{port}"})

    def backlog(query=""):
        return json.loads(answered(port, f"/backlog?{query}").text)

    # Ten reservations buy three whole groups. Until it knows that, it gives no answer.
    first = backlog()
    assert (first["episodes"], [agent["model"] for agent in first["agents"]]) == (9 + 30, ["m"])
    assert backlog("model=m&model=n&adapter=scripted") == first
    assert backlog("model=m&adapter=another") == {"episodes": 0, "agents": []}
    assert answered(port, "/backlog?modle=m").status == 400
    eventually(lambda: samples(answered(port, "/metrics").text)["dfah_broken_runs"] == 1)
    fleet.dfah("cancel", capped)
    eventually(lambda: backlog()["episodes"] == 30, "the cancelled run to leave the backlog")

    nats_server.stop()
    eventually(lambda: get(port, "/readyz") == (503, "NATS is not connected\n"))
    assert get(port, "/healthz").status == 200
    nats_server.start()
    eventually(lambda: get(port, "/readyz").status == 200)


@pytest.mark.parametrize("words", ["coordinator", "worker", "submit", "shadow serve"])
def test_every_option_has_a_variable(words):
    command = cli
    for word in words.split():
        command = command.get_command(None, word)
    context = click.Context(command, **command.context_settings)
    for option in command.params:
        if isinstance(option, click.Option):
            variable = option.envvar or f"{context.auto_envvar_prefix}_{option.name.upper()}"
            assert variable.startswith("DFAH_"), option.name


def test_a_flag_wins_over_its_variable(monkeypatch):
    monkeypatch.setenv("DFAH_WORKER_AGENT", "a:b c:d")
    monkeypatch.setenv("DFAH_WORKER_CONCURRENCY", "3")
    monkeypatch.setenv("DFAH_WORKER_LISTEN", "[::1]:80")
    flags = ["--concurrency=5", "--store=runs", "--nats=unused"]
    given = cli.get_command(None, "worker").make_context("worker", flags).params
    assert given["references"] == ("a:b", "c:d")
    assert (given["concurrency"], given["listen"]) == (5, ("::1", 80))


@pytest.mark.parametrize("address", ["8080", ":8080", "a:65536", "::1:80", "http://a:1", "a..b:1"])
def test_a_bad_address_is_refused(address):
    result = CliRunner().invoke(cli, ["coordinator", "--listen", address])
    assert result.exit_code == 2 and "is not HOST:PORT" in result.output


def test_a_port_in_use_ends_a_worker_with_one_line(fleet):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        worker = fleet.worker("--listen", f"127.0.0.1:{taken.getsockname()[1]}")
        assert worker.wait() == 1
    (line,) = worker.log.read_text().splitlines()
    assert "cannot listen" in line and "--listen" in line


def test_process_1_obeys_sigterm_while_it_imports_its_agent(tmp_path):
    as_process_1 = "unshare --user --map-root-user --pid --fork --kill-child"
    if subprocess.run(f"{as_process_1} true", shell=True, capture_output=True).returncode:
        pytest.skip("this machine gives no PID namespace")
    (tmp_path / "slow.py").write_text(
        "import os, time\n"
        "assert os.getpid() == 1\n"
        "os.symlink(os.readlink('/proc/self'), 'importing')\n"
        "time.sleep(600)\n"
    )
    command = [*as_process_1.split(), *DFAH, "worker", "--agent=slow:agent"]
    env = environment({"DFAH_STORE": "runs", "DFAH_NATS": "never-reached"})
    with subprocess.Popen(command, cwd=tmp_path, env=env) as parent:
        try:
            eventually((tmp_path / "importing").is_symlink, "the import")
            os.kill(int(os.readlink(tmp_path / "importing")), signal.SIGTERM)
            assert parent.wait(90) == 128 + signal.SIGTERM
        finally:
            parent.kill()
