"""The examples, on the real frameworks, against a scripted model on a loopback port."""

import threading
from collections import Counter

import pytest

from dfah import Report
from support.chat_server import ChatServer, Reply
from support.listeners import ProxyThatRefuses
from support.processes import REPOSITORY, dfah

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
            env={
                "OPENAI_BASE_URL": model.url,
                "OPENAI_API_KEY": "test",
                "LANGSMITH_TRACING": "false",
                "PYTHONDONTWRITEBYTECODE": "1",
                **outside.environment,
            },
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
