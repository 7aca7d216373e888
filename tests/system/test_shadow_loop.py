"""Production, the receiver, a coordinator and a worker, each in a process of its own."""

import itertools
import json
import subprocess
import sys
import time
from pathlib import Path
from urllib.request import Request, urlopen

import pytest

from dfah._loops import run_blocking
from dfah_coordinator.shadow.trend import read_trend
from dfah_storage.locations import open_store
from support.chat_server import ChatServer, Reply
from support.fleet import Fleet
from support.ports import free_port
from support.processes import environment, eventually
from support.runs import stored_text
from support.scripted import AGENT as SCRIPTED
from support.traffic import as_protobuf, runs

AGENT = "support.shadowed:triage"


class Model:
    """In replays, it freezes the account of one customer, once."""

    def __init__(self):
        self.is_replay, self.replays = False, itertools.count()

    def __call__(self, request):
        arguments, results = {"customer": request.user_text}, request.tool_results
        if not results or "try again" in results[-1]:
            return Reply(calls=[("get_profile", arguments)])
        is_planted = self.is_replay and "planted" in request.user_text and len(results) == 1
        if is_planted and next(self.replays) == 0:
            return Reply(calls=[("freeze_account", arguments)])
        return "DECISION: DISMISS" if any("low" in each for each in results) else "No profile."


def metrics(port):
    with urlopen(f"http://127.0.0.1:{port}/metrics") as response:
        lines = response.read().decode().splitlines()
    return {
        name: float(value) for name, _, value in (x.rpartition(" ") for x in lines if x[0] != "#")
    }


def stored_spans(port):
    return metrics(port)['dfah_shadow_spans_total{fate="stored",stream="shadow"}']


def windows_once(fleet, cases):
    """The report, once this many cases are in sealed windows."""

    def is_sealed():
        time.sleep(0.2)
        _, windows = run_blocking(read_trend(open_store(fleet.store), None, 1000))
        return sum(window.cases for window in windows if window.state == "sealed") >= cases

    eventually(is_sealed, "the windows to be sealed")
    return fleet.ask("shadow", "report")


def test_real_traffic_is_replayed_once_with_no_side_effects(fleet, tmp_path):
    pytest.importorskip("pydantic_ai")
    model, port, real_calls = Model(), free_port(), tmp_path / "real-calls"
    rules = "rules: [{require: get_profile}, {forbid: freeze_account}]"
    (tmp_path / "policy.yaml").write_text(f"min_tar_seq: 1.0\n{rules}")
    with ChatServer(model) as chat:
        fleet.env |= {
            "OPENAI_BASE_URL": chat.url,
            "OPENAI_API_KEY": "test",
            "TRACES_URL": f"http://127.0.0.1:{port}/v1/traces",
            "OTEL_EXPORTER_OTLP_HEADERS": "authorization=Bearer%20a-test-token",
            "OTEL_BSP_SCHEDULE_DELAY": 50,
            "DFAH_SHADOW_TOKEN": "a-test-token",
            "REAL_CALLS": real_calls,
        }
        serve = (
            *("shadow", "serve", "--agent", AGENT, "--decisions", "escalate,dismiss"),
            *("--port", port, "--window-s", 1, "--settle-s", 1, "--policy", "policy.yaml"),
            *("--redact", "support.shadowed:redact"),
            *("--daily-budget-usd", 1, "--max-episode-cost-usd", 0.01),
        )
        receiver = fleet.start(*serve)
        production = subprocess.Popen(
            [sys.executable, "-m", "support.shadowed"],
            env=environment(fleet.env),
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
        )

        def ask(*alerts):
            for alert in alerts:
                print(alert, file=production.stdin, flush=True)
                assert production.stdout.readline() == "answered\n"

        try:
            fleet.ready(receiver)
            ask("Ada", "flaky")
            eventually(lambda: stored_spans(port), "the first spans")
            receiver.kill()
            receiver.wait()
            # The exporter keeps these, and tries until a receiver is back.
            ask("planted", "fourth")
            fleet.ready(receiver := fleet.start(*serve))
            production.stdin.close()
            assert production.wait() == 0
        finally:
            production.kill()
        called_in_production, before_replays = real_calls.read_text(), stored_spans(port)

        model.is_replay = True
        fleet.coordinator()
        fleet.worker(agent=AGENT)
        eventually(lambda: stored_spans(port) > before_replays, "the replays' own spans")
        windows = windows_once(fleet, cases=4)
        eventually(lambda: '"replay"' in receiver.log.read_text(), "those spans to be turned down")

    assert called_in_production == real_calls.read_text() == "get_profile\n" * 5
    assert sum(window["cases"] for window in fleet.ask("shadow", "report")) == 4
    windows = [window for window in windows if window["run"]]
    assert sum(window["cases_measured"] for window in windows) == 4
    (flagged,) = [window for window in windows if window["flagged_cases"]]
    (case,) = [each for window in windows for each in window["production"]["differing_cases"]]
    assert (case["decision"], case["path"], case["unrecorded_calls"]) == (1, 2 / 3, 1)
    assert [w["policy_passed"] for w in windows] == [w is not flagged for w in windows]
    assert flagged["failed_checks"] == ["tar_seq", "rule[forbid freeze_account]"]
    assert any(f"broke it: {case['case_id']} replay" in each for each in flagged["warnings"])
    warned = [warning for window in windows for warning in window["warnings"]]
    (retried,) = [
        each for each in warned if "tool calls failed" in each and "get_profile 3" in each
    ]
    assert retried in fleet.dfah("shadow", "report", "--report", "trend.html").stderr
    assert retried in Path(tmp_path, "trend.html").read_text()
    failed = f'dfah_shadow_window_policy_passed{{stream="shadow",window="{flagged["start"]}"}}'
    eventually(lambda: metrics(port).get(failed) == 0, "the failed policy's metric")
    everything = stored_text(fleet.store)
    assert "[name]" in everything and '"Ada' not in everything

    receiver.terminate()
    assert receiver.wait() == 0
    events = [json.loads(line)["event"] for line in receiver.log.read_text().splitlines()]
    assert events[-1] == "shadow_stopped"


def test_in_a_bucket_a_sealed_run_verifies_after_its_inputs_expire(nats_server, bucket, tmp_path):
    port = free_port()
    with Fleet(tmp_path, nats_server.url, bucket.url) as fleet:
        serve = ("shadow", "serve", "--agent", SCRIPTED, "--port", port, "--window-s", 1)
        receiver = fleet.start(*serve, "--settle-s", 0)
        fleet.ready(receiver, fleet.coordinator(), fleet.worker())
        headers = {"content-type": "application/x-protobuf"}
        urlopen(
            Request(f"http://127.0.0.1:{port}/v1/traces", as_protobuf(runs([1, 2])), headers)
        ).close()
        (before,) = windows_once(fleet, cases=2)
        receiver.terminate()
        receiver.wait()
        receiver = fleet.start(*serve, "--settle-s", 0, "--retention-s", 2)
        eventually(lambda: "inputs_expired" in receiver.log.read_text(), "the inputs to expire")

        assert fleet.json("shadow", "report", "--report", "trend.html") == [before]
        fleet.dfah("verify", before["run"])
    # The scripted agent looks up its case's id, which production never did.
    assert (before["production"]["path"]["point"], before["production"]["calls"]["point"]) == (1, 0)
    assert "<svg" in Path(tmp_path, "trend.html").read_text()
