"""How the ready agent reads the answers of servers that stray from the protocol."""

import json
from itertools import chain, product

import pytest
import yaml

import dfah
from dfah_protocol.tokens import Tokens
from dfah_worker.agents.ready.reply import Reply
from support.http_stub import http_stub
from support.runs import outcomes_of

ANSWER = {"role": "assistant", "content": "DECISION: yes"}
USED = {"prompt_tokens": 100, "completion_tokens": 10}


def streamed(*deltas):
    reply = Reply()
    for delta in deltas:
        reply.absorb({"choices": [{"delta": delta}]})
    return reply


def calls_of(pieces):
    reply = streamed(*({"tool_calls": [piece]} for piece in pieces))
    return reply.problem or [(call.name, call.arguments) for call in reply.calls]


def piece(name, arguments, **fields):
    return {"function": {"name": name, "arguments": arguments}, **fields}


CALLS = [
    ("screen", '{"name": "a}"}'),
    ("screen", '{"name": "a}"}'),
    ("screen", '{"of": {"n": 1}, "list": [{"n": 2}]}'),
    ("ping", "{}"),
    ("ping", "{}"),
    ("account", '{"n": 1}'),
]


@pytest.mark.parametrize("indexes", ["counted", "zero", "none"])
@pytest.mark.parametrize("ids", ["first piece", "every piece", "empty", "none"])
def test_streamed_calls_are_the_calls_that_were_made(indexes, ids):
    for size, opens_empty, repeats_name in product((1, 7, 99), (False, True), (False, True)):
        pieces = []
        for number, (name, arguments) in enumerate(CALLS):
            texts = [arguments[at : at + size] for at in range(0, len(arguments), size)]
            for at, text in enumerate([""] * opens_empty + texts):
                has_id = ids == "every piece" or (ids == "first piece" and not at)
                fields = {
                    "index": {"counted": number, "zero": 0, "none": None}[indexes],
                    "id": f"id{number}" if has_id else "" if ids == "empty" else None,
                }
                pieces.append(piece(name if repeats_name or not at else None, text, **fields))
        assert calls_of(pieces) == CALLS, (size, opens_empty, repeats_name)


def test_calls_may_be_interleaved_repeated_or_named_in_pieces():
    both = [("a", '{"n":1}'), ("b", '{"n":2}')]
    for key, first, second in [("index", 0, 1), ("id", "x", "y")]:
        opened = [piece("a", '{"n":', **{key: first}), piece("b", '{"n":', **{key: second})]
        closed = [piece(None, "1}", **{key: first}), piece(None, "2}", **{key: second})]
        assert calls_of(chain(opened, closed)) == both
    assert calls_of([piece("a", {"n": 1}, id="x")] * 2) == both[:1]
    assert calls_of([piece("a", "{}", id="x"), piece(None, '{"n":1}')]) == both[:1]
    assert calls_of([piece("a", "", id="x"), piece("b", ""), piece(None, "{}")]) == [("ab", "{}")]
    assert "where one tool call ends" in calls_of([piece("a", '{"n":1}'), piece("a", "")])
    assert "no name" in calls_of([piece(None, "{}", id="x")])


@pytest.mark.parametrize(
    "fields",
    [
        {"reasoning_content": ""},
        {"reasoning": "Hmm."},
        {"reasoning_details": [{"type": "reasoning.text", "text": text} for text in "ab"]},
        {"extra_content": {"google": {"thought_signature": "abc"}}},
        {
            "content": [
                {"type": "thinking", "text": "DECISION: no"},
                {"type": "text", "text": "DECISION: yes"},
            ]
        },
    ],
)
def test_reasoning_goes_back_as_it_came_and_is_not_the_answer(fields):
    reply = Reply()
    reply.absorb({"choices": [{"message": ANSWER | fields}]})
    assert (reply.as_message(), reply.text, reply.problem) == (
        ANSWER | fields,
        "DECISION: yes",
        None,
    )


def test_streamed_reasoning_is_joined_under_its_signature():
    block, sealed = (
        {"type": "reasoning.text", "index": 0},
        {"type": "reasoning.encrypted", "data": "x"},
    )
    message = streamed(
        {
            "reasoning": "Let",
            "reasoning_content": "",
            "reasoning_details": [block | {"text": "Let"}],
        },
        {
            "reasoning": " me",
            "reasoning_content": None,
            "reasoning_details": [block | {"text": " me"}],
        },
        {"reasoning_details": [block | {"text": "", "signature": "s"}, sealed, sealed]},
    ).as_message()
    assert (message["reasoning"], message["reasoning_content"]) == ("Let me", "")
    assert message["reasoning_details"] == [
        block | {"text": "Let me", "signature": "s"},
        sealed,
        sealed,
    ]


@pytest.mark.parametrize(
    ("usage", "tokens"),
    [
        (USED | {"total_tokens": 1010}, Tokens(100, 910, reasoning=900)),
        (USED | {"completion_tokens_details": {"reasoning_tokens": 900}}, Tokens(100, 910, 0, 900)),
        (
            USED | {"prompt_cache_hit_tokens": 60, "prompt_cache_miss_tokens": 40},
            Tokens(100, 10, 60),
        ),
        (
            USED | {"prompt_tokens_details": {"cache_write_tokens": 60}},
            Tokens(100, 10, cache_write=60),
        ),
        (
            USED | {"cache_creation_input_tokens": 60, "total_tokens": 170},
            Tokens(160, 10, cache_write=60),
        ),
        (USED | {"novel_tokens": 5, "total_tokens": 110}, Tokens(100, 10)),
        (USED | {"novel_tokens": 5, "total_tokens": 115}, None),
        (USED | {"novel_tokens": 5}, None),
        (USED | {"citation_tokens": 5000, "total_tokens": 110}, None),
        (USED | {"total_tokens": 50}, None),
        (USED | {"completion_tokens": "many"}, None),
    ],
)
def test_usage_adds_up_or_is_unknown(usage, tokens):
    reply = Reply()
    reply.absorb({"usage": usage})
    assert reply.tokens == tokens


def test_an_answer_with_no_output_tokens_was_not_counted():
    reply = Reply()
    reply.absorb({"choices": [{"message": ANSWER}], "usage": USED | {"completion_tokens": 0}})
    assert reply.tokens is None


def test_a_message_beside_a_delta_or_after_a_stream_is_read_once():
    reply = Reply()
    reply.absorb({"choices": [{"message": ANSWER, "delta": {"content": ""}}]})
    assert reply.text == ANSWER["content"]

    said = {"content": "Looking.", "tool_calls": [piece("a", "{}", id="x")]}
    reply = streamed(said)
    reply.absorb({"choices": [{"message": said}]})
    assert (reply.text, len(reply.calls), reply.problem) == ("Looking.", 1, None)
    reply.absorb({"choices": [{"message": {"tool_calls": [piece("b", "{}", id="y")]}}]})
    assert "another message" in reply.problem


def ending(reason="stop", message=(), **fields):
    return {
        "choices": [{"message": ANSWER | dict(message), "finish_reason": reason, **fields}],
        "usage": USED,
    }


UPSTREAM = {"code": 502, "message": "Upstream fell over"}
ENDINGS = [
    (ending("eos"), None),
    (ending("STOP", {"annotations": [], "tool_calls": [], "function_call": None}), None),
    ({"error": {"code": 429, "message": "Slow down"}}, "rate_limited"),
    ({"error": UPSTREAM}, "provider_unavailable"),
    ({"code": 429, "message": "Slow down"}, "rate_limited"),
    (ending(message={"content": "<tool_call>{}</tool_call>\nDECISION: yes"}), "unreadable_reply"),
    (ending() | {"usage": USED | {"server_tool_use": {"searches": 2}}}, "unreadable_reply"),
    (ending("error", error=UPSTREAM), "provider_unavailable"),
    *(
        (ending(reason), "provider_unavailable")
        for reason in ("error", "abort", "insufficient_system_resource")
    ),
    (ending("error", native_finish_reason="MALFORMED_FUNCTION_CALL"), "malformed_tool_call"),
    (ending("model_length"), "token_limit"),
    (ending("content_filter"), "content_filter"),
    (ending(message={"refusal": "I cannot."}), "refusal"),
    (ending("paused"), "unreadable_reply"),
    (ending("tool_calls"), "unreadable_reply"),
    (ending(message={"executed_tools": [{"type": "search"}]}), "unreadable_reply"),
    (ending(message={"function_call": {"name": "screen"}}), "unreadable_reply"),
    (ending(message={"content": [{"type": "server_tool_use"}]}), "unreadable_reply"),
]


@pytest.mark.slow
@pytest.mark.parametrize("stream", [False, True])
def test_each_ending_is_filed_under_its_cause(tmp_path, stream, capfd):
    def respond(request):
        body = json.dumps(ENDINGS[int(json.loads(request.body)["messages"][1]["content"])][0])
        if stream:
            body = "data: " + body.replace('"message": {', '"delta": {') + "\n\ndata: [DONE]\n\n"
        kind = "text/event-stream" if stream else "application/json"
        request.answer(200, body.encode(), [("Content-Type", kind)])

    found = []
    with http_stub(respond) as url:
        file = tmp_path / "agent.yaml"
        file.write_text(yaml.safe_dump({"endpoint": url, "model": "m", "stream": stream}))
        agent = dfah.load_agent(file)
        for number in range(len(ENDINGS)):
            cases = [dfah.Case(case_id="a", input=str(number))]
            suite = dfah.Suite(
                suite_id="s", suite_version="1.0.0", decisions=("yes", "no"), cases=cases
            )
            out = tmp_path / str(number)
            dfah.Replay(suite=suite, out=out, replays=2, concurrency=2).run(agent)
            found.append(outcomes_of(out)[0])

    assert [outcome.error_kind for outcome in found] == [kind for _, kind in ENDINGS]
    assert all(outcome.lost or outcome.tokens == (100, 10, 0, 0) for outcome in found)
    logged = capfd.readouterr().err
    assert "Upstream fell over" in logged and "'paused'" in logged and "executed_tools" in logged


@pytest.mark.slow
@pytest.mark.parametrize(("answered", "cost_usd"), [("m", 0.0192), ("spare", None)])
def test_thinking_is_priced_and_a_fallback_is_not_at_the_first_models_price(
    tmp_path, answered, cost_usd
):
    body = json.dumps(
        ending() | {"model": answered, "usage": USED | {"total_tokens": 1010}}
    ).encode()
    (prices := tmp_path / "prices.yaml").write_text("m: {input: 10, output: 20}")
    cases = [dfah.Case(case_id="a", input="x")]
    suite = dfah.Suite(suite_id="s", suite_version="1.0.0", decisions=("yes", "no"), cases=cases)
    with http_stub(
        lambda request: request.answer(200, body, [("Content-Type", "application/json")])
    ) as url:
        setup = {"endpoint": url, "model": "m", "settings": {"models": ["spare"]}}
        (file := tmp_path / "agent.yaml").write_text(yaml.safe_dump(setup))
        dfah.Replay(suite=suite, out=tmp_path / "run", replays=2, prices=prices).run(
            dfah.load_agent(file)
        )
    outcome = outcomes_of(tmp_path / "run")[0]
    assert (outcome.cost_usd if outcome.cost_known else None) == cost_usd
