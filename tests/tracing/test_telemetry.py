"""What reaches a collector, and what a run does when there is none."""

import json
import socket
import subprocess
import sys
import textwrap
from concurrent.futures import ThreadPoolExecutor
from hashlib import sha256
from types import SimpleNamespace

import pytest
from opentelemetry.sdk.trace.export import SpanExportResult

from dfah_protocol.canonical import canonical_json
from dfah_tracing.otlp import Decoder
from dfah_tracing.telemetry.collector import Collector
from support import planted
from support.listeners import OtlpCollector, attributes_of
from support.processes import dfah, environment, eventually

pytestmark = pytest.mark.slow

AGENT = "support.planted:agent"
CALLER = "00-" + "ab" * 16 + "-" + "cd" * 8 + "-01"


@pytest.fixture
def collector():
    with OtlpCollector() as listening:
        yield listening


def python(source, folder, env=None):
    done = subprocess.run(
        [sys.executable, "-c", textwrap.dedent(source)],
        cwd=folder,
        env=environment(env),
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


def assert_nothing_planted(collector):
    sent = b"".join(body for _, body in collector.requests)
    assert b"planted-" not in sent
    payloads = [{"case": case.case_id, "temperature": 0.0} for case in planted.suite.cases]
    values = [*planted.PROMPTS, planted.ARGUMENTS, planted.RESULT, *payloads]
    values += [*planted.ARGUMENTS.values(), *planted.RESULT.values()]
    for value in values:
        for encoded in (canonical_json(value), str(value).encode()):
            digest = sha256(encoded).digest()
            assert digest[:6] not in sent and digest[:6].hex().encode() not in sent


def test_a_fleet_run_is_traced_from_submit_to_tool_and_leaks_nothing(fleet, collector):
    fleet.env |= collector.environment
    services = [fleet.coordinator(), fleet.worker(agent=AGENT)]
    fleet.ready(*services)
    fleet.env["TRACEPARENT"] = CALLER
    fleet.report(fleet.submit("--max-episode-cost-usd", 0.5, agent=AGENT))
    eventually(lambda: "run_sealed" in services[0].log.read_text(), "the coordinator to finish")
    for service in services:
        service.terminate()
        assert service.wait() == 0
    eventually(lambda: len(collector.spans()) == 16, "every span")
    eventually(lambda: len(collector.bodies("metrics")) >= 2, "the figures")

    (submit,), (run,) = collector.spans("dfah submit"), collector.spans("invoke_workflow secrets")
    assert (submit.trace_id.hex(), submit.parent_span_id.hex()) == ("ab" * 16, "cd" * 8)
    assert (run.trace_id, run.parent_span_id) == (submit.trace_id, submit.span_id)
    episodes = {span.trace_id: span for span in collector.spans("invoke_agent")}
    assert len(episodes) == 6 and run.trace_id not in episodes
    for episode in episodes.values():
        assert not episode.parent_span_id
        assert [(link.trace_id, link.span_id) for link in episode.links] == [
            (run.trace_id, run.span_id)
        ]
    tools = collector.spans("execute_tool")
    assert all(tool.parent_span_id == episodes[tool.trace_id].span_id for tool in tools)
    failed = sorted(attributes_of(tool)["gen_ai.tool.name"] for tool in tools if tool.status.code)
    assert failed == ["screen", "unknown"]

    assert sum(point.as_int for point in collector.points("dfah.episodes")) == 6
    assert sum(point.as_int for point in collector.points("dfah.episode.failures")) == 2
    assert sum(point.count for point in collector.points("gen_ai.invoke_agent.duration")) == 6
    assert sum(point.as_double for point in collector.points("dfah.spend")) == pytest.approx(1.04)
    assert [point.as_int for point in collector.points("dfah.run.backlog")] == [0]

    lines = map(json.loads, services[1].log.read_text().splitlines())
    logged = {line["trace_id"] for line in lines if line["event"] == "episode_failed"}
    assert logged == {key.hex() for key, span in episodes.items() if span.status.code}
    assert_nothing_planted(collector)
    received = [span for body in collector.bodies("traces") for span in Decoder().protobuf(body)]
    assert all(span.is_replay for span in received if span.name != "dfah submit")


def test_a_frameworks_own_spans_are_not_exported_with_ours(collector, tmp_path):
    source = """
        import dfah
        from dfah_protocol.recording import Recording, with_recording
        from opentelemetry import trace
        from support import planted

        @dfah.traced_agent
        def agent(prompt):
            attributes = {
                "openinference.span.kind": "TOOL", "input.value": prompt, "output.value": prompt
            }
            trace.get_tracer("app").start_span("lookup", attributes=attributes).end()
            return "yes"

        origin = Recording(
            format=1, calls=(), read_only=("lookup",), trace_id="ab" * 16, span_id="cd" * 8
        )
        cases = [with_recording(case, origin) for case in planted.suite.cases]
        suite = planted.suite.model_copy(update={"cases": cases, "tools": ()})
        print(dfah.Replay(suite=suite).run(agent).observed_groups)
    """
    assert python(source, tmp_path, collector.environment) == 2
    eventually(lambda: len(collector.spans()) == 13, "every span")
    assert len(collector.spans("execute_tool lookup")) == 6
    for episode in collector.spans("invoke_agent"):
        links = {attributes_of(link)["dfah.link"]: link.trace_id.hex() for link in episode.links}
        assert links["production"] == "ab" * 16
    assert_nothing_planted(collector)


def test_otel_true_uses_the_programs_own_provider(tmp_path):
    source = """
        import json
        from opentelemetry import trace
        from opentelemetry.sdk.trace import TracerProvider
        from opentelemetry.sdk.trace.export import SimpleSpanProcessor
        from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter
        import dfah
        from support.planted import agent, suite

        provider, exported = TracerProvider(), InMemorySpanExporter()
        provider.add_span_processor(SimpleSpanProcessor(exported))
        trace.set_tracer_provider(provider)
        names = []
        for otel in (False, True):
            dfah.Replay(suite=suite, replays=2, otel=otel, out=f"run-{otel}").run(agent)
            names.append(sorted(span.name for span in exported.get_finished_spans()))
        print(json.dumps(names))
    """
    expected = ["execute_tool lookup"] * 4 + ["invoke_agent"] * 4 + ["invoke_workflow secrets"]
    assert python(source, tmp_path) == [[], expected]


def test_while_it_is_off_opentelemetry_is_never_imported(tmp_path):
    source = """
        import json, sys
        import dfah
        from support.planted import agent, suite

        dfah.Replay(suite=suite, replays=2).run(agent)
        print(json.dumps([name for name in sys.modules if name.startswith("opentelemetry")]))
    """
    assert python(source, tmp_path) == []


def run_with(env, folder, *flags):
    done = dfah("run", "--agent", AGENT, "--replays", 2, "--json", *flags, cwd=folder, env=env)
    assert json.loads(done.stdout)["observed_groups"] == 2
    return done.stderr


def test_no_otel_overrules_the_environment(collector, tmp_path):
    run_with(collector.environment, tmp_path, "--no-otel")
    assert collector.requests == []


# With this timeout, a command that waited for its exporter would never end.
PATIENT = {"OTEL_EXPORTER_OTLP_TIMEOUT": 100_000}


def test_a_collector_that_never_answers_is_not_waited_for(collector, tmp_path):
    collector.may_answer.clear()
    assert "collector_unavailable" in run_with(collector.environment | PATIENT, tmp_path)


def test_a_collector_that_refuses_connections_is_one_warning_a_signal(tmp_path):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        endpoint = f"http://127.0.0.1:{closed.getsockname()[1]}"
        errors = run_with({"OTEL_EXPORTER_OTLP_ENDPOINT": endpoint} | PATIENT, tmp_path)
    assert errors.count("collector_unavailable") == 2
    assert "Traceback" not in errors


def test_an_outage_stops_the_making_of_spans_and_its_end_restarts_it():
    answers = [SpanExportResult.FAILURE, SpanExportResult.SUCCESS]
    exporter = SimpleNamespace(export=lambda _spans: answers.pop(0))
    watched = Collector("traces", exporter)
    exporter.export([])
    assert 256 <= sum(watched.takes_more() for _ in range(2000)) < 500
    exporter.export([])
    assert all(watched.takes_more() for _ in range(2000))


def test_collectors_are_tried_after_the_first_episode_and_not_only_at_the_end(collector, tmp_path):
    source = """
        import pathlib, time
        import dfah

        calls = []

        @dfah.traced_agent
        def agent(_given):
            calls.append(1)
            while len(calls) > 1 and not pathlib.Path("go").exists():
                time.sleep(0.01)
            return "pass"

        dfah.Replay(suite=dfah.Suite.load("conformance-v1"), replays=2).run(agent)
        print(len(calls))
    """
    never = {"OTEL_METRIC_EXPORT_INTERVAL": 10**9, "OTEL_BSP_SCHEDULE_DELAY": 10**9}
    with ThreadPoolExecutor(1) as pool:
        running = pool.submit(python, source, tmp_path, collector.environment | never)
        try:
            eventually(lambda: collector.bodies("metrics") and collector.spans(), "both signals")
        finally:
            (tmp_path / "go").touch()
    assert running.result() == 4


def test_a_setting_that_cannot_be_used_is_named_and_the_run_goes_on(tmp_path):
    assert "OTEL_TRACES_EXPORTER can be" in run_with({"OTEL_TRACES_EXPORTER": "pigeon"}, tmp_path)
