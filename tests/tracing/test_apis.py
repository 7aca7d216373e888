"""The readers of the four model APIs, on replies that are whole, streamed, cut or strange."""

import json
import random

import pytest

from dfah_protocol.tokens import Tokens
from dfah_tracing.apis import api_of
from dfah_tracing.apis.usage import tokens_of
from dfah_tracing.blocks import Runner
from dfah_tracing.bodies import reply_messages
from support.chat_server import Reply, usage
from support.wires import PATHS, fed, sse, wire_reply

CALLS = [("screen", {"name": "Zoë \u2028 Bakery"}), ("ping", {})]
ASKING = Reply("Looking.", CALLS, usage=usage(100, 30, cached=40))
CHAT, RESPONSES, ANTHROPIC, GEMINI = PATHS
each_api = pytest.mark.parametrize("api", PATHS)


def calls_in(messages):
    return [(call.name, call.arguments) for message in messages for call in message.requests]


@pytest.mark.parametrize(
    ("path", "name"),
    [
        ("/openai/deployments/d/chat/completions?api-version=1", "chat"),
        ("/v1/responses/", "responses"),
        ("/v1/responses/compact", "responses"),
        ("/v1/messages?beta=true", "anthropic"),
        ("/v1beta/models/gemini-2.5-pro:streamGenerateContent?alt=sse", "gemini"),
        ("/v1/messages/count_tokens", None),
        ("/v1/threads/thread_1/messages", None),
        ("/v1/responses/resp_1", None),
        ("/v1beta/models/m:countTokens", None),
        ("/v1/embeddings", None),
    ],
)
def test_a_route_names_its_api(path, name):
    assert getattr(api_of(path), "name", None) == name


@each_api
def test_a_reply_reads_the_same_whole_and_in_any_pieces(api):
    chance = random.Random(api)
    whole, stream = wire_reply(api, ASKING), wire_reply(api, ASKING, stream=True)
    forms = [(whole, False), (stream, False), (whole, True), (stream.rstrip(), True)]
    forms += [(stream.replace(b"\n", end), True) for end in (b"\n", b"\r\n", b"\r")]
    forms.append((b"\xef\xbb\xbf: hello\n\n" + stream, True))
    for body, is_stream in forms:
        for most in (1, 7, 10_000):
            reply, rest = api_of(PATHS[api]).reply(is_stream=is_stream), body
            while rest:
                size = chance.randint(1, most)
                reply.feed(rest[:size])
                rest = rest[size:]
            reply.close()
            assert (reply.text, calls_in(reply.messages)) == ("Looking.", CALLS)
            assert (reply.is_whole, reply.problem, reply.model) == (True, None, "m")
            assert reply.tokens == Tokens(100, 30, 40)
    # A span that holds the body is read to the same calls.
    assert calls_in(reply_messages(json.loads(whole))) == CALLS


@each_api
def test_a_cut_reply_is_never_whole_with_fewer_calls_or_other_tokens(api):
    for is_stream in (False, True):
        body = wire_reply(api, ASKING, stream=is_stream)
        for end in range(0, len(body), 13):
            reply = fed(api, body[:end], is_stream)
            assert not reply.is_whole or calls_in(reply.messages) == CALLS
            assert reply.tokens in (None, Tokens(100, 30, 40))


@each_api
def test_no_value_in_a_reply_raises(api):
    chance = random.Random(api)
    lines = wire_reply(api, ASKING, stream=True).splitlines()
    events = [line[6:] for line in lines if line.startswith(b"data: {")]
    for _ in range(150):
        spoiled = holder = [json.loads(each) for each in events]
        while True:
            key = chance.choice(list(holder) if isinstance(holder, dict) else range(len(holder)))
            if not (holder[key] and isinstance(holder[key], (dict, list))) or chance.random() < 0.2:
                break
            holder = holder[key]
        holder[key] = chance.choice([None, 7, -1, "x", [], [7], [[]], {}, {"a": {}}, True, 1e99])
        reply = fed(api, sse(*spoiled), True)
        assert isinstance(reply.text, str) and isinstance(reply.unknown_counts, list)
        assert reply.tokens is None or min(reply.tokens) >= 0
        assert reply.problem is None or isinstance(reply.problem, str)


OVERLOADED = {"code": "overloaded", "message": "later"}


@pytest.mark.parametrize(
    ("api", "ending"),
    [
        (CHAT, sse({"error": OVERLOADED})),
        (RESPONSES, sse({"type": "error", **OVERLOADED})),
        (RESPONSES, sse({"type": "response.failed", "response": {"error": OVERLOADED}})),
        (ANTHROPIC, sse({"type": "error", "error": OVERLOADED})),
        (GEMINI, json.dumps({"error": OVERLOADED}, indent=2).encode()),
    ],
)
def test_an_error_inside_a_stream_is_kept(api, ending):
    start = wire_reply(api, ASKING, stream=True).partition(b"\n\n")[0] + b"\n\n"
    reply = fed(api, start + ending, True)
    assert (reply.error["code"], reply.is_whole, reply.tokens) == ("overloaded", False, None)


def message(*content, stop="end_turn", **counts):
    counts = {"input_tokens": 10, "output_tokens": 5} | counts
    return {"role": "assistant", "content": list(content), "stop_reason": stop, "usage": counts}


def candidate(*parts, reason="STOP", **more):
    return {"candidates": [{"content": {"parts": list(parts)}, "finishReason": reason, **more}]}


def response(*output, **more):
    return {"output": list(output), "status": "completed", **more}


def choice(reason="stop", **fields):
    return {"choices": [{"message": fields, "finish_reason": reason}]}


def read(api, body):
    return fed(api, json.dumps(body).encode(), False)


@pytest.mark.parametrize(
    ("api", "body", "cause"),
    [
        (CHAT, choice("length", content="a"), "token_limit"),
        (RESPONSES, response(incomplete_details={"reason": "max_output_tokens"}), "token_limit"),
        (RESPONSES, response({"type": "message", "content": [{"type": "refusal"}]}), "refusal"),
        (ANTHROPIC, message(stop="max_tokens"), "token_limit"),
        (GEMINI, candidate(reason="MALFORMED_FUNCTION_CALL"), "malformed_tool_call"),
        (GEMINI, {"promptFeedback": {"blockReason": "SAFETY"}}, "content_filter"),
    ],
)
def test_an_early_end_has_its_cause(api, body, cause):
    reply = read(api, body)
    assert (reply.cut_short, reply.is_whole, reply.problem) == (cause, True, None)


@pytest.mark.parametrize(
    ("api", "body", "said"),
    [
        (CHAT, choice(content='<tool_call>{"name": "a"}'), "holds no call"),
        (CHAT, {"choices": choice(content="a")["choices"] * 2}, "several choices"),
        (RESPONSES, response(status="queued"), "'queued'"),
        (ANTHROPIC, message(stop="tool_use"), "holds no call"),
        (ANTHROPIC, message(stop="server_timeout"), "'server_timeout'"),
        (GEMINI, {"candidates": candidate()["candidates"] * 2}, "several candidates"),
        (GEMINI, candidate({"functionCall": {"name": "a", "willContinue": True}}), "streams"),
    ],
)
def test_what_leaves_the_path_in_doubt_is_reported(api, body, said):
    assert said in read(api, body).problem


@pytest.mark.parametrize(
    ("api", "body", "name"),
    [
        (CHAT, choice(annotations=[{"url_citation": {"url": "u"}}]), "web_search"),
        (RESPONSES, response({"type": "web_search_call", "action": {"query": "q"}}), "web_search"),
        (
            ANTHROPIC,
            message({"type": "server_tool_use", "name": "web_fetch", "input": {}}),
            "web_fetch",
        ),
        (GEMINI, candidate(groundingMetadata={"webSearchQueries": ["q"]}), "google_search"),
    ],
)
def test_the_providers_own_calls_are_read(api, body, name):
    (call,) = read(api, body).messages[0].requests
    assert (call.name, call.runner) == (name, Runner.PROVIDER)


def test_the_older_form_of_a_call_is_read_from_a_stream():
    pieces = [{"name": "a", "arguments": ""}, {"arguments": '{"n":'}, {"arguments": "1}"}]
    chunks = [{"choices": [{"delta": {"function_call": each}}]} for each in pieces]
    reply = fed(CHAT, sse(*chunks, {"choices": [{"finish_reason": "function_call"}]}), True)
    assert (calls_in(reply.messages), reply.problem) == ([("a", {"n": 1})], None)


CACHE = {"cache_read_input_tokens": 3, "cache_creation_input_tokens": 4}
COMPACTED = {"type": "compaction", "input_tokens": 100, "output_tokens": 20}
THOUGHT = {"promptTokenCount": 10, "candidatesTokenCount": 5, "thoughtsTokenCount": 2}


@pytest.mark.parametrize(
    ("counts", "tokens"),
    [
        # Anthropic counts the cache beside the input, even where it would fit inside it.
        (message(**CACHE)["usage"], Tokens(17, 5, 3, 0, 4)),
        (
            message(**CACHE, cache_creation={"ephemeral_1h_input_tokens": 1})["usage"],
            Tokens(17, 5, 3, 0, 4, 1),
        ),
        (message(**CACHE, iterations=[COMPACTED])["usage"], Tokens(117, 25, 3, 0, 4)),
        (message(**CACHE, iterations=[{"type": "advisor_message"}])["usage"], None),
        (THOUGHT, Tokens(10, 7, 0, 2)),
        (THOUGHT | {"toolUsePromptTokenCount": 9, "totalTokenCount": 26}, Tokens(19, 7, 0, 2)),
        (THOUGHT | {"totalTokenCount": 99}, None),
        (message(input_tokens_details={"cached_tokens": 3})["usage"], Tokens(10, 5, 3)),
        (message(input_token_details={"cache_read": 3})["usage"], Tokens(10, 5, 3)),
        ({"inputTokens": 10, "outputTokens": 5, "reasoningTokens": 2}, Tokens(10, 5, 0, 2)),
        ({"prompt_tokens": 10, "completion_tokens": 5}, Tokens(10, 5)),
        (message(cache_read_tokens=3, cache_write_tokens=4)["usage"], Tokens(10, 5, 3, 0, 4)),
        (message(inputTokensDetails=[{"cached_tokens": 3}])["usage"], None),
        (message(inputTokensDetails=[{"cached_tokens": 0}])["usage"], Tokens(10, 5)),
        (message(inputTokenDetails={"noCacheTokens": 10})["usage"], Tokens(10, 5)),
        ({"input_tokens": 10}, None),
        ({"input_tokens": "many", "output_tokens": 5}, None),
    ],
)
def test_counts_are_put_in_one_convention(counts, tokens):
    assert tokens_of(counts) == tokens


@pytest.mark.parametrize(
    ("api", "body", "forced"),
    [
        ("chat", {"tool_choice": {"type": "function", "function": {"name": "a"}}}, "a"),
        ("chat", {"tool_choice": "required", "tools": [{"function": {"name": "a"}}]}, "a"),
        ("chat", {"tool_choice": "auto", "tools": [{"function": {"name": "a"}}]}, None),
        ("responses", {"tool_choice": {"type": "function", "name": "a"}}, "a"),
        ("anthropic", {"tool_choice": {"type": "any"}, "tools": [{"name": "a"}]}, "a"),
        ("anthropic", {"tool_choice": {"type": "any"}, "tools": [{"name": "a"}, {}]}, None),
        (
            "gemini",
            {
                "toolConfig": {
                    "functionCallingConfig": {"mode": "ANY", "allowedFunctionNames": ["a"]}
                }
            },
            "a",
        ),
        ("gemini", {"tools": [{"functionDeclarations": [{"name": "a"}]}]}, None),
    ],
)
def test_a_tool_is_forced_if_the_model_has_no_other_choice(api, body, forced):
    assert api_of(PATHS[api]).request(json.dumps(body).encode()).forced_tool == forced


def test_a_request_shows_its_model_settings_and_tools():
    tools = [{"functionDeclarations": [{"name": "a"}]}, {"googleSearch": {}}]
    body = {"tools": tools, "generationConfig": {"topP": 0.5, "maxOutputTokens": 9}}
    path = "/v1beta/models/gemini-x:streamGenerateContent?alt=sse"
    request = api_of(path).request(json.dumps(body).encode(), path)
    assert (request.model, request.is_stream) == ("gemini-x", True)
    assert request.settings == {"top_p": 0.5, "max_tokens": 9}
    assert (request.tools, request.names_every_tool) == (("a",), False)
