"""Provider errors: chains of causes, hand-written clients, and their effect on a run."""

import shlex
import tarfile
import time
from email.utils import formatdate

import pytest
from pydantic_ai.exceptions import ModelHTTPError

from dfah.exceptions import ProviderUnavailableError, ToolExecutionError
from dfah_worker.provider_errors import ProviderFailure, provider_failure
from support.chat_server import ChatServer, Failure
from support.processes import dfah

LIMITED, DOWN = "rate_limited", "provider_unavailable"
RUN = ["run", "--agent", "support.unruly:openai_agent", "--out", "run"]


def shaped(name="Error", **attributes):
    return type(name, (Exception,), attributes)()


def caused_by(cause):
    error = RuntimeError("the agent failed")
    error.__cause__ = cause
    return error


@pytest.mark.parametrize(
    ("error", "trouble"),
    [
        (ModelHTTPError(429, "m"), ProviderFailure(LIMITED)),
        (ProviderUnavailableError(retry_after_s=3), ProviderFailure(DOWN, 3)),
        (ProviderUnavailableError(retry_after_s=float("nan")), ProviderFailure(DOWN)),
        (
            shaped(status_code=429, litellm_response_headers={"retry-after": 4}),
            ProviderFailure(LIMITED, 4),
        ),
        (ValueError({"code": 502, "message": "Upstream error"}), ProviderFailure(DOWN)),
        (tarfile.ReadError("not an archive"), None),
        (caused_by(caused_by(shaped(status_code=500))), ProviderFailure(DOWN)),
        (ExceptionGroup("", [ValueError(), shaped(status_code=429)]), ProviderFailure(LIMITED)),
        (shaped(status_code=property(lambda _self: 1 / 0)), None),
        (SystemExit(500), None),
        (TypeError("429"), None),
        (RuntimeError("Incorrect API key provided: x"), ProviderFailure(None, None, 0)),
        (caused_by(Exception("error 401: invalid x-api-key")), ProviderFailure(None, None, 0)),
        (PermissionError("HTTP 401 Unauthorized"), ProviderFailure(None, None, 0)),
        (ValueError("OPENAI_API_KEY is not set"), ProviderFailure(None, None, 0)),
        (shaped("InvalidApiKey"), ProviderFailure(None, None, 0)),
        (KeyError("OPENAI_API_KEY"), ProviderFailure(None, None, 0)),
        (KeyError("api_key"), None),
        (ValueError("account 401 made an unauthorized payment"), None),
        (TypeError("unexpected keyword argument 'api_key'"), None),
    ],
)
def test_errors_by_shape(error, trouble):
    assert provider_failure(error) == trouble


def test_retry_after_may_be_a_date_and_the_providers_clock_is_believed():
    def wait_s(**headers):
        return provider_failure(shaped(status=429, headers=headers)).retry_after_s

    assert wait_s(**{"retry-after": formatdate(1030), "date": formatdate(1000)}) == 30
    assert wait_s(**{"retry-after": formatdate(1030)}) == 0
    assert 3000 < wait_s(**{"retry-after": formatdate(time.time() + 3600, usegmt=True)}) <= 3600


def test_a_tools_own_server_error_is_behaviour_and_a_cycle_of_causes_ends():
    tool_error = ToolExecutionError()
    tool_error.__cause__ = shaped(status_code=503)
    cycle = caused_by(caused_by(None))
    cycle.__cause__.__cause__ = cycle

    assert provider_failure(caused_by(tool_error)) is None
    assert provider_failure(cycle) is None


@pytest.mark.slow
def test_five_seconds_of_429s_slow_dispatch_and_the_losses_are_counted(tmp_path):
    refused = []

    def script(_request):
        if not refused or time.monotonic() < refused[0] + 5:
            refused.append(time.monotonic())
            return Failure(429, {"Retry-After": "2"})
        return "fine"

    with ChatServer(script) as server:
        env = {"UNRULY_URL": server.url, "UNRULY_KEY": "test", "SCRIPT_CASES": 20}
        done = dfah(*RUN, "--concurrency", 8, "--refill", 4, cwd=tmp_path, env=env)

    assert "DAR=1.000 TARseq=1.000 gap=0.000 flags/100=0.0 status=complete" in done.stdout
    assert len(refused) <= 8 + 3
    assert f"{len(refused)} attempts were lost (rate_limited={len(refused)})" in done.stderr


@pytest.mark.slow
def test_a_wrong_key_stops_the_run_and_the_printed_command_completes_it(tmp_path):
    def script(request):
        return "fine" if request.headers["authorization"] == "Bearer right" else Failure(401)

    with ChatServer(script) as server:
        env = {"UNRULY_URL": server.url, "UNRULY_KEY": "wrong", "SCRIPT_CASES": 200}
        stopped = dfah(*RUN, "--concurrency", 300, cwd=tmp_path, env=env, expect=1)
        refused = len(server.requests)
        command = shlex.split(stopped.stderr.partition("continue with: ")[2].splitlines()[0])
        env["UNRULY_KEY"] = "right"
        done = dfah(*command[1:], "--concurrency", 8, cwd=tmp_path, env=env)

    assert refused <= 40
    assert "AuthenticationError, the provider refused the account (HTTP 401)" in stopped.stderr
    assert "status=complete" in done.stdout
    assert len(server.requests) == 600 + refused
