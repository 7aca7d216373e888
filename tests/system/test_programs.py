"""Unchanged programs on the real SDKs, locally and on a fleet."""

import json
import shutil
import signal
import sys
from collections import Counter
from threading import Lock

import pytest

import dfah
from support.chat_server import Reply, usage
from support.model_server import ModelServer
from support.processes import DATA, eventually, link_node_packages, start_dfah
from support.programs import KEY, is_running, replay_file, write_agent_file
from support.runs import outcomes_of, side_by_side_of

COMMANDS = {
    "chat": ["node", "on_chat.mjs"],
    **{api: [sys.executable, f"on_{api}.py"] for api in ("responses", "anthropic", "gemini")},
}
# Importing an SDK takes seconds, so each streams in one of the two tests.
LOCALLY = {"chat": "whole", "responses": "streamed", "anthropic": "whole", "gemini": "streamed"}
ON_A_FLEET = {"chat": "streamed", "responses": "whole", "anthropic": "streamed", "gemini": "whole"}
ENV = {"DESK_KEY": KEY, "NO_GCE_CHECK": "true"}
USAGE = usage(prompt=100, completion=20, cached=40, reasoning=5)
# 60 fresh and 40 cached tokens in, and 20 out.
COST = 0.060 + 0.004 + 0.040


def skips_the_screening_once():
    """For each program, whichever replay gets there first."""
    seen, lock = Counter(), Lock()

    def script(request):
        if request.turn == 0:
            return Reply(calls=[("lookup", {"payment": "p1"})], usage=USAGE)
        with lock:
            seen[key := (request.user_text, request.turn)] += 1
            if request.turn == 1 and seen[key] > 1:
                return Reply(calls=[("screen", {"payee": "Acme"})], usage=USAGE)
        return Reply("DECISION: pay", usage=USAGE)

    return script


@pytest.fixture
def server():
    with ModelServer(skips_the_screening_once()) as running:
        yield running


def write(folder, server, api, manner):
    (folder := folder / api).mkdir()
    shutil.copytree(DATA / "programs", folder, dirs_exist_ok=True)
    link_node_packages(folder)
    keys = {"command": COMMANDS[api], "api_key_env": "DESK_KEY", "files": ["desk.py"]}
    return write_agent_file(folder, server.url, [{"input": f"Pay p1 by {api}, {manner}"}], **keys)


def check(run, server, api, manner):
    report = dfah.Report.from_json(run)
    assert (report.dar, report.tar.seq) == (1, 0.5)
    # Only these two have no way to mark a tool's result as an error.
    assert bool(report.warnings) == (api in ("chat", "responses")), report.warnings
    assert sorted(
        (each.tool_names, each.cost_usd, each.cost_known) for each in outcomes_of(run)
    ) == [
        (("lookup",), pytest.approx(2 * COST), True),
        (("lookup", "screen"), pytest.approx(3 * COST), True),
    ]
    assert len(requests := [each for each in server.requests if api in each.user_text]) == 5
    for request in requests:
        assert bool(request.body.get("stream")) == (manner == "streamed")
        assert KEY in str(request.headers) and "sk-dfah" not in str(request.headers)


@pytest.mark.parametrize(("api", "manner"), LOCALLY.items())
def test_a_local_run_shows_the_skipped_tool_and_the_exact_cost(
    tmp_path, monkeypatch, server, api, manner
):
    for name, value in ENV.items():
        monkeypatch.setenv(name, value)
    report, _ = replay_file(write(tmp_path, server, api, manner), transcripts=True)
    check(tmp_path / api / "run", server, api, manner)
    pair, *sides = side_by_side_of(tmp_path / api / "run", report.case_reports[0].case_id)
    assert (pair["source"], pair["has_messages"]) == ("model", True)
    assert max(sides, key=len)[-6:] == [
        ("user", f"Pay p1 by {api}, {manner}"),
        *[(part, tool) for tool in ("lookup", "screen") for part in ("call", "result")],
        ("text", "DECISION: pay"),
    ]


def test_so_does_a_fleet_on_which_only_the_worker_has_the_key(fleet, server, command):
    files = {api: write(fleet.folder, server, api, manner) for api, manner in ON_A_FLEET.items()}
    first, *others = files.values()
    served = [word for file in others for word in ("--agent", file)]
    fleet.ready(fleet.coordinator(), fleet.worker(*served, agent=first, env=ENV))
    where = ("--nats", fleet.env["DFAH_NATS"], "--store", fleet.store, "--json")
    for api, file in files.items():
        costs = ("--prices", file.parent / "prices.yaml", "--max-episode-cost-usd", 1)
        submitted = command("submit", "--agent", file, "--replays", 2, *costs, *where)
        command("status", run := json.loads(submitted.stdout)["run"], *where, "--watch")
        check(run, server, api, ON_A_FLEET[api])


@pytest.mark.parametrize("isolation", ["none", "process"])
def test_no_program_outlives_a_worker_that_is_killed(tmp_path, isolation):
    # Its input comes only once the worker has tied the program's life to its own.
    command = ["sh", "-c", "cat > /dev/null; sleep 99 & echo $$ $! >> pids; wait"]
    write_agent_file(tmp_path, "http://127.0.0.1:1/v1", [{"input": "x"}], command=command)
    (pids := tmp_path / "pids").touch()
    arguments = ("run", "--agent", "agent.yaml", "--replays", 2, "--isolation", isolation)
    with start_dfah(*arguments, log=tmp_path / "log", cwd=tmp_path) as run:
        try:
            started = eventually(lambda: pids.read_text().split())
            assert all(map(is_running, started))
        finally:
            run.send_signal(signal.SIGKILL)
    eventually(lambda: not any(map(is_running, pids.read_text().split())), timeout=20)
