"""A deployed service whose replies come from a function, and the files that describe it."""

import json
from contextlib import contextmanager
from types import SimpleNamespace
from urllib.request import Request, urlopen

import yaml

from support import traffic
from support.http_stub import http_stub


def reply_with(*tools, answer="DECISION: yes", **more):
    messages = [{"role": "user", "content": "question"}]
    for number, name in enumerate(tools):
        call = {"id": f"c{number}", "function": {"name": name, "arguments": "{}"}}
        messages.append({"role": "assistant", "tool_calls": [call]})
        messages.append({"role": "tool", "tool_call_id": f"c{number}", "content": "done"})
    messages.append({"role": "assistant", "content": answer})
    return {"reply": answer, "messages": messages, **more}


@contextmanager
def serving(folder):
    """Set `respond` to a function from a request to JSON, or to the arguments of `answer`."""

    def respond(request):
        request.json = json.loads(request.body)
        service.requests.append(request)
        if isinstance(reply := service.respond(request), tuple):
            request.answer(*reply)
        elif reply is not None:
            request.answer(200, json.dumps(reply).encode(), [("Content-Type", "application/json")])

    def describe(cases=({"case_id": "a", "input": "question"},), **keys):
        usual = {"url": f"{service.url}/ask", "version": "1", "request": {"q": "${input}"}}
        usual |= {"answer": "reply", "messages": "messages", "suite": "suite.yaml"}
        agent = {key: value for key, value in (usual | keys).items() if value is not None}
        suite = {"suite_id": "s", "suite_version": "1.0.0", "decisions": ["yes", "no"]}
        (folder / "agent.yaml").write_text(yaml.safe_dump(agent))
        (folder / "suite.yaml").write_text(yaml.safe_dump(suite | {"cases": list(cases)}))
        return folder / "agent.yaml"

    service = SimpleNamespace(
        requests=[], respond=lambda _: reply_with("lookup"), describe=describe
    )
    with http_stub(respond) as service.url:
        yield service


def spans_for(request, **options):
    """The spans of a run, with its root last, under the request's `traceparent`."""
    _, trace_id, caller_id, _ = request.headers["traceparent"].split("-")
    spans = traffic.run_spans(1, **options)
    for span in spans:
        span.trace_id = bytes.fromhex(trace_id)
    spans[-1].parent_span_id = bytes.fromhex(caller_id)
    return spans


def export(address, spans, version=None):
    made = traffic.request(spans)
    if version is not None:
        resource = made.resource_spans[0].resource
        resource.attributes.add(key="service.version").value.string_value = version
    headers = {"Content-Type": "application/x-protobuf"}
    urlopen(Request(f"http://{address}/v1/traces", made.SerializeToString(), headers)).close()
