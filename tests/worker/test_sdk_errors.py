"""The errors that real clients raise against loopback servers."""

import json
import socket
import struct
from contextlib import ExitStack, contextmanager
from functools import partial

import pytest

import dfah
from dfah_worker.provider_errors import ProviderFailure, provider_failure
from support.http_stub import http_stub
from support.runs import outcomes_of
from support.scripted import make_agent
from support.sdk_clients import (
    ask_aiohttp,
    ask_anthropic,
    ask_bedrock,
    ask_gemini,
    ask_httpx,
    ask_openai,
    ask_requests,
    aws_exception_event,
)

pytestmark = pytest.mark.slow

LIMITED, DOWN = ProviderFailure("rate_limited"), ProviderFailure("provider_unavailable")
BAD_KEY, NO_CREDIT = ProviderFailure(None, None, 401), ProviderFailure(None, None, 402)
CLIENTS = [ask_openai, ask_anthropic, ask_httpx, ask_requests, ask_aiohttp, ask_bedrock, ask_gemini]
JSON = {"Content-Type": "application/json"}


def trouble_at(ask, url):
    with pytest.raises(Exception) as raised:  # noqa: B017 (each client has its own)
        ask(url)
    assert not isinstance(raised.value, (TypeError, AttributeError, ImportError)), raised.value
    return provider_failure(raised.value)


def trouble_of(ask, respond):
    with http_stub(respond) as url:
        return trouble_at(ask, url)


def answering(status, body, headers=JSON):
    encoded = body if isinstance(body, bytes) else json.dumps(body).encode()
    return lambda request: request.answer(status, encoded, headers.items())


def failing(status, headers=(), /, **error):
    return answering(status, {"error": {"message": "no", **error}}, JSON | dict(headers))


def reset(request):
    request.connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
    request.rfile.close()
    request.connection.close()


def cut_off(request):
    request.wfile.write(b'HTTP/1.1 200 OK\r\nContent-Length: 900\r\n\r\n{"id": ')


@contextmanager
def listener(*, is_full):
    """It accepts nobody. Once its queue is full, a connection is not even made."""
    with (
        socket.create_server(("127.0.0.1", 0), backlog=0 if is_full else 8) as server,
        ExitStack() as waiting,
    ):
        for _ in range(4 * is_full):
            client = waiting.enter_context(socket.socket())
            client.setblocking(False)
            client.connect_ex(server.getsockname())
        yield f"http://127.0.0.1:{server.getsockname()[1]}"


@pytest.mark.parametrize("ask", CLIENTS)
def test_statuses(ask):
    for respond, trouble in [
        (failing(429, {"Retry-After": "2"}), LIMITED._replace(retry_after_s=2)),
        (
            failing(429, {"retry-after": "2", "retry-after-ms": "1500"}),
            LIMITED._replace(retry_after_s=1.5),
        ),
        (failing(503, {"Retry-After": "soon"}), DOWN),
        (failing(529), DOWN),
        (failing(408), DOWN),
        (failing(401), BAD_KEY),
        (failing(403), ProviderFailure(None, None, 403)),
        (failing(400), None),
    ]:
        assert trouble_of(ask, respond) == trouble


@pytest.mark.parametrize("ask", CLIENTS)
def test_a_connection_that_fails_is_the_providers_and_a_slow_answer_is_not(ask):
    for respond in (lambda _request: None, reset, cut_off):
        assert trouble_of(ask, respond) == DOWN, respond
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        assert trouble_at(ask, f"http://127.0.0.1:{deaf.getsockname()[1]}") == DOWN
    with listener(is_full=True) as url:
        assert trouble_at(partial(ask, timeout=0.05), url) == DOWN
    with listener(is_full=False) as url:
        assert trouble_at(partial(ask, timeout=0.5), url) is None


def test_a_connect_timeout_is_not_taken_for_the_episodes_own(tmp_path):
    with listener(is_full=True) as url:
        agent = make_agent(lambda _case, _context: ask_aiohttp(url, timeout=0.05), cases=1)
        dfah.Replay(suite=agent.suite, out=tmp_path, replays=2, concurrency=2).run(agent)
    assert {outcome.error_kind for outcome in outcomes_of(tmp_path)} == {DOWN.kind}


GEMINI_KEY = {
    "code": 400,
    "status": "INVALID_ARGUMENT",
    "message": "API key not valid. Please pass a valid API key.",
}
GEMINI_QUOTA = {
    "code": 429,
    "status": "RESOURCE_EXHAUSTED",
    "message": "You exceeded your current quota, please check your plan and billing details.",
    "details": [{"@type": "type.googleapis.com/google.rpc.RetryInfo", "retryDelay": "34.5s"}],
}
LOW_CREDIT = "Your credit balance is too low to access the Anthropic API."


@pytest.mark.parametrize("ask", [ask_openai, ask_anthropic, ask_httpx, ask_requests, ask_gemini])
def test_what_the_body_says_goes_before_the_status(ask):
    for respond, trouble in [
        (failing(400, **GEMINI_KEY), BAD_KEY),
        (answering(400, [{"error": GEMINI_KEY}]), BAD_KEY),
        (failing(429, **GEMINI_QUOTA), LIMITED._replace(retry_after_s=34.5)),
        (answering(429, [{"error": GEMINI_QUOTA}]), LIMITED._replace(retry_after_s=34.5)),
        (answering(400, {"code": "Client error", "error": "Incorrect API key provided"}), BAD_KEY),
        (failing(400, type="invalid_request_error", message=LOW_CREDIT), NO_CREDIT),
        (failing(429, code="insufficient_quota"), NO_CREDIT),
        (failing(403, code=403, metadata={"reasons": ["violence"], "flagged_input": "x"}), None),
        (failing(403, code=403, message="m requires moderation. Your input was flagged"), None),
        (failing(400, message="Invalid enum value 'insufficient balance'"), None),
    ]:
        assert trouble_of(ask, respond) == trouble


def streaming(error, event=""):
    body = f"{event}data: {json.dumps({'type': 'error', 'error': error})}\n\n"
    return answering(200, body.encode(), {"Content-Type": "text/event-stream"})


def test_errors_in_an_openai_stream():
    for error, trouble in [
        ({"code": 429, "message": "Slow down"}, LIMITED),
        ({"code": "502", "message": "Upstream error"}, DOWN),
        ({"code": "rate_limit_exceeded", "message": "Slow down"}, LIMITED),
        ({"type": "server_error", "code": None, "message": "Sorry"}, DOWN),
        ("The engine died", DOWN),
        ({"code": "context_length_exceeded", "message": "Too long"}, None),
        ({"code": 400, "message": "Bad"}, None),
    ]:
        assert trouble_of(partial(ask_openai, stream=True), streaming(error)) == trouble, error


def test_errors_in_an_anthropic_stream():
    for name, trouble in [
        ("rate_limit_error", LIMITED),
        *((name, DOWN) for name in ("overloaded_error", "api_error", "timeout_error")),
        ("billing_error", NO_CREDIT),
        ("invalid_request_error", None),
    ]:
        respond = streaming({"type": name, "message": "no"}, "event: error\n")
        assert trouble_of(partial(ask_anthropic, stream=True), respond) == trouble, name


def test_errors_of_bedrock_in_a_stream_and_out_of_one():
    for name, trouble in [
        ("throttlingException", LIMITED),
        ("serviceUnavailableException", DOWN),
        ("internalServerException", DOWN),
        ("modelStreamErrorException", DOWN),
        ("validationException", None),
    ]:
        respond = answering(200, aws_exception_event(name, "no"), {})
        assert trouble_of(partial(ask_bedrock, stream=True), respond) == trouble, name
    throttled = answering(400, {"message": "no"}, {"x-amzn-ErrorType": "ThrottlingException"})
    assert trouble_of(ask_bedrock, throttled) == LIMITED
