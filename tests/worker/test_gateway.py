"""The gateway between a real client and a loopback server, with no program."""

import asyncio
import gzip
import json
import threading
from contextlib import asynccontextmanager

import aiohttp
import pytest
from hypothesis import given
from hypothesis import strategies as st
from yarl import URL

from dfah_worker.agents.program.gateway import Gateway, Upstream
from dfah_worker.agents.program.routes import Purpose, target_of
from dfah_worker.provider_errors import provider_failure
from support.http_stub import http_stub
from support.programs import KEY

BODY = b'{"model":  "desk-1", "messages": [{"role": "user", "content": "Hi"}]}'
USAGE = {"prompt_tokens": 7, "completion_tokens": 2, "total_tokens": 9}
EVENTS = [
    f"data: {json.dumps(event)}\n\n".encode()
    for event in (
        {"choices": [{"index": 0, "delta": {"content": "Yes"}}]},
        {"choices": [{"index": 0, "delta": {}, "finish_reason": "stop"}]},
        {"choices": [], "usage": USAGE},
    )
]


@asynccontextmanager
async def gateway_to(url):
    """Yields a function that posts with the episode's key, and the gateway."""
    upstream = Upstream(f"{url}/api/v1", KEY)
    gateway = Gateway(upstream, None, lambda call: None)
    async with upstream.get(), aiohttp.ClientSession() as client, gateway.serving() as own:

        def post(path="/chat/completions", key=gateway.key.text):
            headers = {"Authorization": f"Bearer {key}", "X-Own": "kept"} if key else {}
            return client.post(URL(own + path, encoded=True), data=BODY, headers=headers)

        yield post, gateway


def begin_stream(request):
    request.wfile.write(b"HTTP/1.1 200 OK\r\nContent-Type: text/event-stream\r\n")
    request.wfile.write(b"Transfer-Encoding: chunked\r\n\r\n")
    return lambda piece: request.wfile.write(b"%x\r\n%s\r\n" % (len(piece), piece))


def played(respond, play):
    """The traffic after `play(post, gateway)`."""

    async def main(url):
        async with gateway_to(url) as (post, gateway):
            await play(post, gateway)
        return gateway.traffic

    with http_stub(respond) as url:
        return asyncio.run(main(url))


def test_a_stream_passes_unchanged_as_it_comes_and_is_read_after_the_client_leaves():
    seen, has_left = [], threading.Event()

    def respond(request):
        seen.append((request.path, request.body, request.headers["Authorization"]))
        seen.append(request.headers["X-Own"])
        send = begin_stream(request)
        send(EVENTS[0] + EVENTS[1])
        has_left.wait(30)
        send(EVENTS[2])
        send(b"")

    async def play(post, gateway):
        async with post("/v1/chat/completions?a=b%20c") as reply:
            sent = EVENTS[0] + EVENTS[1]
            assert await reply.content.readexactly(len(sent)) == sent
        await asyncio.sleep(0.01)
        has_left.set()

    (call,) = played(respond, play).requests
    assert seen == [("/api/v1/chat/completions?a=b%20c", BODY, f"Bearer {KEY}"), "kept"]
    assert (call.reply.tokens[:2], call.error) == ((7, 2), None)


def test_a_compressed_reply_is_read_and_a_key_in_the_query_is_traded():
    choice = {"message": {"role": "assistant", "content": "Yes"}, "finish_reason": "stop"}
    answer = json.dumps({"choices": [choice], "usage": USAGE}).encode()

    def respond(request):
        headers = {"Content-Encoding": "gzip", "X-Was": str(request.path.endswith(f"?key={KEY}"))}
        request.answer(200, gzip.compress(answer), headers.items())

    async def play(post, gateway):
        async with post(f"/chat/completions?key={gateway.key.text}", key=None) as reply:
            assert (await reply.read(), reply.headers["X-Was"]) == (answer, "True")

    assert played(respond, play).requests[0].reply.text == "Yes"


def test_a_stream_that_breaks_off_breaks_for_the_client_too_and_loses_the_episode():
    async def play(post, gateway):
        async with post() as reply:
            with pytest.raises(aiohttp.ClientPayloadError):
                await reply.read()

    traffic = played(lambda request: begin_stream(request)(EVENTS[0]), play)
    assert provider_failure(traffic.lost_to()).kind == "provider_unavailable"
    assert traffic.requests[0].reply.tokens is None


def test_an_unanswered_request_may_have_cost_money_and_an_unsent_one_has_not(dead_port):
    async def play(post, gateway):
        async with post() as reply:
            assert reply.status == 502

    async def refused():
        async with gateway_to(f"http://127.0.0.1:{dead_port}") as (post, gateway):
            await play(post, gateway)
        return gateway.traffic

    for traffic, unpriced in ((played(lambda request: None, play), 1), (asyncio.run(refused()), 0)):
        assert traffic.unpriced() == unpriced
        assert provider_failure(traffic.lost_to()).kind == "provider_unavailable"


def test_a_redirect_is_followed_by_nobody():
    elsewhere = []

    async def play(post, gateway):
        async with post() as reply:
            assert (reply.status, reply.history) == (400, ())

    with http_stub(elsewhere.append) as other:
        traffic = played(lambda request: request.answer(307, b"", [("Location", other)]), play)
    assert (elsewhere, traffic.problem[0]) == ([], "endpoint_redirects")


def test_the_key_of_another_episode_is_refused():
    arrived = []

    async def play(post, gateway):
        async with gateway_to("http://127.0.0.1:1") as (_, other):
            for key in (other.key.text, None, KEY, "é"):
                async with post(key=key) as reply:
                    assert reply.status == 401

    assert (played(arrived.append, play).problem[0], arrived) == ("wrong_key", [])


def test_other_routes_are_passed_on_and_told_apart():
    async def play(post, gateway):
        for path in ("/v1/messages/count_tokens", "/embeddings", "/threads/t1/runs"):
            async with post(path) as reply:
                assert await reply.text() == "/api/v1" + path.removeprefix("/v1")

    traffic = played(lambda request: request.answer(200, request.path.encode()), play)
    assert [each.purpose for each in traffic.requests] == [Purpose.UNPRICED, Purpose.UNKNOWN]
    assert (traffic.unpriced(), traffic.exchanges()) == (2, [])


@pytest.mark.parametrize(
    ("endpoint", "path", "target"),
    [
        ("https://a/v1", "/responses", "https://a/v1/responses"),
        ("https://a/v1", "/v1/messages", "https://a/v1/messages"),
        ("https://a/anthropic", "/v1/messages", "https://a/anthropic/v1/messages"),
        (
            "https://a/v1beta/openai",
            "/chat/completions",
            "https://a/v1beta/openai/chat/completions",
        ),
        ("https://a/v1", "/v1beta/models/m:countTokens", "https://a/v1beta/models/m:countTokens"),
        ("http://v1", "/v1/messages", "http://v1/v1/messages"),
    ],
)
def test_the_version_of_an_api_is_not_doubled(endpoint, path, target):
    assert target_of(endpoint, path) == target


@given(st.lists(st.sampled_from(["/", "/", "\\", ".", "..", "%2e", "%2F", "@", "b", ":", "http:"])))
def test_no_path_leads_out_of_the_endpoint(pieces):
    if target := target_of("https://a.example/team/v1", "".join(pieces)):
        resolved = URL(URL(target).human_repr())
        assert resolved.host == "a.example" and resolved.path.startswith("/team/v1/")
