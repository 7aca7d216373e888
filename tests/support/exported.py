"""Spans as back ends and SDKs export them."""

import json
from datetime import UTC, datetime, timedelta

from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import Event, ReadableSpan
from opentelemetry.trace import SpanContext, Status, StatusCode

from dfah_tracing.spans import SpanKind
from dfah_tracing.tree import kind_of
from dfah_tracing.values import unflatten

# What Langfuse takes for an observation's input and output, the preferred pair first.
MOVED = [
    ("ai.toolCall.args", "ai.toolCall.result"),
    ("gcp.vertex.agent.llm_request", "gcp.vertex.agent.llm_response"),
    ("gcp.vertex.agent.tool_call_args", "gcp.vertex.agent.tool_response"),
    ("traceloop.entity.input", "traceloop.entity.output"),
    ("input.value", "output.value"),
    ("pydantic_ai.all_messages", "final_result"),
    ("gen_ai.input.messages", "gen_ai.output.messages"),
    ("gen_ai.tool.call.arguments", "gen_ai.tool.call.result"),
]
FLATTENED = [
    ("gen_ai.prompt.", "gen_ai.completion."),
    ("llm.input_messages.", "llm.output_messages."),
]
DETAILS = "gen_ai.client.inference.operation.details"
TYPES = {SpanKind.MODEL: "GENERATION", SpanKind.TOOL: "TOOL", SpanKind.AGENT: "AGENT"}


def printed(span, indent=4):
    """By the SDK's own code."""

    def context(span_id):
        return SpanContext(int(span.trace_id, 16), int(span_id, 16), is_remote=False)

    return ReadableSpan(
        span.name,
        context(span.span_id),
        context(span.parent_id) if span.parent_id else None,
        Resource(span.resource),
        dict(span.attributes),
        [Event(each.name, dict(each.attributes), span.end_ns) for each in span.events],
        status=Status(StatusCode.ERROR if span.failed else StatusCode.UNSET),
        start_time=span.start_ns,
        end_time=span.end_ns,
    ).to_json(indent)


def _time(ns):
    moment = datetime(1970, 1, 1, tzinfo=UTC) + timedelta(microseconds=ns // 1000)
    return moment.isoformat(timespec="milliseconds").replace("+00:00", "Z")


def _content(span):
    said = [
        {"role": each.name.split(".")[1], **each.attributes}
        for each in span.events
        if each.name.startswith("gen_ai.") and each.name.endswith(".message")
    ]
    chosen = [dict(each.attributes) for each in span.events if each.name == "gen_ai.choice"]
    found = [(said or None, chosen[0] if chosen else None)]
    details = {k: v for e in span.events if e.name == DETAILS for k, v in e.attributes.items()}
    found += [[(details | span.attributes).get(key) for key in pair] for pair in MOVED]
    found += [[unflatten(span.attributes, key) or None for key in pair] for pair in FLATTENED]
    return next(
        (pair for pair in found if any(each not in (None, "{}") for each in pair)), found[0]
    )


def observation(span, *, moves_content=True):
    """Newer releases of Langfuse take the content out of the attributes."""
    moved = tuple(key for pair in MOVED + FLATTENED for key in pair) if moves_content else ()
    attributes = {
        key: value if isinstance(value, str) else json.dumps(value)
        for key, value in span.attributes.items()
        if not key.startswith(moved)
    }
    given, made = _content(span)
    raised = [each.attributes for each in span.events if each.name == "exception"]
    return {
        "id": span.span_id,
        "traceId": span.trace_id,
        "parentObservationId": span.parent_id,
        "type": TYPES.get(kind_of(span), "SPAN"),
        "name": span.name,
        "startTime": _time(span.start_ns),
        "endTime": _time(span.end_ns),
        "level": "ERROR" if span.failed else "DEFAULT",
        "statusMessage": raised[-1].get("exception.message") if raised else None,
        "input": given,
        "output": made,
        "metadata": {"attributes": attributes, "scope": {"name": span.scope}},
    }
