"""What a reply holds is a step, a text or an aside, or else the path is unavailable."""

import itertools
import json

import pytest
from msgspec import UNSET
from msgspec.structs import replace

from dfah_protocol.request_parts import REMEDIES
from dfah_tracing.reader import read_episode, read_trace
from dfah_tracing.runs import Unavailable
from dfah_tracing.spans import Event, Span

_clock = itertools.count(10, 10)
ROOT = Span(trace_id="t", span_id="root", end_ns=2**62)
USER = {"role": "user", "content": "hello"}
DONE = {"type": "text", "text": "done"}
USAGE = {"gen_ai.usage.input_tokens": 100, "gen_ai.usage.output_tokens": 10}


def span(attributes, **fields):
    now = next(_clock)
    defaults = {"span_id": str(now), "parent_id": "root", "start_ns": now, "end_ns": now + 5}
    return Span(trace_id="t", attributes=attributes, **defaults | fields)


def chat(*parts, history=(USER,), more=None, **fields):
    attributes = {
        "gen_ai.operation.name": "chat",
        "gen_ai.input.messages": json.dumps(history),
        "gen_ai.output.messages": json.dumps([{"role": "assistant", "parts": parts}]),
    }
    return span(attributes | USAGE | (more or {}), **fields)


def with_body(reply):
    """As OpenInference writes it: the listed message has the text alone."""
    return span(
        {
            "openinference.span.kind": "LLM",
            "llm.input_messages.0.message.content": "hello",
            "llm.output_messages.0.message.content": "done",
            "output.value": json.dumps(reply),
            "output.mime_type": "application/json",
        }
    )


def responses(*items):
    return {"output": [*items, {"type": "message", "role": "assistant", "content": [DONE]}]}


def anthropic(*blocks):
    return {"type": "message", "role": "assistant", "content": [*blocks, DONE]}


def gemini(*parts, **more):
    return {"candidates": [{"content": {"parts": [*parts, {"text": "done"}]}, **more}]}


def langchain(*blocks, **more):
    message = {"lc": 1, "kwargs": {"type": "ai", "content": [*blocks, DONE], **more}}
    return {"generations": [[{"message": message}]]}


def tool(name, result="ok", **fields):
    attributes = {"gen_ai.tool.name": name, "gen_ai.tool.call.arguments": "{}"}
    return span(attributes | {"gen_ai.tool.call.result": result}, **fields)


def read(*spans):
    return read_trace([ROOT, *spans])


def steps(run):
    return [(call.name, call.arguments, call.result, call.failed) for call in run.calls]


ASK = {"type": "tool_call", "id": "1", "name": "screen", "arguments": {}}
QUERY = {"query": "q"}
SEARCH = {"type": "web_search_call", "id": "w", "action": QUERY}
MCP = {"type": "mcp_call", "id": "m", "name": "find", "arguments": '{"query": "q"}'}
SERVER_USE = {"type": "server_tool_use", "id": "s", "name": "web_search", "input": QUERY}
SERVER_RESULT = {"type": "web_search_tool_result", "tool_use_id": "s"}
HOSTED = {
    "search": (responses(SEARCH), ("web_search", QUERY, UNSET, False)),
    "failed search": (responses(SEARCH | {"status": "failed"}), ("web_search", QUERY, UNSET, True)),
    "mcp": (responses(MCP | {"output": "7", "error": None}), ("find", QUERY, 7, False)),
    "failed mcp": (responses(MCP | {"error": "down"}), ("find", QUERY, UNSET, True)),
    "approved mcp": (
        responses(
            MCP | {"type": "mcp_approval_request", "id": "a"},
            MCP | {"approval_request_id": "a", "output": "7"},
        ),
        ("find", QUERY, 7, False),
    ),
    "code": (
        responses({"type": "code_interpreter_call", "code": "1", "container_id": "random"}),
        ("code_interpreter", {"code": "1"}, UNSET, False),
    ),
    "a tool of tomorrow": (
        responses({"type": "ledger_call", "id": "x", "account": 3, "result": "ok"}),
        ("ledger", {"account": 3}, "ok", False),
    ),
    "anthropic": (
        anthropic(
            SERVER_USE, SERVER_RESULT | {"content": [{"url": "u", "encrypted_content": "r"}]}
        ),
        ("web_search", QUERY, [{"url": "u"}], False),
    ),
    "failed anthropic": (
        anthropic(SERVER_USE, SERVER_RESULT | {"content": {"type": "search_error"}}),
        ("web_search", QUERY, {"type": "search_error"}, True),
    ),
    "gemini search": (
        gemini(grounding_metadata={"web_search_queries": ["q"]}),
        ("google_search", {"queries": ["q"]}, UNSET, False),
    ),
    "gemini code": (
        gemini(
            {"executable_code": {"code": "1"}},
            {"code_execution_result": {"outcome": "OUTCOME_OK", "output": "one"}},
        ),
        ("code_execution", {"code": "1"}, "one", False),
    ),
    "langchain": (
        langchain(
            {"type": "server_tool_call", "id": "s", "name": "remote_mcp", "args": QUERY}
            | {"extras": {"tool_name": "find"}},
            {"type": "server_tool_result", "tool_call_id": "s", "output": "7"},
        ),
        ("find", QUERY, 7, False),
    ),
    "older langchain": (
        langchain(additional_kwargs={"tool_outputs": [SEARCH]}),
        ("web_search", QUERY, UNSET, False),
    ),
    "citations": (
        {
            "choices": [
                {"message": {"content": "done", "annotations": [{"url_citation": {"url": "u"}}]}}
            ]
        },
        ("web_search", {}, ["u"], False),
    ),
}


@pytest.mark.parametrize("kind", HOSTED)
def test_a_call_that_the_provider_ran_is_a_step(kind):
    reply, step = HOSTED[kind]
    run = read(with_body(reply))
    assert (steps(run), run.output, run.calls[0].is_hosted) == ([step], "done", True)
    assert "results" not in run.missing


@pytest.mark.parametrize("form", [responses, anthropic, langchain])
def test_an_unknown_block_makes_the_path_unavailable_and_is_named(form):
    run = read(with_body(form({"type": "errand", "id": "1"})))
    assert (run.calls, run.unknown) == (None, ("errand",))
    assert run.missing["path"] is Unavailable.UNKNOWN_CONTENT


@pytest.mark.parametrize(
    "reply",
    [
        responses({"type": "reasoning", "content": [{"type": "reasoning_text", "text": "no"}]}),
        anthropic({"type": "thinking", "thinking": "no"}, {"type": "redacted_thinking"}),
        gemini({"text": "no", "thought": True}, {"thought_signature": "x"}),
        {"output": {"message": {"content": [{"text": "done"}, {"reasoningContent": {}}]}}},
    ],
)
def test_reasoning_is_neither_a_step_nor_the_answer(reply):
    run = read(with_body(reply))
    assert (run.calls, run.output) == ((), "done")


def test_json_that_only_looks_like_blocks_stays_the_users_own():
    data = json.dumps([{"type": "phone_call", "source": "x"}])
    user = {"role": "user", "content": data}
    told = {"role": "tool", "tool_call_id": "1", "content": data}
    history = [user, {"role": "assistant", "parts": [ASK]}, told]
    run = read(chat(ASK, history=[user]), chat(DONE, history=history))
    assert (run.input, steps(run)) == (data, [("screen", {}, json.loads(data), False)])


@pytest.mark.parametrize(
    "sign",
    [
        {"gen_ai.response.finish_reasons": ["tool_calls"]},
        {"acme.tool_calls.0.name": "screen"},
        {"acme.response": '{"reply": {"toolCalls": [{"name": "screen"}]}}'},
        {"gen_ai.input.messages": [USER, {"role": "tool", "tool_call_id": "9", "content": "ok"}]},
    ],
)
def test_any_sign_of_a_call_forbids_an_empty_path(sign):
    assert read(chat(DONE)).calls == ()
    assert read(chat(DONE, more=sign)).missing["path"] is Unavailable.UNSEEN_CALLS


@pytest.mark.parametrize(
    "offered", [{"type": "web_search_20250305"}, {"name": "web_search"}, {"google_search": {}}]
)
def test_a_hosted_tool_on_offer_needs_spans_that_would_show_its_calls(offered):
    turn = chat(DONE, more={"gen_ai.tool.definitions": json.dumps([offered])})
    assert read(turn).missing["path"] is Unavailable.UNSEEN_HOSTED_CALLS
    assert read(replace(turn, scope="pydantic-ai")).calls == ()
    own = json.dumps([{"name": "web_search", "input_schema": {}}])
    assert read(chat(DONE, more={"gen_ai.tool.definitions": own})).calls == ()


def test_a_reply_that_was_cut_short_is_not_read_from_its_listed_message():
    turn = with_body(responses(SEARCH))
    turn.attributes["output.value"] = turn.attributes["output.value"][:-2]
    assert read(turn).missing["path"] is Unavailable.DROPPED_ATTRIBUTES


@pytest.mark.parametrize(
    ("result", "failed"),
    [
        ('{"content": [], "isError": true}', True),
        ("{'content': [], 'is_error': True}", True),
        ("meta=None content=[TextContent(text='down')] isError=True", True),
        ('{"status": "error", "content": [{"text": "down"}]}', True),
        ('{"content": [], "isError": false}', False),
        ('{"payment": 7, "status": "error"}', False),
    ],
)
def test_a_result_that_flags_an_error_is_a_failed_call(result, failed):
    told = {"role": "tool", "tool_call_id": "1", "content": result}
    assert read(chat(ASK), tool("screen", result), chat(DONE)).calls[0].failed is failed
    assert read(chat(ASK), chat(DONE, history=[USER, told])).calls[0].failed is failed


@pytest.mark.parametrize(
    ("counts", "tokens"),
    [
        ({"total_tokens": 1010}, (100, 910, 0, 900, 0)),
        ({"total_tokens": 110, "cache_creation.input_tokens": 60}, (100, 10, 0, 0, 60)),
        ({"total_tokens": 910, "cache_read_input_tokens": 800}, (900, 10, 800, 0, 0)),
        ({"total_tokens": 50}, None),
    ],
)
def test_the_parts_of_usage_are_held_against_the_total(counts, tokens):
    run = read(chat(DONE, more={f"gen_ai.usage.{key}": count for key, count in counts.items()}))
    (call,) = run.model_calls
    assert (call.tokens and call.tokens[:5]) == tokens
    assert run.missing.get("tokens") is (None if tokens else Unavailable.USAGE_MISMATCH)


def test_a_count_that_is_not_known_is_named():
    counts = {"gen_ai.usage.audio_tokens": 100, "gen_ai.usage.details.prompt_tokens": 100}
    (call,) = read(chat(DONE, more=counts)).model_calls
    assert call.unknown_counts == ("gen_ai.usage.audio_tokens",)


@pytest.mark.parametrize(
    ("part", "change"),
    [
        ("model", {"gen_ai.request.model": "fallback"}),
        ("settings", {"gen_ai.request.seed": 7}),
        ("instructions", {"gen_ai.system_instructions": "It is noon."}),
        ("instructions", {"gen_ai.input.messages": [{"role": "system", "content": "Noon."}, USER]}),
        ("input", {"gen_ai.input.messages": [{"role": "user", "content": "other"}]}),
    ],
)
def test_only_the_part_of_the_request_that_changed_has_another_hash(part, change):
    was, now = read(chat(DONE)).request_parts, read(chat(DONE, more=change)).request_parts
    differ = [name for at, name in enumerate(REMEDIES) if was[2 * at :][:2] != now[2 * at :][:2]]
    assert differ == [part]


def test_a_step_that_paused_counts_its_calls_once():
    paused = (Event("exception", {"exception.type": "langgraph.errors.GraphInterrupt"}),)
    asking = chat(ASK, ASK | {"id": "2", "name": "pay"})
    first = [
        tool("screen", "early", parent_id="step"),
        tool("pay", parent_id="step", events=paused),
    ]
    step = span(
        {}, span_id="step", start_ns=first[0].start_ns, end_ns=first[1].end_ns, events=paused
    )
    run = read_episode([asking, step, *first, tool("screen", "late"), tool("pay"), chat(DONE)])
    assert steps(run) == [("screen", {}, "late", False), ("pay", {}, "ok", False)]


def test_a_model_span_around_a_whole_loop_hides_none_of_its_turns():
    told = {"role": "tool", "tool_call_id": "1", "content": "ok"}
    loop = chat(DONE, span_id="loop", end_ns=2**61)
    run = read(
        loop, chat(ASK, parent_id="loop"), chat(DONE, history=[USER, told], parent_id="loop")
    )
    assert (steps(run), run.tokens[0]) == ([("screen", {}, "ok", False)], 200)


def test_a_session_under_a_workflow_span_is_read_from_its_last_message():
    session = replace(ROOT, attributes={"traceloop.span.kind": "workflow"})
    later = [USER, {"role": "assistant", "content": "done"}, {"role": "user", "content": "again"}]
    turns = [chat(DONE), chat(ASK, history=later), tool("screen"), chat(DONE, history=later)]
    run = read_trace([session, *turns])
    assert (run.input, run.earlier_turns, len(run.calls)) == ("again", 1, 1)
    # Within a framework's own run, a later message of the user is the framework's retry.
    one_run = replace(ROOT, attributes={"gen_ai.operation.name": "invoke_agent"})
    assert read_trace([one_run, *turns]).input == "hello"


def test_ids_that_googles_instrumentation_made_up_pair_no_result_with_another_call():
    asks = [ASK | {"id": f"screen_{n}", "arguments": {"n": n}} for n in (1, 2)]
    results = [
        {"type": "tool_call_response", "id": "screen_0", "response": {"result": "ok"}},
        {"type": "tool_call_response", "id": "screen_1", "response": {"error": "down"}},
    ]
    history = [USER, {"role": "assistant", "parts": [DONE, *asks]}, {"parts": results}]
    turns = [chat(DONE, *asks), chat(DONE, history=history)]
    run = read(*(replace(turn, scope="gcp.vertex.agent") for turn in turns))
    assert [(call.arguments, call.failed) for call in run.calls] == [
        ({"n": 1}, False),
        ({"n": 2}, True),
    ]


@pytest.mark.parametrize("name", ["final_answer", "final_result"])
def test_a_tool_that_is_only_named_like_a_way_to_answer_is_a_step(name):
    run = read(chat(ASK | {"name": name}), tool(name, "filed"))

    assert steps(run) == [(name, {}, "filed", False)]


@pytest.mark.parametrize(
    ("told", "may_hide_failure"),
    [
        ({"type": "tool_call_response", "id": "1", "response": "down"}, True),
        ({"type": "function_call_output", "call_id": "1", "output": "down"}, True),
        ({"type": "tool_call_response", "id": "1", "response": {"isError": False}}, False),
        ({"type": "tool_result", "tool_use_id": "1", "content": "ok"}, False),
        ({"toolResult": {"toolUseId": "1", "content": [{"text": "ok"}]}}, False),
    ],
)
def test_a_result_with_neither_span_nor_flag_may_be_a_failure(told, may_hide_failure):
    history = [USER, {"role": "assistant", "parts": [ASK]}, {"role": "user", "parts": [told]}]
    spans = [chat(ASK), tool("screen"), chat(DONE, history=history)]

    assert [call.may_hide_failure for call in read(*spans[::2]).calls] == [may_hide_failure]
    assert [call.may_hide_failure for call in read(*spans).calls] == [False]


def test_the_address_of_an_object_gives_way_to_what_the_model_was_told():
    told = {"role": "tool", "parts": [{"type": "tool_call_response", "id": "1", "response": ""}]}
    history = [USER, {"role": "assistant", "parts": [ASK]}, told]
    asked, ran = chat(ASK), tool("screen", "[<agent_framework._types.Content object at 0x7f3a>]")

    assert steps(read(asked, ran, chat(DONE, history=history))) == [("screen", {}, "", False)]


@pytest.mark.parametrize("calls_meanwhile", [0, 1, 200])
def test_a_call_from_a_lost_span_is_noticed_however_long_a_tool_is_at_work(calls_meanwhile):
    own = [chat(DONE), tool("delegate", end_ns=2**61)]
    own += [tool("poll") for _ in range(calls_meanwhile)]
    assert len(read(*own).calls) == 1 + calls_meanwhile

    run = read(*own, tool("screen", parent_id="lost"))
    assert (run.calls, run.missing.get("path")) == (None, Unavailable.LOST_SPAN)
