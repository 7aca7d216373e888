"""A Node service with real OpenTelemetry, measured against a model on loopback."""

import itertools
import json
import os
import shutil
import subprocess
import threading
from collections import Counter
from types import SimpleNamespace

import pytest
import yaml

from support.chat_server import ChatServer, Reply, usage
from support.ports import free_port
from support.processes import DATA, link_node_packages
from support.runs import side_by_side_of

TOKEN = "triage-secret-4711"
LOOKUP = Reply(calls=[("lookup", {"payment": "P-1"})], usage=usage(1000, 20, cached=600))
SCREEN = Reply(calls=[("screen", {"payee": "Acme"})], usage=usage(1100, 30))
ANSWER = Reply("DECISION: dismiss", usage=usage(1200, 10))
# At $2, $0.50 and $10 for a million tokens. Five episodes screen, and one does not.
COST_USD = 6 * (0.0013 + 0.0025) + 5 * 0.0025
RUN = ("--replays", 3, "--prices", "prices.yaml")


def skips_once():
    """The second replay of the case `shaky` decides without screening."""
    replays, lock = itertools.count(), threading.Lock()

    def script(request):
        if request.turn == 1 and "shaky" in request.user_text:
            with lock:
                return ANSWER if next(replays) == 1 else SCREEN
        return (LOOKUP, SCREEN, ANSWER)[request.turn]

    return script


@pytest.fixture(scope="module")
def node_service(tmp_path_factory):
    folder, spans = tmp_path_factory.mktemp("service"), f"127.0.0.1:{free_port()}"
    link_node_packages(folder)
    shutil.copy(DATA / "services/triage.mjs", folder)
    with ChatServer(None) as model:
        settings = {
            "PATH": os.environ["PATH"],
            "OPENAI_BASE_URL": model.url,
            "OPENAI_API_KEY": "test",
            "OTEL_EXPORTER_OTLP_ENDPOINT": f"http://{spans}",
            "TRIAGE_TOKEN": TOKEN,
        }
        command = ["node", "triage.mjs"]
        with subprocess.Popen(command, cwd=folder, env=settings, stdout=subprocess.PIPE) as node:
            try:
                yield SimpleNamespace(port=int(node.stdout.readline()), model=model, spans=spans)
            finally:
                node.kill()


@pytest.fixture
def service(node_service, tmp_path, monkeypatch):
    node_service.model.script, node_service.model.requests = skips_once(), []
    monkeypatch.setenv("TRIAGE_TOKEN", TOKEN)
    files = {
        "agent.yaml": {
            "url": f"http://127.0.0.1:{node_service.port}/triage",
            "version": "1",
            "model": "desk-1",
            "headers": {"Authorization": "Bearer ${TRIAGE_TOKEN}"},
            "request": {"question": "${input}"},
            "answer": "result.text",
            "spans": {"listen": node_service.spans, "settle_s": 0.2},
            "suite": "suite.yaml",
        },
        "suite.yaml": {
            "suite_id": "payments",
            "suite_version": "1.0.0",
            "decisions": ["escalate", "dismiss"],
            "cases": [{"case_id": name, "input": f"A {name} one"} for name in ("steady", "shaky")],
        },
        "prices.yaml": {"desk-1": {"input": 2, "cached_input": 0.5, "output": 10}},
    }
    for name, content in files.items():
        (tmp_path / name).write_text(yaml.safe_dump(content))
    return node_service


def check(report, service):
    assert (report["status"], report["dar"]) == ("complete", 1.0)
    paths = {case["case_id"]: case["tar"]["seq"] for case in report["case_reports"]}
    assert paths == {"steady": 1.0, "shaky": pytest.approx(2 / 3)}
    assert report["total_cost_usd"] == pytest.approx(COST_USD, abs=1e-12)
    assert Counter(request.turn for request in service.model.requests) == {0: 6, 1: 6, 2: 5}


def test_it_shows_the_skipped_tool_and_the_exact_cost_on_one_machine(service, command):
    more = ("--concurrency", 6, "--transcripts", "--out", "run")
    done = command("run", "--agent", "agent.yaml", *RUN, *more)
    assert "Warning" not in done.output
    check(json.loads(command("analyze", "run", "--json").stdout), service)
    pair, usual, _ = side_by_side_of("run", "shaky")
    assert (pair["source"], usual[pair["first_difference"]]) == ("model", ("call", "screen"))
    assert ("user", "A shaky one") in usual


def test_check_agent_passes_it(service, command):
    said = command("check-agent", "--agent", "agent.yaml").stdout
    assert "PASS eligible_capture: all 4 episodes" in said
    assert "PASS deterministic_tool_outputs" in said


def test_spans_sent_to_one_address_reach_whichever_worker_played(service, fleet):
    # Each worker has one slot, so the first two requests can meet only if both of them play.
    meeting, arrivals, script = threading.Barrier(2), itertools.count(), service.model.script

    def after_meeting(request):
        if request.turn == 0 and next(arrivals) < 2:
            meeting.wait(60)
        return script(request)

    service.model.script = after_meeting
    workers = [fleet.worker("--concurrency", 1, agent="agent.yaml") for _ in range(2)]
    fleet.ready(fleet.coordinator("--spans-listen", service.spans), *workers)
    run = fleet.submit(*RUN, agent="agent.yaml")
    check(fleet.report(run), service)
    written = [path for path in fleet.folder.rglob("*") if path.is_file()]
    assert not [path for path in written if TOKEN.encode() in path.read_bytes()]
