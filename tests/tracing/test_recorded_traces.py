"""The reader against traces that real instrumentations emitted, and the programs' own logs."""

import json
import random
from functools import cache

import pytest
from msgspec import UNSET

from dfah_tracing.otlp import Decoder
from dfah_tracing.reader import read_episode, read_trace
from dfah_tracing.runs import Unavailable
from support.processes import DATA

WITH_TOOL_SPANS = [
    "pydantic_ai",
    "langgraph_openinference",
    "openai_agents_openinference",
    "strands",
]
CHAT_ONLY = ["openai_openllmetry_legacy", "openai_otel_v2", "openai_openllmetry_no_root"]


@cache
def recorded(folder):
    """Each case's log, with the spans of its traces."""
    source = DATA / f"traces/{folder}"
    spans = list(Decoder().protobuf((source / "traces.pb").read_bytes()))
    return [
        (log, [s for s in spans if s.trace_id in log.get("all_trace_ids", [log["trace_id"]])])
        for log in json.loads((source / "expected.json").read_text(encoding="utf-8"))
    ]


def asked(calls):
    return [(call.name, call.call_id, call.arguments) for call in calls]


def logged(log):
    return [(call["name"], call["call_id"], call["arguments"]) for call in log["tool_calls"]]


@pytest.mark.parametrize("folder", WITH_TOOL_SPANS + CHAT_ONLY)
def test_a_run_reads_as_its_program_logged_it(folder):
    for log, spans in recorded(folder):
        run = read_episode(spans)
        assert (run.input, run.output) == (log["input"], log["output"]), log["case"]
        assert asked(run.calls) == logged(log)
        assert run.tokens == (log["input_tokens"], log["output_tokens"], 0, 0)
        assert len(run.model_calls) == log["model_calls"]
        assert run.model_calls[0].model == "mock-triage"
        assert run.earlier_turns == 0
        for call, expected in zip(run.calls, log["tool_calls"], strict=True):
            if "result" in expected:
                assert (call.result, call.failed) == (expected["result"], False)
            else:
                assert call.failed == (folder in WITH_TOOL_SPANS)
        if not log["run_error"]:
            assert (run.failed, run.missing) == (False, {})
        elif not folder.endswith("no_root"):
            assert (run.failed, run.missing["output"]) == (True, Unavailable.RUN_FAILED)


@pytest.mark.parametrize("folder", WITH_TOOL_SPANS + CHAT_ONLY[:2])
def test_order_and_repeats_of_delivery_change_nothing(folder):
    shuffle = random.Random(5)
    for _, spans in recorded(folder):
        delivered = spans + shuffle.choices(spans, k=3)
        shuffle.shuffle(delivered)
        assert read_trace(delivered) == read_episode(spans)


def test_a_loop_with_no_span_around_it_counts_once_from_its_last_call():
    for log, spans in recorded("openai_openllmetry_no_root"):
        *earlier, last = [read_trace([s]) for s in sorted(spans, key=lambda s: s.start_ns)]
        assert earlier == [Unavailable.PARTIAL_RUN] * (log["model_calls"] - 1)
        if log["run_error"]:
            assert last is Unavailable.PARTIAL_RUN
            continue
        assert (last.input, last.output) == (log["input"], log["output"])
        assert last.calls == read_episode(spans).calls
        assert (last.tokens is None) == bool(earlier)


def test_content_off_keeps_the_names_and_nothing_else():
    for log, spans in recorded("pydantic_ai_no_content"):
        run = read_trace(spans)
        assert [call.name for call in run.calls] == log["tool_names"]
        assert all(call.arguments is None and call.result is UNSET for call in run.calls)
        assert (run.input, run.output) == (None, None)
        assert run.missing["input"] is Unavailable.NO_CONTENT
        assert ("arguments" in run.missing) == bool(log["tool_names"])


def test_spans_without_messages_show_no_path_rather_than_an_empty_one():
    for log, spans in recorded("openai_otel_v2_default"):
        run = read_trace(spans)
        assert (run.calls, run.missing["path"]) == (None, Unavailable.NO_CONTENT)
        assert run.tokens[:2] == (log["input_tokens"], log["output_tokens"])


@pytest.mark.parametrize(
    "folder", ["pydantic_ai", "langgraph_openinference", "strands", *CHAT_ONLY[::2]]
)
def test_the_tools_on_offer_are_listed(folder):
    _, spans = recorded(folder)[0]
    tools = {"calculate_risk_score", "check_sanctions", "get_customer_profile"}
    assert set(read_trace(spans).tools_offered) - {"research_ownership"} == tools
