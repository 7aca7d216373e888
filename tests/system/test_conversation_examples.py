"""Conversations on the real frameworks and the ready agent, against a scripted model."""

import json
import re
from itertools import count

import pytest
import yaml

from dfah import Report
from support.chat_server import ChatServer, Reply
from support.listeners import ProxyThatRefuses
from support.processes import REPOSITORY, dfah
from support.runs import outcomes_of, side_by_side_of

EXAMPLES = REPOSITORY / "examples" / "conversations"


class Clerk:
    """In one replay of the three turns, it skips the policy. It knows only what it is sent."""

    def __init__(self):
        self._second_turns = count(1)

    def __call__(self, request):
        asked, messages = request.contents("user"), request.body["messages"]
        if len(asked) > 1:
            assert "kettle" in request.tool_results[0], "an earlier turn's result was lost"
        if messages[-1]["role"] == "user" and len(asked) == 1:
            return Reply(calls=[("get_order", {"order_id": "A-4471"})])
        if messages[-1]["role"] == "user" and len(asked) == 2:
            is_played = "9 days" in request.tool_results[0]
            if not (is_played and next(self._second_turns) == 2):
                return Reply(calls=[("get_policy", {})])
        order = re.search(r"A-\d+", asked[0])[0]
        return f"It is order {order}.\nDECISION: {'refund' if len(asked) > 1 else 'decline'}"


@pytest.mark.parametrize(
    "example", ["with_pydantic_ai", "with_langgraph", "with_openai_agents", "agent.yaml"]
)
def test_a_skip_in_the_second_turn_is_found(example, tmp_path):
    with ChatServer(Clerk()) as model, ProxyThatRefuses() as outside:
        agent, isolation = f"{example}:support", "none"
        if example == "agent.yaml":
            agent, isolation = tmp_path / example, "process"
            settings = yaml.safe_load((EXAMPLES / example).read_text())
            agent.write_text(yaml.safe_dump(settings | {"endpoint": model.url}))
        dfah(
            *("run", "--agent", agent, "--suite", "suite.yaml", "--scorer", "retention"),
            *("--transcripts", "--isolation", isolation, "--out", tmp_path / "run"),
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
    played, later = report.case_reports
    assert (report.dar, played.tar.seq, played.first_divergent_turn) == (1, 2 / 3, 2)
    assert (later.tar.strong, later.first_divergent_turn) == (1, None)
    # Calls of earlier turns and of the fixed history are in each request, but are no new steps.
    seen = [
        (each.decision, each.tool_names, each.turn_ends, each.tokens[0], each.extras.scores)
        for each in outcomes_of(tmp_path / "run")
    ]
    assert sorted(seen, key=lambda each: each[:3]) == [
        ("refund", ("get_order",), (1, 1, 1), 40, {"retention": 1}),
        *[("refund", ("get_order", "get_policy"), (1, 2, 2), 50, {"retention": 1})] * 2,
        *[("refund", ("get_policy",), (), 20, None)] * 3,
    ]
    transcripts = [json.loads(f.read_text()) for f in tmp_path.glob("run/transcripts/**/*.json")]
    for each in transcripts:
        assert (len(each["turns"]), len(each.get("history", ()))) in [(3, 0), (1, 4)]
        assert each["turns"][-1]["calls_so_far"] == len(each["tool_calls"])
    assert len(transcripts) == 6
    pair, usual, skipping = side_by_side_of(tmp_path / "run", played.case_id)
    assert [part for part, _ in usual] == [
        *("instructions", "user", "call", "result", "text"),
        *("user", "call", "result", "text", "user", "text"),
    ]
    assert (pair["source"], pair["first_difference"], skipping[6][0]) == ("model", 6, "text")
