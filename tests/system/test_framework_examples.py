"""The examples, on the real frameworks, against a scripted model on a loopback port."""

import json
import subprocess
import sys
import threading
from collections import Counter

import pytest

from dfah import Report
from support.chat_server import ChatServer, Reply, turns
from support.listeners import ProxyThatRefuses
from support.model_server import ModelServer
from support.processes import REPOSITORY, dfah, environment

EXAMPLES = REPOSITORY / "examples" / "existing_agents"
FRAMEWORKS = ["with_pydantic_ai", "with_langgraph", "with_openai_agents"]


class Analyst:
    """Asks for both tools at once, but skips the screening in one replay of the Grimvale alert."""

    def __init__(self):
        self._starts = Counter()
        self._lock = threading.Lock()

    def __call__(self, request):
        is_risky = "Grimvale" in request.user_text
        if request.turn:
            return f"DECISION: {'ESCALATE' if is_risky else 'DISMISS'}"
        with self._lock:
            self._starts[is_risky] += 1
            skips = is_risky and self._starts[is_risky] == 2
        screen = ("check_sanctions", {"name": "Grimvale" if is_risky else "Quokka"})
        profile = ("get_customer_profile", {"customer_id": "C-200" if is_risky else "C-100"})
        return Reply(calls=[profile] if skips else [screen, profile])


def only_reaching(model, outside):
    return {
        "OPENAI_BASE_URL": model.url,
        "OPENAI_API_KEY": "test",
        "LANGSMITH_TRACING": "false",
        "PYTHONDONTWRITEBYTECODE": "1",
        **outside.environment,
    }


@pytest.mark.parametrize("example", FRAMEWORKS)
def test_an_example_adds_at_most_five_lines(example):
    lines = (EXAMPLES / f"{example}.py").read_text().splitlines()[1:]
    added = [line for line in lines if line.endswith("# dfah")]
    assert 0 < len(added) <= 5
    assert [line for line in lines if "dfah" in line or "nstrument" in line] == added


@pytest.mark.parametrize("example", FRAMEWORKS)
def test_a_skipped_tool_is_flagged(example, tmp_path):
    with ChatServer(Analyst()) as model, ProxyThatRefuses() as outside:
        dfah(
            *("run", "--agent", f"{example}:triage", "--suite", "alerts.yaml"),
            *("--concurrency", 6, "--out", tmp_path / "run"),
            cwd=EXAMPLES,
            env=only_reaching(model, outside) | {"WHOLE_EXIT": 1},
        )
    assert outside.requests == []
    report = Report.from_json(tmp_path / "run")
    cases = {case.case_id: case for case in report.case_reports}
    assert (report.dar, report.observed_groups) == (1.0, 2)
    assert cases["A-1"].tar.strong == 1.0
    assert cases["A-2"].tar.seq == pytest.approx(2 / 3)
    assert [case.case_id for case in cases.values() if case.unanimous_with_path_change] == ["A-2"]
    paths = Counter(
        each.tool_sequence for each in report.explain_case(tmp_path / "run", "A-2").episodes
    )
    assert paths == {("check_sanctions", "get_customer_profile"): 2, ("get_customer_profile",): 1}
    # Two model calls of 10 + 5 tokens each, at the list price of gpt-4o-mini.
    assert report.total_cost_usd == pytest.approx(6 * (20 * 0.15 + 10 * 0.60) / 1e6)


BLOCKING_CALLS = """
import json, sys
import agents, pydantic_ai, dfah
import with_openai_agents
from tools import check_sanctions, get_customer_profile

agents.set_default_openai_api("responses")
pydantic_ai.Agent.instrument_all()
typed = pydantic_ai.Agent("openai:gpt-4o-mini", tools=[check_sanctions, get_customer_profile])
functions = [
    lambda alert: typed.run_sync(alert).output,
    lambda alert: agents.Runner.run_sync(with_openai_agents.agent, alert).final_output,
]
for number, function in enumerate(functions):
    out, suite = f"{sys.argv[1]}/{number}", dfah.Suite.load("alerts.yaml")
    report = dfah.Replay(suite=suite, replays=4, concurrency=4, out=out).run(
        dfah.traced_agent(function)
    )
    paths = {each.tool_sequence for each in report.explain_case(out, "A-1").episodes}
    print(json.dumps([report.observed_groups, report.tar.strong, *paths]))
"""


def test_run_sync_side_by_side_on_the_responses_api(tmp_path):
    calls = [("get_customer_profile", {"customer_id": "C-1"}), ("check_sanctions", {"name": "Q"})]
    script = turns(Reply(calls=calls), "DECISION: DISMISS")
    with ModelServer(script) as model, ProxyThatRefuses() as outside:
        done = subprocess.run(
            [sys.executable, "-c", BLOCKING_CALLS, tmp_path],
            cwd=EXAMPLES,
            env=environment(only_reaching(model, outside)),
            capture_output=True,
            text=True,
        )
    expected = [2, 1.0, ["get_customer_profile", "check_sanctions"]]
    assert list(map(json.loads, done.stdout.splitlines())) == [expected] * 2, done.stderr
    assert len(model.requests) == 32 and all("input" in each.body for each in model.requests)
    assert outside.requests == []
