"""Whichever spans of a service are lost, its path stays the same or becomes unavailable."""

import json
import random

import pytest
from msgspec.structs import replace

from conformance import recordings
from dfah_tracing.completeness import is_connected, path_doubt
from dfah_tracing.otlp import Decoder
from dfah_tracing.parcels import packed, part_in, unpacked
from dfah_tracing.reader import read_episode
from dfah_tracing.runs import AgentRun, Unavailable
from dfah_tracing.spans import Span
from support import traffic

CALLER = "c" * 16
# Their spans do not show that the model was told each result, or do not show hosted calls.
NEVER_CONFIRMED = ("smolagents", "google_adk_no_content", "anthropic_openllmetry_hosted")
SETUPS = sorted(each.name for each in recordings.RECORDINGS.iterdir() if each.is_dir())


def under_caller(spans):
    ids = {span.span_id for span in spans}
    return [
        replace(span, trace_id="1", parent_id=span.parent_id if span.parent_id in ids else CALLER)
        for span in spans
    ]


def counted_path(spans, answer):
    """None if it is unavailable."""
    if not is_connected(spans, CALLER):
        return None
    run = read_episode(spans)
    if not isinstance(run, AgentRun) or run.calls is None:
        return None
    if path_doubt(spans, run, lambda said: said == answer, has_tool_spans=False):
        return None
    return [(call.name, call.arguments) for call in run.calls]


def without(spans, lost):
    """A lost span takes its descendants along, since orphans would give the loss away."""
    while orphans := {span.span_id for span in spans if span.parent_id in lost} - lost:
        lost = lost | orphans
    return [span for span in spans if span.span_id not in lost]


@pytest.mark.slow
@pytest.mark.parametrize("setup", [s for s in SETUPS if not s.startswith(NEVER_CONFIRMED)])
def test_no_loss_shortens_the_path_of_a_real_framework(setup):
    chance = random.Random(setup)
    episode = next(iter(json.loads((recordings.RECORDINGS / setup / "log.json").read_bytes())))
    log, spans = recordings.read(setup, episode)
    spans, answer = under_caller(spans), read_episode(spans).output
    whole = counted_path(spans, answer)
    assert len(whole) == len(log["calls"]) > 0
    ids = [span.span_id for span in spans]
    losses = [{each} for each in ids]
    losses += [set(chance.sample(ids, chance.randint(1, len(ids)))) for _ in range(10)]
    losses += [{s.span_id for s in spans if s.start_ns >= cut.start_ns} for cut in spans]
    for lost in losses:
        assert counted_path(without(spans, lost), answer) in (None, whole), lost


def decoded(spans):
    return under_caller(list(Decoder().protobuf(traffic.as_protobuf(spans))))


def doubt(spans, answer="DECISION: yes", has_tool_spans=False):
    spans = decoded(spans)
    return path_doubt(spans, read_episode(spans), lambda said: said == answer, has_tool_spans)


def moved(spans, by):
    for span in spans:
        span.span_id = (int.from_bytes(span.span_id) + by).to_bytes(8)
        span.start_time_unix_nano += 10 * by
        span.end_time_unix_nano += 10 * by
    return spans


def test_a_call_that_no_model_asked_for_has_no_second_witness():
    own = {"gen_ai.operation.name": "execute_tool", "gen_ai.tool.name": "audit"}
    assert doubt(traffic.run_spans(1)) is None
    spans = [*traffic.run_spans(1), traffic.span(1, 9, "execute_tool audit", own)]
    assert doubt(spans) is Unavailable.UNCONFIRMED


def test_the_calls_of_a_conversation_before_the_last_have_none_either():
    summary = moved(traffic.run_spans(1, text="sum up", calls=[])[:-1], 20)
    assert doubt([*traffic.run_spans(1), *summary]) is Unavailable.UNCONFIRMED


def test_a_router_whose_downstream_service_is_silent_has_no_empty_path():
    router = traffic.run_spans(1, calls=[], answer="route to screening")
    assert doubt(router) is Unavailable.UNCONFIRMED
    assert doubt([*router, *moved(traffic.run_spans(1, text="screen")[:-1], 20)]) is None


def test_a_call_to_another_process_outside_the_conversation_needs_that_process_s_spans():
    spans = [*traffic.run_spans(1), traffic.span(1, 9, "POST", {"url.full": "http://next.test/"})]
    assert doubt(spans) is Unavailable.UNCONFIRMED
    assert doubt([*spans, traffic.span(1, 10, "POST /", {}, parent=9)]) is None


def test_tool_spans_are_missed_once_the_service_is_known_to_have_them():
    spans = [span for span in traffic.run_spans(1) if not span.name.startswith("execute_tool")]
    assert doubt(spans) is None
    assert doubt(spans, has_tool_spans=True) is Unavailable.UNCONFIRMED


def test_spans_larger_than_a_broker_s_message_travel_in_parts():
    text = random.Random(0).randbytes(700_000).hex()
    spans = [Span(trace_id="1", span_id="2", attributes={"prompt": text})]
    bodies = packed("1", spans)
    assert max(map(len, bodies)) < 64_000
    parts = list(map(part_in, reversed(bodies)))
    assert unpacked(parts, 2**21)[0] == spans
    for unreadable in (unpacked(parts[1:], 2**21), unpacked(parts, 2**20)):
        assert not is_connected(unreadable[0], CALLER)
