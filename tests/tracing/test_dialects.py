"""The reader on forms that the conventions allow, and on traces that are damaged."""

import itertools
import json

import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec import UNSET
from msgspec.structs import replace

from dfah_tracing.reader import read_episode, read_trace
from dfah_tracing.replays import REPLAY_MARK
from dfah_tracing.runs import AgentRun, Unavailable
from dfah_tracing.spans import Event, Span
from dfah_tracing.values import parse_result

_clock = itertools.count(10, 10)
ROOT = Span(trace_id="t", span_id="root", end_ns=2**62)
AGENT = replace(ROOT, name="invoke_agent a", attributes={"gen_ai.operation.name": "invoke_agent"})
USER = {"role": "user", "parts": [{"type": "text", "content": "hello"}]}


def span(attributes, **fields):
    """Each starts after the one before it has ended."""
    now = next(_clock)
    defaults = {"span_id": str(now), "parent_id": "root", "start_ns": now, "end_ns": now + 5}
    return Span(trace_id="t", attributes=attributes, **defaults | fields)


def chat(history, answer, **fields):
    attributes = {
        "gen_ai.operation.name": "chat",
        "gen_ai.input.messages": history,
        "gen_ai.output.messages": [answer],
        "gen_ai.usage.input_tokens": 10,
        "gen_ai.usage.output_tokens": 1,
    }
    return span(attributes, **fields)


def asks(name, call_id, **arguments):
    part = {"type": "tool_call", "name": name, "id": call_id, "arguments": arguments}
    return {"role": "assistant", "parts": [part]}


def told(call_id, response):
    return {
        "role": "tool",
        "parts": [{"type": "tool_call_response", "id": call_id, "response": response}],
    }


def says(text, role="assistant"):
    return {"role": role, "parts": [{"type": "text", "content": text}]}


def conversation(first_id="1", second_id="2", opening=(USER,)):
    one, two = asks("lookup", first_id, n=1), asks("lookup", second_id, n=1)
    history = [*opening, one, told(first_id, "busy")]
    return [
        chat(list(opening), one),
        chat(history, two),
        chat([*history, two, told(second_id, {"ok": True})], says("done")),
    ]


def path(run):
    return [(call.name, call.arguments, call.result) for call in run.calls]


RETRIED = [("lookup", {"n": 1}, "busy"), ("lookup", {"n": 1}, {"ok": True})]


@pytest.mark.parametrize("ids", [("1", "2"), ("call_0", "call_0"), (None, None)])
@pytest.mark.parametrize("as_text", [False, True])
def test_structured_or_json_values_and_any_habit_with_ids(ids, as_text):
    spans = conversation(*ids)
    for each in spans if as_text else ():
        for key in ("gen_ai.input.messages", "gen_ai.output.messages"):
            each.attributes[key] = json.dumps(each.attributes[key])
    run = read_trace([ROOT, *spans])
    assert (run.input, path(run), run.output, run.missing) == ("hello", RETRIED, "done", {})


def answered_by_call_id(ask_ids, **fields):
    one, two = asks("lookup", ask_ids[0], n=1), asks("lookup", ask_ids[1], n=2)
    both = {"role": "assistant", "parts": one["parts"] + two["parts"]}
    history = [USER, one, two, told("call_1", "first"), told("call_2", "second")]
    return [chat([USER], both, **fields), chat(history, says("done"), **fields)]


LOOKED_UP = [("lookup", {"n": 1}, "first"), ("lookup", {"n": 2}, "second")]


def test_a_call_known_by_its_item_id_in_the_responses_api():
    run = read_trace([ROOT, *answered_by_call_id(["fc_1", "fc_2"])])
    assert (path(run), run.missing) == (LOOKED_UP, {})


def test_two_instrumentations_that_give_one_call_different_ids():
    outer = answered_by_call_id(["call_1", "call_2"], scope="framework")
    inner = [
        replace(seen, start_ns=each.start_ns + 1, end_ns=each.end_ns - 1)
        for each, seen in zip(outer, answered_by_call_id(["fc_1", "fc_2"]), strict=True)
    ]
    run = read_trace([ROOT, *outer, *inner])
    assert (path(run), run.tokens) == (LOOKED_UP, (20, 2, 0, 0))


def test_an_agent_whose_model_client_is_not_instrumented_is_told_so():
    returned_none = {
        "gen_ai.operation.name": "execute_tool",
        "gen_ai.tool.name": "notify",
        "gen_ai.tool.call.arguments": "{}",
    }
    assert read_trace([AGENT]) is Unavailable.NO_MODEL_SPANS
    missing = read_trace([AGENT, span(returned_none)]).missing
    assert missing["results"] is missing["output"] is Unavailable.NO_MODEL_SPANS
    unanswered = span({"gen_ai.operation.name": "chat", "gen_ai.input.messages": [USER]})
    assert read_trace([AGENT, unanswered]).missing["path"] is Unavailable.NO_MODEL_SPANS


def test_messages_in_the_details_event():
    def as_event(each):
        event = Event("gen_ai.client.inference.operation.details", each.attributes)
        return replace(each, attributes={"gen_ai.operation.name": "chat"}, events=(event,))

    assert path(read_trace([ROOT, *map(as_event, conversation())])) == RETRIED


def test_an_earlier_turn_of_the_conversation_is_not_this_run():
    before = (says("hi", "user"), asks("old", "0"), told("0", "x"), says("ok"), USER)
    run = read_trace([ROOT, *conversation(opening=before)])
    assert (run.input, path(run), run.earlier_turns) == ("hello", RETRIED, 1)


def test_two_instrumentations_of_one_call_count_once():
    spans = conversation()
    twins = [replace(each, span_id=f"{each.span_id}b", scope="client") for each in spans]
    run = read_trace([ROOT, *spans, *twins])
    assert (path(run), run.tokens) == (RETRIED, (30, 3, 0, 0))


def test_a_model_call_inside_a_tool_with_no_span_is_not_a_turn():
    ask = asks("research", "1")
    spans = [
        chat([USER], ask),
        chat([says("summarise", "user")], asks("inner", "9")),
        chat([USER, ask, told("1", "found")], says("done")),
    ]
    run = read_trace([ROOT, *spans])
    assert (path(run), run.tokens[0]) == ([("research", {}, "found")], 30)


def test_a_lost_model_span_loses_tokens_but_no_call():
    first, _, last = conversation()
    last.attributes["gen_ai.input.messages"][3]["parts"][0]["arguments"] = {"n": 2}
    run = read_trace([ROOT, first, last])
    assert [call.arguments for call in run.calls] == [{"n": 1}, {"n": 2}]
    assert run.tokens is None


def test_a_lost_retry_is_not_lost_from_the_path():
    first, _, last = conversation()
    assert path(read_trace([ROOT, first, last])) == RETRIED


def test_a_tool_that_takes_nothing_and_returns_nothing_in_a_flattened_dialect():
    user = {
        "llm.input_messages.0.message.role": "user",
        "llm.input_messages.0.message.content": "?",
    }
    call = "llm.output_messages.0.message.tool_calls.0.tool_call"
    first = {**user, f"{call}.id": "1", f"{call}.function.name": "ping"}
    second = {
        **user,
        "llm.input_messages.2.message.role": "tool",
        "llm.input_messages.2.message.tool_call_id": "1",
        "llm.output_messages.0.message.content": "done",
    }
    assert path(read_trace([ROOT, span(first), span(second)])) == [("ping", {}, "")]


def test_hidden_content_is_missing_rather_than_equal():
    hidden = {"input.value": "__REDACTED__", "output.value": "__REDACTED__"}
    run = read_trace([AGENT, span({"openinference.span.kind": "TOOL", "tool.name": "a", **hidden})])
    assert path(run) == [("a", None, UNSET)]
    assert run.missing["arguments"] is run.missing["results"] is Unavailable.NO_CONTENT


def test_a_typed_answer_is_the_output_and_no_step():
    run = read_trace([AGENT, chat([USER], asks("final_result", "1", decision="yes"))])
    assert (run.calls, run.output) == ((), '{"decision":"yes"}')


@pytest.mark.parametrize("damage", ["dropped", "cut"])
def test_dropped_or_cut_attributes_make_channels_unavailable(damage):
    *earlier, last = conversation()
    if damage == "cut":
        last.attributes["gen_ai.input.messages"] = json.dumps([USER])[:20]
    run = read_trace([ROOT, *earlier, replace(last, dropped_attributes=int(damage == "dropped"))])
    assert (run.input, run.calls, run.output) == ("hello", None, None)
    assert run.missing["path"] is run.missing["output"] is Unavailable.DROPPED_ATTRIBUTES


def test_an_input_with_an_image_is_not_passed_off_as_its_text():
    picture = {"role": "user", "parts": [*USER["parts"], {"type": "blob", "modality": "image"}]}
    run = read_trace([ROOT, chat([picture], says("done"))])
    assert (run.input, run.missing) == (None, {"input": Unavailable.NOT_TEXT})


def test_what_is_not_one_run_of_traffic_says_why():
    batch = [ROOT, *conversation(), *conversation("3", "4", [says("another", "user")])]
    assert read_trace(batch) is Unavailable.SEVERAL_RUNS
    assert len(read_episode(batch).calls) == 4
    assert read_trace([]) is Unavailable.NO_SPANS
    assert read_trace([span({"http.route": "/health"})]) is Unavailable.NOT_AN_AGENT
    assert read_trace([span({REPLAY_MARK: "r"}), *conversation()]) is Unavailable.REPLAY
    assert all(gap.remedy for gap in Unavailable)


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("{'match': False}", {"match": False}),
        ('{"match": false}', {"match": False}),
        ("[NaN]", "[NaN]"),
        ("{1, 2}", "{1, 2}"),
        ("[len('a')]", "[len('a')]"),
    ],
)
def test_a_result_has_one_form_and_is_never_evaluated(text, value):
    assert parse_result(text) == value


_WORDS = st.sampled_from(
    [
        "role",
        "type",
        "parts",
        "content",
        "text",
        "tool_call",
        "tool_calls",
        "tool",
        "user",
        "assistant",
        "function",
        "name",
        "id",
        "data",
        "arguments",
        "toolUse",
        "toolResult",
        "tool_call_response",
        "response",
        "messages",
        "args",
        "kwargs",
        "chat",
    ]
)
_JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | _WORDS,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(_WORDS, inner, max_size=4),
    max_leaves=12,
)
_KEYS = st.sampled_from(
    [
        "gen_ai.input.messages",
        "gen_ai.output.messages",
        "input.value",
        "output.value",
        "events",
        "gen_ai.tool.definitions",
        "gen_ai.tool.call.arguments",
        "gen_ai.tool.call.result",
        "llm.tools.0",
        "gen_ai.usage.input_tokens",
        "llm.input_messages.0",
        "llm.output_messages.0.message.tool_calls",
        "traceloop.entity.input",
        "llm.invocation_parameters",
        "pydantic_ai.all_messages",
    ]
)
_ODD_SPANS = st.builds(
    lambda kind, attributes, ids: span(
        {"gen_ai.operation.name": kind, **attributes}, span_id=ids[0], parent_id=ids[1]
    ),
    st.sampled_from(["chat", "execute_tool", "invoke_agent"]),
    st.dictionaries(_KEYS, _JSON | _JSON.map(json.dumps) | st.binary(max_size=3), max_size=5),
    st.tuples(st.sampled_from("abcd"), st.sampled_from("abcdef")),
)


@given(st.lists(_ODD_SPANS, max_size=4))
def test_any_spans_give_a_run_or_a_reason(spans):
    run = read_trace(spans)
    if isinstance(run, AgentRun):
        for channel, value in (("input", run.input), ("path", run.calls), ("output", run.output)):
            assert (value is None) == (channel in run.missing)
