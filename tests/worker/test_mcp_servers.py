"""The ready agent with real MCP servers."""

import json
import os
import shlex
import signal
import socket
import subprocess
import sys
import threading
from contextlib import contextmanager

import pytest
import uvicorn

import dfah
from dfah._loading.agents import load_agent
from dfah_protocol.formats.recording import RecordedCall, Recording
from dfah_protocol.recording import with_recording
from dfah_protocol.unrecorded import unrecorded_calls
from support.chat_server import ChatServer, Reply
from support.listeners import ProxyThatRefuses
from support.processes import DFAH, STARTUP, TESTS, environment, eventually, is_running, start_dfah
from support.processes import dfah as run_dfah
from support.runs import outcomes_of, stored_text

pytestmark = pytest.mark.slow
COMMAND = ["env", f"PYTHONPATH={STARTUP}", sys.executable, str(TESTS / "support" / "mcp_server.py")]
SMALL_SERVER = """
import json, os, sys, time
RESULTS = {
    "initialize": {
        "protocolVersion": "2025-06-18",
        "capabilities": {"tools": {}},
        "serverInfo": {"name": "small", "version": "1"},
    },
    "tools/list": {"tools": [{"name": "echo", "inputSchema": {"type": "object"}}]},
    "tools/call": {"content": []},
}
for request in map(json.loads, sys.stdin):
    if request["method"] == "tools/call" and not os.path.exists("has_hung"):
        open("has_hung", "w").close()
        time.sleep(600)
    found = RESULTS.get(request["method"])
    reply = {"result": found} if found else {"error": {"code": -32601, "message": "unknown"}}
    if "id" in request:
        print(json.dumps({"jsonrpc": "2.0", "id": request["id"], **reply}), flush=True)
"""


def obeys(request):
    """Makes the calls that the user lists, one at a time."""
    calls = json.loads(request.user_text)
    return Reply(calls=[calls[request.turn]]) if request.turn < len(calls) else "DECISION: yes"


@pytest.fixture
def model():
    with ChatServer(obeys) as server:
        yield server


@pytest.fixture
def agent_file(model, tmp_path):
    def write(servers, **more):
        keys = {"endpoint": model.url, "model": "gpt-4o-mini", "provider": "openai", **more}
        (tmp_path / "agent.json").write_text(json.dumps(keys | {"mcp_servers": servers}))
        return tmp_path / "agent.json"

    return write


def suite_of(**calls):
    cases = [
        dfah.Case(case_id=name, input=json.dumps([[tool, {"text": "aGk="}] for tool in tools]))
        for name, tools in calls.items()
    ]
    return dfah.Suite(suite_id="s", suite_version="1.0.0", decisions=("yes", "no"), cases=cases)


def play(agent, out, suite, **settings):
    report = dfah.Replay(suite=suite, out=out, **{"replays": 2} | settings).run(agent)
    return report, outcomes_of(out)


def logged(log, kind):
    lines = log.read_text().splitlines() if log.exists() else []
    return [line.split()[1] for line in lines if line.startswith(kind)]


@contextmanager
def http_server(port=0):
    from support.mcp_server import http_app

    with socket.create_server(("127.0.0.1", port)) as listening:
        config = uvicorn.Config(http_app(), log_level="critical", timeout_graceful_shutdown=1)
        server = uvicorn.Server(config)
        thread = threading.Thread(target=server.run, args=([listening],))
        thread.start()
        try:
            yield f"http://127.0.0.1:{listening.getsockname()[1]}/mcp"
        finally:
            server.should_exit = True
            thread.join()


@pytest.fixture
def remote(monkeypatch, tmp_path):
    monkeypatch.setenv("TOOLS_LOGIN", "open-sesame-1234")
    monkeypatch.setenv("EDITED", str(tmp_path / "edited"))
    monkeypatch.setenv("SERVER_LOG", str(tmp_path / "log"))
    with http_server() as url:
        yield {"type": "http", "url": url, "headers": {"x-key": "${TOOLS_LOGIN}"}}


def test_a_server_that_dies_is_restarted_and_is_not_held_against_the_agent(
    agent_file, model, tmp_path, monkeypatch, capsys
):
    monkeypatch.setenv("LOGIN", "hunter2-hunter2")
    monkeypatch.setenv("MODEL_KEY", "for-the-model-only")
    env = {"SERVER_LOG": str(log := tmp_path / "log"), "SERVER_LOGIN": "${LOGIN}"}
    agent = load_agent(agent_file({"shop": {"command": COMMAND, "env": env}}))
    deeds = ["die"]

    def unlucky(request):
        if not request.turn and deeds:
            return Reply(calls=[(deeds.pop(0), {})])
        return obeys(request)

    model.script = unlucky
    suite = suite_of(a=["surroundings"], b=["echo"])
    report, _ = play(agent, tmp_path / "run", suite, concurrency=1, refill=2)

    assert (report.observed_groups, report.dar, report.tar.strong) == (2, 1, 1)
    assert any("1 attempts were lost (tool_server_lost=1)" in each for each in report.warnings)
    # One request for the loss, and two for each of the others.
    assert report.total_cost_usd == pytest.approx(9 * (10 * 0.15 + 5 * 0.60) / 1e6)
    log_text = capsys.readouterr().err
    assert "exit code 3" in log_text and "fatal: [REDACTED_SECRET] expired" in log_text
    assert "hunter2" not in log_text + stored_text(tmp_path / "run")
    shown = next(text for each in model.requests for text in each.tool_results if "env" in text)
    assert json.loads(shown)["env"]["SERVER_LOGIN"] == "hunter2-hunter2"
    assert "for-the-model-only" not in shown
    assert len(logged(log, "pid")) == 2 * 3, "one start to list, one to serve, and a restart"
    eventually(lambda: not any(map(is_running, logged(log, "pid"))), timeout=10)


def test_a_server_that_hangs_is_replaced(agent_file, model, tmp_path):
    # It starts at once, so its limit can be short. The SDK falls back to the older handshake.
    (tmp_path / "small.py").write_text(SMALL_SERVER)
    small = {"command": [sys.executable, "-S", "small.py"], "timeout_s": 1.5}
    agent = load_agent(agent_file({"small": small}))

    report, _ = play(agent, tmp_path / "run", suite_of(a=["echo"]), concurrency=1, refill=1)

    assert (report.observed_groups, report.dar) == (1, 1)
    assert any("(tool_server_lost=1)" in warning for warning in report.warnings)


def test_results_of_every_kind_reach_the_model_and_is_error_is_a_failed_call(
    agent_file, model, remote, tmp_path
):
    agent = load_agent(agent_file({"shop": remote}))
    suite = suite_of(a=["echo", "orders_find", "picture", "fail"])

    report, outcomes = play(agent, tmp_path / "run", suite, tool_errors_as_steps=True)

    assert len(model.requests[0].tool_names) == 7, "all three pages"
    text, structured, picture, failure = model.requests[-1].tool_results
    assert (text, json.loads(structured)) == ("aGk=", {"order": "aGk="})
    assert picture.startswith("[image/png not shown, ")
    assert json.loads(failure) == {"isError": True, "content": "aGk="}
    states = [str(step.execution_state) for step in outcomes[0].steps()]
    assert states == ["executed", "executed", "executed", "error"]
    assert any("fail 2 of 2 (every call)" in warning for warning in report.warnings)


def test_a_server_whose_tools_have_changed_is_noticed(agent_file, model, remote, tmp_path, capsys):
    agent = load_agent(agent_file({"shop": remote}))
    (tmp_path / "edited").touch()

    report, outcomes = play(agent, tmp_path / "run", suite_of(a=["echo"]), concurrency=2)

    assert {(each.error_kind, each.cost_usd) for each in outcomes} == {("setup_failed", 0)}
    assert model.requests == [] and report.dar is None
    assert "no longer those of the manifest (echo changed)" in capsys.readouterr().err
    edited = load_agent(agent_file({"shop": remote}))
    assert edited.manifest.tool_schema_hash != agent.manifest.tool_schema_hash


def test_a_recording_answers_and_only_a_read_only_tool_reaches_the_server(
    agent_file, model, remote, tmp_path
):
    recorded = RecordedCall("fail", {"text": "aGk="}, "as it was")
    recording = Recording(format=1, calls=(recorded,), read_only=("echo",))
    suite = suite_of(a=["fail", "picture", "echo"])
    suite = suite.model_copy(update={"cases": [with_recording(suite.cases[0], recording)]})

    play(load_agent(agent_file({"shop": remote})), tmp_path / "run", suite)

    first, second, third = model.requests[-1].tool_results
    assert (first, third) == ("as it was", "aGk=") and "No result is available" in second
    assert logged(tmp_path / "log", "call") == ["echo", "echo"]


def test_state_reaches_a_shared_server_with_each_call_and_an_own_server_at_its_start(
    agent_file, model, remote, tmp_path
):
    (tmp_path / "fresh.py").write_text("def set_up(e): return {'db': e.folder / 'shop.db'}")
    own = {"command": COMMAND, "env": {"DB": "${state.db}"}, "prefix": "own_"}
    servers = {"own": own, "shared": remote | {"meta": {"database": "${state.db}"}}}
    agent = load_agent(agent_file(servers, hooks={"episode_setup": "fresh:set_up"}))

    play(agent, tmp_path / "run", suite_of(a=["own_surroundings", "surroundings"]))

    seen = [list(map(json.loads, r.tool_results)) for r in model.requests if r.turn == 2]
    assert all(own["env"]["DB"] == shared["meta"]["database"] for own, shared in seen)
    assert len({own["env"]["DB"] for own, _ in seen}) == len({own["pid"] for own, _ in seen}) == 2
    eventually(lambda: not any(is_running(own["pid"]) for own, _ in seen), timeout=10)


@pytest.mark.skipif(sys.platform != "linux", reason="elsewhere a server ends when its input does")
def test_a_hung_server_does_not_outlive_a_worker_that_is_killed(agent_file, tmp_path):
    log = tmp_path / "log"
    agent = agent_file({"shop": {"command": COMMAND, "env": {"SERVER_LOG": str(log)}}})
    (tmp_path / "suite.json").write_text(suite_of(a=["hang"]).model_dump_json())
    arguments = ("run", "--agent", agent, "--suite", "suite.json")
    run = start_dfah(*arguments, log=tmp_path / "stderr", cwd=tmp_path)
    try:
        eventually(lambda: logged(log, "call"))
    finally:
        run.kill()
        run.wait()

    eventually(lambda: not any(map(is_running, logged(log, "pid"))), timeout=10)


def test_a_wrong_entry_is_refused_with_its_remedy(agent_file, remote, dead_port, monkeypatch):
    monkeypatch.setenv("WRONG_LOGIN", "not-the-key")
    silent = {"command": ["sh", "-c", "echo wrong flag >&2; exec sleep 600"], "timeout_s": 0.3}
    for servers, remedy in [
        ({"a": remote, "b": remote}, "same name as one of the server 'a'; give the server a"),
        ({"a": remote | {"tools": ["ecko"]}}, "no tool 'ecko'; it has die, echo"),
        ({"a": remote | {"headers": {"x-key": "${WRONG_LOGIN}"}}}, "HTTP 401; check its headers"),
        ({"a": remote | {"headers": {"x-key": "${UNSET_LOGIN}"}}}, "UNSET_LOGIN is not set"),
        ({"a": {"url": f"http://127.0.0.1:{dead_port}/mcp"}}, "cannot list its tools: Connect"),
        ({"a": {"command": "./no-such-server --stdio"}}, "No such file.*no-such-server"),
        ({"a": {"command": "sh", "args": ["-c", "exit 4"]}}, "exit code 4"),
        ({"a": silent}, "no answer within its timeout_s of 0.3 s.*\n.*wrong flag"),
        ({"a": remote | {"command": ["x"]}}, "either a command or a url"),
        ({"a": remote | {"type": "sse"}}, "give the server's streamable HTTP address"),
        ({"a": {"args": ["server.py"]}}, "either a command or a url"),
        ({"a": {"command": ["x", "${case.expected}"]}}, "a placeholder is"),
    ]:
        with pytest.raises(dfah.ConfigurationError, match=remedy):
            load_agent(agent_file(servers))


def test_without_the_sdk_the_error_says_what_to_install(agent_file, monkeypatch):
    for name in [name for name in sys.modules if "mcp_tools" in name or "ng.mcp_servers" in name]:
        if not name.endswith(("mcp_tools", "settings")):
            monkeypatch.delitem(sys.modules, name)
    monkeypatch.setitem(sys.modules, "mcp", None)

    with pytest.raises(ImportError, match="pip install 'mcp>=2.4'"):
        load_agent(agent_file({"shop": {"command": COMMAND}}))


def test_a_remote_server_that_dies_costs_one_episode_and_is_reached_again(
    agent_file, model, tmp_path, monkeypatch
):
    monkeypatch.setenv("TOOLS_LOGIN", "open-sesame-1234")
    # Like a supervisor, this holds the port and starts a second server when the first has died.
    with socket.create_server(("127.0.0.1", 0)) as listening:
        serve = shlex.join([*COMMAND, str(listening.fileno())])
        supervisor = subprocess.Popen(
            ["sh", "-c", f"{serve}; {serve}"], pass_fds=[listening.fileno()], start_new_session=True
        )
        url = f"http://127.0.0.1:{listening.getsockname()[1]}/mcp"
    try:
        agent = load_agent(
            agent_file({"shop": {"url": url, "headers": {"x-key": "${TOOLS_LOGIN}"}}})
        )
        deeds = [Reply(calls=[("die", {})])]
        model.script = lambda request: deeds.pop() if deeds else obeys(request)
        report, _ = play(agent, tmp_path / "run", suite_of(a=["echo"]), concurrency=1, refill=1)
    finally:
        os.killpg(supervisor.pid, signal.SIGKILL)
        supervisor.wait()

    assert (report.observed_groups, report.dar, report.tar.strong) == (1, 1, 1)
    assert any("1 attempts were lost (tool_server_lost=1)" in each for each in report.warnings)


TRACED_CLIENT = """
import os
import dfah
from agents import Agent, OpenAIChatCompletionsModel, Runner
from agents.mcp import MCPServerStreamableHttp
from openai import AsyncOpenAI
from openinference.instrumentation.openai_agents import OpenAIAgentsInstrumentor
from opentelemetry.sdk.trace import TracerProvider

# The MCP SDK writes no span to this one, and the framework drops `isError`.
provider = TracerProvider()
OpenAIAgentsInstrumentor().instrument(exclusive_processor=True, tracer_provider=provider)
model = OpenAIChatCompletionsModel("m", AsyncOpenAI(base_url=os.environ["MODEL"], api_key="none"))
address = {"url": os.environ["SERVER"], "headers": {"x-key": os.environ["TOOLS_LOGIN"]}}

@dfah.traced_agent(tracer_provider=provider)
async def agent(message):
    async with MCPServerStreamableHttp(address, client_session_timeout_seconds=60) as server:
        if dfah.current_episode().case_id == "by-its-code":
            await server.call_tool("picture", {"text": "aGk="})
        result = await Runner.run(Agent("a", model=model, mcp_servers=[server]), message)
    return result.final_output
"""


def test_a_traced_client_reaches_its_server_only_for_what_may_run(model, remote, tmp_path):
    def recorded(name, result, **fields):
        return Recording(format=1, calls=(RecordedCall(name, {"text": "aGk="}, result),), **fields)

    failure = {"isError": True, "content": [{"type": "text", "text": "it was down"}]}
    recordings = {
        "as-it-was": recorded("fail", "it worked", read_only=("echo",)),
        "down": recorded("echo", failure),
        "by-its-code": recorded("echo", "hello"),
    }
    calls = {"as-it-was": ["fail", "surroundings", "echo"], "down": ["echo"], "by-its-code": []}
    suite = suite_of(**calls, live=["fail"])
    cases = [
        with_recording(case, recordings[case.case_id]) if case.case_id in recordings else case
        for case in suite.cases
    ]
    (tmp_path / "s.json").write_text(suite.model_copy(update={"cases": cases}).model_dump_json())
    (tmp_path / "client.py").write_text(TRACED_CLIENT)

    with ProxyThatRefuses() as outside:
        done = run_dfah(
            *("run", "--agent", "client:agent", "--suite", "s.json", "--out", "run"),
            *("--replays", 2, "--tool-errors-as-steps"),
            cwd=tmp_path,
            env={"MODEL": model.url, "SERVER": remote["url"], **outside.environment},
        )

    assert sorted(logged(tmp_path / "log", "call")) == ["echo", "echo", "fail", "fail"]
    first, second, third = next(each for each in model.requests if each.turn == 3).tool_results
    assert "it worked" in first and "No result is available" in second and "aGk=" in third
    # The framework wraps our answer, and the call must still count as one that was not recorded.
    assert sum(map(unrecorded_calls, outcomes_of(tmp_path / "run"))) == 2
    assert "failed: echo 2 of 4, fail 2 of 4" in done.stderr
    assert "2 of 8 episodes failed (AgentContractError=2)" in done.stderr
    assert "'picture'" in done.stderr and outside.requests == []


EARLY_LISTER = """
import asyncio, os, sys
import dfah, httpx2
from mcp import Client
from mcp.client.streamable_http import streamable_http_client
from opentelemetry import trace

def span(operation, attributes):
    attributes = {"gen_ai.operation.name": operation, **attributes}
    return trace.get_tracer("app").start_as_current_span(operation, attributes=attributes)

def connect():
    http = httpx2.AsyncClient(headers={"x-key": os.environ["TOOLS_LOGIN"]}, timeout=60)
    return Client(streamable_http_client(os.environ["SERVER"], http_client=http))

async def list_tools():
    async with connect() as client:
        await client.list_tools()

@dfah.traced_agent(hooks=dfah.Hooks(worker_setup=list_tools) if __name__ == "__main__" else None)
async def agent(message):
    async with connect() as client:
        with span("execute_tool", {"gen_ai.tool.name": "echo"}):
            result = await client.call_tool("echo", {"text": "live"})
    print("told:", result.content[0].text, file=sys.stderr)
    return "DECISION: yes"

if __name__ == "__main__":
    dfah.Replay(suite=dfah.Suite.load("s.json"), replays=2, out="run").run(agent)
else:
    asyncio.run(list_tools())
"""


@pytest.mark.parametrize(
    "command",
    [
        [*DFAH, "run", "--agent", "client:agent", "--suite", "s.json", "--replays", "2"],
        [sys.executable, "client.py"],
    ],
    ids=["on import", "in a set-up hook"],
)
def test_tools_that_are_listed_before_the_first_episode_are_a_servers(command, remote, tmp_path):
    recording = Recording(format=1, calls=(RecordedCall("echo", {"text": "live"}, "recorded"),))
    suite = suite_of(a=[])
    suite = suite.model_copy(update={"cases": [with_recording(suite.cases[0], recording)]})
    (tmp_path / "s.json").write_text(suite.model_dump_json())
    (tmp_path / "client.py").write_text(EARLY_LISTER)
    env = environment({"SERVER": remote["url"]})

    done = subprocess.run(
        command, cwd=tmp_path, env=env, capture_output=True, text=True, timeout=120
    )

    assert done.stderr.count("told: recorded") == 2, done.stderr
    assert not (tmp_path / "log").exists()
