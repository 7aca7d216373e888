"""Plays one setup in the framework's own environment: `python -m conformance.record SETUP`."""

import asyncio
import importlib
import sys
from pathlib import Path

from opentelemetry import trace
from opentelemetry.exporter.otlp.proto.common.trace_encoder import encode_spans
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

import dfah
from conformance import findings, recordings, tools
from conformance.conversation import ALERT, ANSWER, EPISODES, REGISTRY_RESULT
from conformance.model import scripted_model
from conformance.setups import SETUPS
from conformance.wires import MODEL

_ROOT = Path(__file__).parents[1]
# Stack traces name files. The longest folder comes first, as one may lie in another.
_FOLDERS = sorted(
    map(str, {sys.prefix, sys.base_prefix, _ROOT, (_ROOT / ".tools").resolve()}), key=len
)[::-1]


def _portable(text):
    for folder in _FOLDERS:
        text = text.replace(folder, "/app")
    return text


def _without_folders(request):
    scopes = (scope for resource in request.resource_spans for scope in resource.scope_spans)
    for span in (span for scope in scopes for span in scope.spans):
        span.status.message = _portable(span.status.message)
        for pair in (pair for owner in (span, *span.events) for pair in owner.attributes):
            if pair.value.HasField("string_value"):
                pair.value.string_value = _portable(pair.value.string_value)
    return request.SerializeToString()


def _log_of(episode, model, answer):
    """The calls in the order in which the model asked for them, each as its tool logged it."""
    calls, ran = [], list(tools.LOG)
    for call in (call for turn in episode.turns for call in turn.calls):
        asked = {"name": call.name, "arguments": call.arguments}
        if call.hosted_as:
            result = {"result": REGISTRY_RESULT} if call.hosted_as == "mcp_call" else {}
            calls.append({**asked, "hosted": True, **result})
        else:
            calls.append(next(entry for entry in ran if asked.items() <= entry.items()))
            ran.remove(calls[-1])
    assert not ran, f"the agent ran calls that the model did not ask for: {ran}"
    assert model.streamed == {episode.is_streamed}, "the agent did not stream as it was told to"
    assert answer.strip() == ANSWER, f"the agent answered {answer!r}"
    return {"calls": calls, "tokens": [sum(counts) for counts in zip(*model.tokens, strict=True)]}


async def _play(function, exporter):
    """The answer, the trace, and what `traced_agent` saw. It sees nothing of another language."""
    if getattr(function, "exports_its_own_trace", False):
        answer, exported = await asyncio.to_thread(function, ALERT)
        return answer, ExportTraceServiceRequest.FromString(exported), None
    agent = dfah.traced_agent(function, model=MODEL)
    context = dfah.RunContext(agent.manifest.hash, "alert", 0, 0, "key")
    exporter.clear()
    result = await agent.arun(dfah.Case(case_id="alert", input=ALERT), context)
    return result.output_text, encode_spans(exporter.get_finished_spans()), result


async def record(name):
    """False if `traced_agent` saw something else than the recording shows."""
    setup, exporter = SETUPS[name], InMemorySpanExporter()
    provider = TracerProvider(resource=Resource({"service.name": "triage"}))
    provider.add_span_processor(SimpleSpanProcessor(exporter))
    trace.set_tracer_provider(provider)
    module = importlib.import_module(f"conformance.agents.with_{setup.framework}")
    logs, traces, results = {}, {}, {}
    with scripted_model() as model:
        for key in setup.episodes:
            episode = EPISODES[key]
            model.begin(episode)
            tools.LOG.clear()
            function = getattr(module, setup.factory)(model.url, episode.is_streamed)
            answer, request, results[key] = await _play(function, exporter)
            logs[key], traces[key] = _log_of(episode, model, answer), _without_folders(request)
    recordings.write(name, logs, traces)
    is_alike = True
    for key, result in results.items():
        stored = findings.of_replay(*recordings.read(name, key))
        if result is not None and (live := findings.of_result(logs[key], result)) != stored:
            print(f"{name} {key}: traced_agent gave {live}, and its recording {stored}")
            is_alike = False
    return is_alike


if __name__ == "__main__":
    sys.exit(not asyncio.run(record(sys.argv[1])))
