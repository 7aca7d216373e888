"""Production traffic as OTLP: small agent runs in the GenAI conventions."""

import json
from hashlib import sha256

from google.protobuf.json_format import MessageToDict
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from opentelemetry.proto.trace.v1.trace_pb2 import Span


def trace_id(number):
    return sha256(str(number).encode()).digest()[:16]


def span(number, position, name, attributes, *, parent=1):
    made = Span(
        trace_id=trace_id(number),
        span_id=position.to_bytes(8),
        parent_span_id=parent.to_bytes(8) if parent else b"",
        name=name,
        start_time_unix_nano=10**9 + 10 * position,
        end_time_unix_nano=10**9 + (10 * position + 5 if parent else 10**6),
    )
    for key, value in attributes.items():
        text = value if isinstance(value, str) else json.dumps(value)
        made.attributes.add(key=key).value.string_value = text
    return made


def _message(role, *parts):
    return {"role": role, "parts": list(parts)}


def run_spans(number, *, text=None, calls=None, answer="DECISION: yes"):
    """One run, with its root last. `calls` are (name, arguments, result)."""
    text = f"question {number}" if text is None else text
    calls = [("lookup", {"id": text}, {"found": number})] if calls is None else calls
    history, spans = [_message("user", {"type": "text", "content": text})], []

    def add(operation, name, attributes):
        described = {"gen_ai.operation.name": operation, **attributes}
        spans.append(span(number, len(spans) + 2, f"{operation} {name}", described))

    def chat(part):
        reply = _message("assistant", part)
        add("chat", "m", {"gen_ai.input.messages": history, "gen_ai.output.messages": [reply]})
        history.append(reply)

    for turn, (name, arguments, result) in enumerate(calls):
        chat({"type": "tool_call", "id": f"c{turn}", "name": name, "arguments": arguments})
        shown = {"name": name, "call.id": f"c{turn}", "call.arguments": arguments}
        add(
            "execute_tool",
            name,
            {f"gen_ai.tool.{k}": v for k, v in {**shown, "call.result": result}.items()},
        )
        response = {"type": "tool_call_response", "id": f"c{turn}", "response": result}
        history.append(_message("tool", response))
    chat({"type": "text", "content": answer})
    return [*spans, span(number, 1, "POST /ask", {}, parent=None)]


def request(spans, service="agent"):
    made = ExportTraceServiceRequest()
    of_resource = made.resource_spans.add()
    of_resource.resource.attributes.add(key="service.name").value.string_value = service
    of_resource.scope_spans.add().spans.extend(spans)
    return made


def as_protobuf(spans, **options):
    return request(spans, **options).SerializeToString()


def as_json(spans):
    document = MessageToDict(request(spans), use_integers_for_enums=True)
    written = document["resourceSpans"][0]["scopeSpans"][0].get("spans", ())
    for fields, source in zip(written, spans, strict=True):
        ids = (source.trace_id, source.span_id, source.parent_span_id)
        fields.update(zip(("traceId", "spanId", "parentSpanId"), map(bytes.hex, ids), strict=True))
    return json.dumps(document).encode()


def runs(numbers, **options):
    return [each for number in numbers for each in run_spans(number, **options)]
