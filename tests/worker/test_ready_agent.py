"""The ready agent, against a scripted endpoint."""

import json
from collections import Counter
from itertools import count

import pytest
import yaml

import dfah
from dfah_protocol.canonical import content_hash
from support.chat_server import ChatServer, Failure, Reply, turns, usage
from support.processes import dfah_json
from support.runs import outcomes_of

TOOLS = '''
import datetime
import time

import pydantic

class Party(pydantic.BaseModel):
    name: str

class Payment(pydantic.BaseModel):
    payee: Party

def payees(payments: list[Payment], last: Payment | None = None):
    return [payment.payee.name for payment in payments]

def account(name: str, as_of: datetime.date | None = None):
    """Look up an account."""
    time.sleep(0.02)
    return {"name": name, "year": as_of and as_of.year}

async def screen(name: str):
    if name == "broken":
        raise KeyError("no such party")
    return "clear"
'''
SUITE = {
    "suite_id": "alerts",
    "suite_version": "1.0.0",
    "decisions": ["escalate", "dismiss"],
    "cases": [{"case_id": "a", "input": {"name": "planted-input"}, "metadata": {"note": "aside"}}],
}
BOTH = Reply(calls=[("account", {"name": "x", "as_of": "2024-02-01"}), ("screen", {"name": "x"})])
ANSWER = "It is clear.\nDECISION: dismiss"


@pytest.fixture
def server():
    with ChatServer(turns(BOTH, ANSWER)) as running:
        yield running


@pytest.fixture
def write_agent(tmp_path, server):
    (tmp_path / "bank_tools.py").write_text(TOOLS)
    (tmp_path / "suite.yaml").write_text(yaml.safe_dump(SUITE))

    def write(**keys):
        setup = {
            "endpoint": server.url,
            "model": "small",
            "prompt": "Triage the alert.",
            "settings": {"temperature": "0", "top_k": 5},
            "tools": ["bank_tools:account", "bank_tools:screen"],
        }
        (tmp_path / "agent.yaml").write_text(yaml.safe_dump(setup | keys))
        return tmp_path / "agent.yaml"

    return write


def replay(file, **settings):
    out = file.parent / "run"
    run = dfah.Replay(suite=file.parent / "suite.yaml", out=out, replays=2, **settings)
    return run.run(dfah.load_agent(file)), outcomes_of(out)


@pytest.mark.parametrize("stream", [False, True])
def test_it_runs_the_tools_and_attests_its_first_request(write_agent, server, stream):
    report, (outcome, _) = replay(write_agent(stream=stream))

    assert (report.dar, report.tar.strong, outcome.decision) == (1, 1, "dismiss")
    assert outcome.tool_names == ("account", "screen")
    first, second = server.requests[:2]
    assert outcome.payload_hash.hex() == content_hash(first.body)
    assert (first.body["temperature"], first.body["top_k"]) == (0, 5)
    assert "escalate, dismiss" in first.contents("system")[0]
    assert "aside" not in json.dumps(first.body)
    assert first.body["tools"][0]["function"]["parameters"]["required"] == ["name"]
    assert second.tool_results == ['{"name":"x","year":2024}', "clear"]
    details = json.loads(outcome.extras.provider_usage_json)
    assert (outcome.tokens, details["model_calls"]) == ((20, 10, 0, 0), 2)
    assert ("time_to_first_token_ms" in details) == stream


@pytest.mark.slow
@pytest.mark.parametrize("stream", [False, True])
def test_its_decision_is_read_through_reasoning_and_decoration(write_agent, server, stream):
    draft = "<think>\nDECISION: escalate\n</think>"
    decisions = {
        "**DECISION: dismiss**": "dismiss",
        f"{draft}## `DECISION: dismiss`": "dismiss",
        '```json\n{"decision": "dismiss"}\n```': "dismiss",
        f"{draft}\nI cannot tell.": None,
        "DECISION: escalate\n**DECISION: dismiss**": None,
    }
    if not stream:
        blocks = [{"type": "text", "text": text} for text in ("Clear.", "## DECISION: dismiss")]
        decisions[json.dumps(blocks)] = "dismiss"
    server.script = lambda request: Reply(
        json.loads(said) if (said := request.user_text).startswith("[") else said
    )
    file = write_agent(stream=stream)
    cases = [{"case_id": f"c{n}", "input": text} for n, text in enumerate(decisions)]
    (file.parent / "suite.yaml").write_text(yaml.safe_dump(SUITE | {"cases": cases}))
    _, outcomes = replay(file)
    assert Counter(each.decision for each in outcomes) == Counter([*decisions.values()] * 2)


@pytest.mark.parametrize(
    ("status", "kind"),
    [(429, "rate_limited"), (503, "provider_unavailable"), (401, "AuthenticationError")],
)
def test_a_failed_request_is_not_retried(write_agent, server, status, kind):
    server.script = lambda _request: Failure(status, {"Retry-After": "0"})
    _, outcomes = replay(write_agent())
    assert [outcome.error_kind for outcome in outcomes] == [kind] * 2
    assert len(server.requests) == 2


@pytest.mark.parametrize(
    ("reply", "kind", "requests"),
    [(BOTH, "turn_limit", 3), (Reply(ANSWER, finish_reason="length"), "token_limit", 1)],
)
def test_an_answer_that_is_cut_short_keeps_its_tokens(write_agent, server, reply, kind, requests):
    server.script = turns(reply)
    _, (outcome, _) = replay(write_agent(max_turns=3))
    assert (outcome.error_kind, outcome.decision) == (kind, None)
    assert (outcome.tokens[0], len(server.requests)) == (10 * requests, 2 * requests)


def test_the_model_hears_of_each_bad_call_and_may_recover(write_agent, server):
    bad = [("screen", {"name": "broken"}), ("screen", "{oops"), ("screen", {}), ("invented", {})]
    server.script = turns(Reply(calls=bad), ANSWER)
    report, (outcome, _) = replay(write_agent(), tool_errors_as_steps=True)
    assert report.observed_groups == 1
    assert [step.execution_state for step in outcome.steps()] == ["error", *["rejected"] * 3]
    told = server.requests[1].tool_results
    for text, cause in zip(
        told, ["no such party", "not a JSON", "required", "invented"], strict=True
    ):
        assert text.startswith("Error: ") and cause in text


def test_a_tool_may_take_pydantic_models(write_agent, server):
    calls = [("payees", {"payments": [{"payee": payee}]}) for payee in ({"name": "x"}, {})]
    server.script = turns(Reply(calls=calls), ANSWER)
    _, (outcome, _) = replay(write_agent(tools=["bank_tools:payees"]), tool_errors_as_steps=True)
    assert [step.execution_state for step in outcome.steps()] == ["executed", "rejected"]
    assert server.requests[1].tool_results[0] == '["x"]'


@pytest.mark.parametrize("reported", [None, {"prompt_tokens": 10}])
def test_usage_missing_in_one_turn_leaves_the_cost_unknown(write_agent, server, tmp_path, reported):
    server.script = turns(BOTH, Reply(ANSWER, usage=reported))
    (tmp_path / "prices.yaml").write_text("small: {input: 1, output: 1}")
    _, outcomes = replay(write_agent(), prices=tmp_path / "prices.yaml")
    assert not any(outcome.cost_known for outcome in outcomes)


def test_only_the_named_key_is_sent(write_agent, server, monkeypatch):
    for name in ("API_KEY", "ADMIN_KEY", "ORG_ID", "PROJECT_ID"):
        monkeypatch.setenv(f"OPENAI_{name}", "meant-for-another-host")
    replay(write_agent())
    assert "meant-for" not in str([request.headers for request in server.requests])


@pytest.mark.parametrize(
    ("keys", "complaint"),
    [
        ({"api_key_env": "UNSET_KEY"}, r"line \d+: api_key_env: the variable UNSET_KEY is not set"),
        ({"api_key_env": "sk-planted-secret"}, "not the key itself"),
        ({"api_key": "planted-secret"}, "did you mean 'api_key_env'"),
        ({"endpoint": "http://me:planted-secret@127.0.0.1/v1"}, "no login"),
        ({"endpoint": "127.0.0.1:8080"}, "must be a URL"),
        ({"settings": {"extra_body": {"top_k": 3}}}, "directly under settings"),
        ({"settings": {"n": 3}}, "cannot hold 'n'"),
        ({"settings": {"temperature": "warm"}}, "temperature"),
        ({"tools": ["bank_tools:acount"]}, r"tools\[0\]: module 'bank_tools' has no 'acount'"),
        ({"tools": ["bank_tools:screen"] * 2}, "already registered"),
        ({"max_turns": 0}, "max_turns"),
    ],
)
def test_a_bad_file_is_refused_without_repeating_a_secret(write_agent, keys, complaint):
    with pytest.raises(dfah.ConfigurationError, match=complaint) as refusal:
        dfah.load_agent(write_agent(**keys))
    assert "planted-secret" not in str(refusal.value)


def test_the_manifest_pins_the_prompt_and_the_code_of_the_tools(write_agent, tmp_path):
    def identity(**keys):
        return dfah.load_agent(write_agent(**keys)).manifest.hash

    plain = identity()
    assert identity() == plain
    assert len({plain, identity(prompt="Other."), identity(max_turns=2), identity(tools=[])}) == 4
    (tmp_path / "bank_tools.py").write_text(TOOLS.replace("clear", "listed"))
    assert identity() != plain


def test_the_command_prices_the_run_and_stores_no_content(write_agent, server, tmp_path):
    answers = count()
    server.script = lambda _request: Reply(
        f"DECISION: {'escalate' if next(answers) == 1 else 'dismiss'}",
        usage=usage(1000, 200, cached=900, reasoning=150),
    )
    (tmp_path / "prices.yaml").write_text("small: {input: 2, cached_input: 0.20, output: 10}")
    file = write_agent(api_key_env="BANK_KEY", suite="suite.yaml")
    flags = ["--agent", file, "--prices", tmp_path / "prices.yaml", "--out", tmp_path / "run"]
    report = dfah_json("run", *flags, env={"BANK_KEY": "planted-secret"})

    assert report["dar"] == pytest.approx(2 / 3)
    assert report["total_cost_usd"] == pytest.approx(3 * 0.00238)
    assert server.requests[0].headers["authorization"] == "Bearer planted-secret"
    stored = [file.read_bytes() for file in (tmp_path / "run").rglob("*.json")]
    stored.append(repr(outcomes_of(tmp_path / "run")).encode())
    assert not any(b"planted" in each or b"Triage" in each for each in stored)


def test_a_worker_serves_a_suite_that_it_was_not_started_with(write_agent, fleet, tmp_path):
    file = write_agent(api_key_env="BANK_KEY")
    fleet.coordinator()
    fleet.worker(agent=file, env={"BANK_KEY": "only-the-worker-has-it"})
    flags = ["--agent", file, "--suite", tmp_path / "suite.yaml", "--wait"]
    assert fleet.json("submit", *flags)["tar"]["strong"] == 1


def test_a_call_asked_for_beside_another_did_not_wait_for_it(write_agent, server):
    # `screen` never yields, so it has ended when `account` starts. The model has not seen that.
    server.script = turns(Reply(calls=BOTH.calls[::-1]), ANSWER)
    report, _ = replay(write_agent())

    policy = dfah.GatePolicy(rules=[{"require": "screen", "before": "account"}])
    assert "without waiting for screen" in dfah.Gate(policy).evaluate(report).checks[-1].detail


def test_a_runaway_passes_its_reservation_by_one_request_at_most(tmp_path, server, write_agent):
    server.script = turns(Reply(calls=[("screen", {"name": "x"})], usage=usage(100, 50)))
    (tmp_path / "prices.yaml").write_text("small: {input: 1000, output: 2000}")
    agent = dfah.load_agent(write_agent(suite="suite.yaml"))
    limits = {"prices": tmp_path / "prices.yaml", "estimated_max_episode_cost_usd": 0.5}
    dfah.Replay(suite=agent.suite, replays=2, out=tmp_path / "run", **limits).run(agent)

    assert len(server.requests) == 2 * 3
    assert [(each.error_kind, each.cost_usd) for each in outcomes_of(tmp_path / "run")] == [
        ("cost_limit", pytest.approx(0.6))
    ] * 2
