"""The ready agent's limits on tool calls, and its code tool."""

import json
import sys

import pytest
import yaml

import dfah
from dfah_protocol.canonical import content_hash
from dfah_protocol.errors import ConfigurationError
from support.chat_server import ChatServer, Reply, turns
from support.processes import dfah_json, eventually, is_running
from support.runs import outcomes_of, stored_text

TOOLS = """
import asyncio
from collections import Counter

import dfah

running, most = Counter(), Counter()

async def wait(n: int):
    episode = dfah.current_episode().replay_index
    running[episode] += 1
    most[episode] = max(most[episode], running[episode])
    for _ in range(10 - n):
        await asyncio.sleep(0)
    running[episode] -= 1
    return n
"""
SUITE = {
    "suite_id": "s",
    "suite_version": "1.0.0",
    "decisions": ["keep", "swap"],
    "cases": [{"case_id": "a", "input": "Well?"}],
}
FIVE = Reply(calls=[("wait", {"n": n}) for n in range(5)])
ANSWER = "DECISION: keep"


@pytest.fixture
def server():
    with ChatServer(turns(FIVE, ANSWER)) as running:
        yield running


@pytest.fixture
def write(tmp_path, server):
    (tmp_path / "waiting_tools.py").write_text(TOOLS)
    (tmp_path / "suite.yaml").write_text(yaml.safe_dump(SUITE))
    (tmp_path / "rates.csv").write_text("4217.5")

    def write_agent(**keys):
        setup = {"endpoint": server.url, "model": "small", "tools": ["waiting_tools:wait"]}
        (tmp_path / "agent.yaml").write_text(yaml.safe_dump(setup | keys))
        return tmp_path / "agent.yaml"

    return write_agent


def replay(file, **settings):
    out = file.parent / "run"
    run = dfah.Replay(suite=file.parent / "suite.yaml", out=out, replays=2, **settings)
    run.run(dfah.load_agent(file))
    return outcomes_of(out)


def running(*codes):
    return Reply(calls=[("run_python", {"code": code}) for code in codes])


def test_one_tool_a_turn_holds_a_model_that_asks_for_more(write, server):
    outcome, _ = replay(write(one_tool_a_turn=True))
    assert (outcome.tool_names, outcome.decision) == (("wait",), "keep")
    assert all(request.body["parallel_tool_calls"] is False for request in server.requests)
    first, *others = server.requests[-1].tool_results
    assert first == "0" and [each[:7] for each in others] == ["Not run"] * 4


def test_one_tool_a_turn_sends_nothing_about_tools_to_a_model_that_has_none(write, server):
    server.script = turns(ANSWER)
    replay(write(one_tool_a_turn=True, tools=[]))
    assert "parallel_tool_calls" not in server.requests[0].body


@pytest.mark.parametrize(("limit", "most"), [(None, 5), (2, 2), (1, 1)])
def test_calls_at_once_are_limited_and_all_run_in_the_order_asked(write, server, limit, most):
    outcomes = replay(write(max_calls_at_once=limit))
    assert set(sys.modules["waiting_tools"].most.values()) == {most}
    assert server.requests[-1].tool_results == list("01234")
    for outcome in outcomes:
        hashes = [step.output_hash for step in outcome.steps()]
        assert hashes == [content_hash(n) for n in range(5)]


def test_each_setting_and_each_file_of_the_code_tool_makes_another_agent(write, tmp_path):
    def hash_of(**keys):
        return dfah.load_agent(write(**keys)).manifest.implementation_hash

    code = {"function": "run_python", "files": ["rates.csv"]}
    hashes = [hash_of(), hash_of(one_tool_a_turn=True), hash_of(max_calls_at_once=1)]
    hashes += [hash_of(tools=[code]), hash_of(tools=[code | {"timeout_s": 3}])]
    (tmp_path / "rates.csv").write_text("1")
    assert len({*hashes, hash_of(tools=[code])}) == 6
    assert hash_of(one_tool_a_turn=False, max_calls_at_once=None) == hashes[0]


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"max_calls_at_once": 0}, "max_calls_at_once"),
        ({"one_tool_a_turn": True, "settings": {"parallel_tool_calls": True}}, "contradicts"),
        ({"tools": [{"function": "run_python", "files": ["gone.csv"]}]}, "gone.csv is not a file"),
        ({"tools": [{"function": "run_python", "files": ["rates.csv"] * 2}]}, "two are named"),
        ({"tools": [{"function": "run_python", "timeout_s": 0}]}, "timeout_s"),
        ({"tools": [{"function": "waiting_tools:wait", "timeout_s": 1}]}, "only for run_python"),
    ],
)
def test_a_wrong_setting_is_named(write, keys, message):
    with pytest.raises(ConfigurationError, match=message):
        dfah.load_agent(write(**keys))


@pytest.mark.slow
def test_a_model_that_calls_no_tool_is_not_blamed_on_the_loop(write, server, tmp_path):
    server.script = turns(ANSWER)
    replay(write(tools=["run_python"]))
    assert "the model asked for none" in str(dfah_json("analyze", tmp_path / "run")["warnings"])


def test_code_is_not_run_unless_its_tool_is_listed(write, server, tmp_path):
    server.script = turns(running(f"open({str(tmp_path / 'ran')!r}, 'w')"), ANSWER)
    replay(write())
    assert "no tool named" in server.requests[-1].tool_results[0]
    assert not (tmp_path / "ran").exists()


@pytest.mark.slow
def test_what_code_prints_is_a_tool_result(write, server, tmp_path, monkeypatch):
    monkeypatch.setenv("MODEL_KEY", "hidden")
    server.script = turns(
        running("rate = float(open('rates.csv').read())\nopen('rates.csv', 'w')\nrate * 2"),
        running("import os\nprint(os.getenv('MODEL_KEY'), open('rates.csv').read(), {*'éabc'})"),
        f"It is 8,435 and not 9,999.\n{ANSWER}",
    )
    file = write(tools=[{"function": "run_python", "files": ["rates.csv"]}])
    one, other = replay(file, scorers=["unsupported_numbers"])
    doubled, seen = server.requests[-1].tool_results
    assert doubled == "8435.0" and seen.startswith("None 4217.5 {") and "é" in seen
    assert one.extras.scores == {"unsupported_numbers": 0.5}
    assert one.tool_identities == other.tool_identities
    assert "rates.csv" in json.dumps(server.requests[0].body["tools"])


@pytest.mark.slow
def test_failures_of_code_are_told_to_the_model_and_counted_by_cause(write, server, tmp_path):
    told = {
        "1 +": "syntax_error: line 1",
        "import planted_module": "missing_module: line 1: ModuleNotFoundError",
        "x = 0\n1 / x": "exception: line 2: ZeroDivisionError",
        "compile('(', 'f', 'exec')": "exception: line 1: SyntaxError",
        "while True: print('x' * 999)": "too_much_output",
        "raise SystemExit(3)": "exited: with status 3",
    }
    server.script = turns(running(*told, "raise SystemExit"), ANSWER)
    replay(write(tools=["run_python"]), tool_errors_as_steps=True)
    *errors, nothing = server.requests[-1].tool_results
    assert nothing == "" and all(map(str.__contains__, errors, told.values())), errors
    causes = {"exception": 4, "exited": 2, "missing_module": 2, "syntax_error": 2}
    assert dfah_json("analyze", tmp_path / "run")["failed_tool_calls"] == [
        {"tool": "run_python", "calls": 14, "failed": 12, "causes": causes | {"too_much_output": 2}}
    ]
    assert "planted_module" not in stored_text(tmp_path / "run")


@pytest.mark.slow
def test_code_that_runs_too_long_is_ended(write, server, tmp_path):
    pids = tmp_path / "pids"
    pids.touch()
    code = f"import os, time\nprint(os.getpid(), file=open({str(pids)!r}, 'a'))\ntime.sleep(600)"
    server.script = turns(running(code), ANSWER)
    outcome, _ = replay(write(tools=[{"function": "run_python", "timeout_s": 0.5}]))
    assert outcome.extras.failure_causes == (("run_python", "timeout"),)
    assert outcome.error_kind == "tool_capture_incomplete"
    for pid in pids.read_text().split():
        eventually(lambda pid=pid: not is_running(int(pid)))
