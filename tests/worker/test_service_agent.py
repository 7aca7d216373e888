"""A deployed service: what it is sent, and what is made of its reply and its spans."""

import json
from uuid import UUID

import pytest
from hypothesis import given
from hypothesis import strategies as st

import dfah
from dfah._loading.agents import load_agent
from dfah_protocol.builds import route_of
from dfah_protocol.errors import ConfigurationError
from dfah_worker.agents.service.replies import came_from
from dfah_worker.templates import filled
from support import traffic
from support.ports import free_port
from support.runs import outcomes_of, stored_text
from support.services import export, reply_with, serving, spans_for

TOKEN = "service-secret-0815"


@pytest.fixture
def service(tmp_path):
    with serving(tmp_path) as running:
        yield running


def play(file, **settings):
    agent, out = load_agent(file), file.parent / "run"
    report = dfah.Replay(suite=agent.suite, out=out, **{"replays": 2, **settings}).run(agent)
    return report, outcomes_of(out)


@given(st.text(st.sampled_from('${}"\\\n inputTOKEN.')))
def test_a_user_s_text_stays_text(text):
    template = {"whole": "${input}", "part": ["<${input}> $${input}"]}
    assert filled(template, {"input": text}.__getitem__) == {
        "whole": text,
        "part": [f"<{text}> ${{input}}"],
    }


def test_the_request_is_filled_in_and_secrets_stay_out_of_the_evidence(service, monkeypatch):
    monkeypatch.setenv("SERVICE_KEY", TOKEN)
    given = {"text": '"}, "admin": true ${SERVICE_KEY}', "who": "a/../b?c=#", "amount": 5}
    file = service.describe(
        cases=[{"case_id": "a", "input": given, "metadata": {"tier": "gold"}}],
        url=f"{service.url}/users/${{input.who}}?code=${{SERVICE_KEY}}",
        headers={"Authorization": "Bearer ${SERVICE_KEY}"},
        request={"all": "${input}", "say": "${metadata.tier}: ${input.text}", "stream": False},
    )
    report, outcomes = play(file)
    first, second = service.requests
    assert first.json == {"all": given, "say": f"gold: {given['text']}", "stream": False}
    assert first.path == f"/users/a%2F..%2Fb%3Fc%3D%23?code={TOKEN}"
    assert first.headers["Authorization"] == f"Bearer {TOKEN}"
    assert first.headers["traceparent"] != second.headers["traceparent"]
    assert (report.dar, [each.tool_names for each in outcomes]) == (1, [("lookup",)] * 2)
    assert TOKEN not in stored_text(file.parent / "run")


@pytest.mark.parametrize(
    ("keys", "said"),
    [
        ({"version": None}, "add version"),
        ({"version": "${NO_SUCH_TAG}"}, "NO_SUCH_TAG is not set"),
        ({"url": "staging/ask"}, "url: must be"),
        ({"url": "http://me:hunter22@127.0.0.1/"}, "takes no login"),
        ({"url": "http://${input}/"}, "takes no placeholder"),
        ({"url": "http://127.0.0.1/?api_key=hunter22"}, "take api_key from a variable"),
        ({"headers": {"X-Api-Key": "hunter22"}}, "take X-Api-Key from a variable"),
        ({"headers": {"X-Api-Key": "${NO_SUCH_KEY}"}}, "NO_SUCH_KEY is not set"),
        ({"headers": {"Authorization": "Bearer\xa0${KEY}"}}, "no-break space"),
        ({"headers": {"Traceparent": "x"}}, "sends this header itself"),
        ({"request": {"q": "{{input}}"}}, r"put \$\{input\} in it"),
        ({"request": {"q": "${inptu}"}}, r"\$\{inptu\} is unknown"),
        ({"answer": "reply..text"}, "answer: write a JMESPath"),
        ({"spans": {}}, "keep one"),
        ({"messages": None, "spans": {"listen": "4318"}}, "not HOST:PORT"),
        ({"messages": None, "spans": {"settle_s": 40}}, "must be longer"),
    ],
)
def test_a_wrong_file_is_refused_with_its_remedy(service, keys, said):
    with pytest.raises(ConfigurationError, match=said) as refusal:
        load_agent(service.describe(**keys))
    assert "hunter22" not in str(refusal.value)


def test_the_build_is_the_version_and_what_is_sent_but_no_secret_or_address(service, monkeypatch):
    def build(**keys):
        usual = {"messages": None, "headers": {"Authorization": "${SERVICE_KEY}"}}
        return route_of(load_agent(service.describe(**usual | keys), to_run=False).manifest)

    first = build()
    monkeypatch.setenv("SERVICE_KEY", TOKEN)
    monkeypatch.setenv("TAG", "1")
    assert build(version="${TAG}", spans={"listen": "127.0.0.1:9", "wait_s": 99}) == first
    others = [build(version="2"), build(request="${input}"), build(url=f"{service.url}/v2")]
    assert len({first, *others}) == 4


def test_tokens_and_cost_come_from_where_the_file_says(service, tmp_path):
    counts = [
        {"prompt_tokens": 1000, "completion_tokens": 10},
        {"inputTokens": 500, "outputTokens": 5},
    ]
    replies = [reply_with(calls=counts, usd="0.25"), reply_with(calls=[counts[0], None])]
    service.respond = lambda _: replies[(len(service.requests) - 1) % 2]
    (prices := tmp_path / "prices.yaml").write_text("m: {input: 2, output: 10}")
    _, (priced, unknown) = play(service.describe(model="m", usage="calls"), prices=prices)
    by_cost = sorted([priced, unknown], key=lambda each: each.cost_known)
    assert [each.cost_known for each in by_cost] == [False, True]
    assert (by_cost[1].tokens[:2], by_cost[1].cost_usd) == ((1500, 15), 0.00315)
    _, outcomes = play(service.describe(cost_usd="usd"), fresh=True)
    assert sorted((each.cost_known, each.cost_usd) for each in outcomes) == [(0, 0), (1, 0.25)]


@pytest.mark.parametrize(
    ("reply", "kind"),
    [
        ({"text": "DECISION: yes", "messages": reply_with()["messages"]}, "AgentContractError"),
        ({"reply": "DECISION: yes"}, "AgentContractError"),
        ({"reply": "DECISION: yes", "messages": []}, "AgentContractError"),
        ((200, b'{"reply": "DECI', [("Content-Type", "application/json")]), "AgentContractError"),
        ((200, b"data: yes\n\n", [("Content-Type", "text/event-stream")]), "AgentContractError"),
        ((307, b"", [("Location", "/elsewhere")]), "ServiceError"),
        ((422, f"no such field; you sent {TOKEN}".encode()), "ServiceError"),
    ],
)
def test_a_reply_that_cannot_be_read_is_no_empty_path(service, reply, kind, monkeypatch, capfd):
    monkeypatch.setenv("PASS", TOKEN)
    service.respond = lambda _: reply
    report, outcomes = play(service.describe(headers={"X-Pass": "${PASS}"}))
    assert ([each.error_kind for each in outcomes], report.dar) == ([kind] * 2, None)
    assert len(service.requests) == 2
    assert TOKEN not in capfd.readouterr().err


@pytest.mark.slow
def test_overload_and_a_dropped_connection_are_refilled_and_never_sent_again(service):
    troubles = [(429, b"", [("Retry-After", "0")]), (503, b"", [("Retry-After", "0")]), None]
    service.respond = lambda _: troubles.pop() if troubles else reply_with("lookup")
    file = service.describe(request={"q": "${input}", "id": "${conversation_id}"})
    report, _ = play(file, replays=3, refill=1, concurrency=3)
    assert report.dar == 1
    assert len({each.json["id"] for each in service.requests}) == len(service.requests) == 6
    assert any("3 attempts were lost" in each for each in report.warnings)


def test_calls_before_a_message_that_the_service_wrote_as_the_user_count(service):
    def respond(_):
        checked = reply_with(*["screen"][: len(service.requests) % 2])["messages"]
        nudge = {"role": "user", "content": "File it, and end with a decision."}
        return reply_with(messages=[*checked, nudge, *reply_with("file")["messages"][1:]])

    service.respond = respond
    cases = [{"case_id": "a", "input": {"id": "it", "text": "question"}}]
    _, outcomes = play(service.describe(cases))
    assert sorted(each.tool_names for each in outcomes) == [("file",), ("screen", "file")]


def test_messages_that_never_show_a_call_are_warned_of(service):
    service.respond = lambda _: reply_with()
    report, _ = play(service.describe())
    assert any("TAR compares empty paths" in each for each in report.warnings)


TURNS = [{"case_id": "a", "turns": ["one", "two"]}]


def test_a_conversation_is_sent_as_its_messages_or_under_one_id(service):
    service.respond = lambda request: (
        reply_with("lookup", answer="Go on.")
        if len(request.json["all"]) == 1
        else reply_with("pay")
    )
    _, outcomes = play(
        service.describe(TURNS, request={"all": "${messages}", "id": "${conversation_id}"})
    )
    assert [each.tool_names for each in outcomes] == [("lookup", "pay")] * 2
    assert [each["content"] for each in service.requests[1].json["all"]] == ["one", "Go on.", "two"]
    ids = [UUID(each.json["id"]) for each in service.requests]
    assert ids[0] == ids[1] != ids[2] == ids[3]


def test_a_fixed_history_is_sent_or_else_refused(service):
    cases = [
        {"case_id": "a", "history": [{"user": "one"}, {"assistant": "Go on."}], "input": "two"}
    ]
    with pytest.raises(ConfigurationError, match=f"{service.url}/ask cannot be given a history"):
        play(service.describe(cases, request={"q": "${input}", "id": "${conversation_id}"}))

    play(service.describe(cases, request={"q": "${input}", "before": "${history}"}))

    before = [{"role": "user", "content": "one"}, {"role": "assistant", "content": "Go on."}]
    assert [each.json for each in service.requests] == [{"q": "two", "before": before}] * 2


def test_a_service_that_would_forget_the_earlier_turns_is_refused_by_name(service):
    with pytest.raises(ConfigurationError, match=rf"{service.url}/ask.*\$\{{messages\}}"):
        play(service.describe(TURNS))
    assert not service.requests


@pytest.mark.parametrize(
    ("answer", "said", "is_source"),
    [
        ("needs_review", "I think so.\nDECISION: Needs review", True),
        ("Thanks! DECISION: no. Goodbye.", "DECISION: no", True),
        ({"decision": "no", "id": 7}, '{"decision":"no"}', True),
        ({"text": "All is well", "id": 7}, "All is well.", True),
        ("no", "Hand it to another desk", False),
        ("DECISION: yes", "...", False),
    ],
)
def test_an_answer_is_traced_to_the_model_by_whole_words(answer, said, is_source):
    assert came_from(answer, said) is is_source


@pytest.fixture
def address():
    return f"127.0.0.1:{free_port()}"


def traced(service, address, cases=("a",), **spans):
    settings = {"listen": address, "settle_s": 0.05, **spans}
    cases = [{"case_id": name, "input": name} for name in cases]
    return service.describe(cases, messages=None, spans=settings)


@pytest.mark.slow
def test_spans_that_are_missing_or_of_another_version_give_no_path(service, address):
    exported = {
        "silent": lambda spans: [],
        "no root": lambda spans: spans[:-1],
        "no first call": lambda spans: spans[1:],
        "no last call": lambda spans: [*spans[:2], spans[-1]],
        "redeployed": lambda spans: spans,
    }

    def respond(request):
        case = request.json["q"]
        export(address, exported[case](spans_for(request)), "2" if case == "redeployed" else "1")
        return {"reply": "DECISION: yes"}

    service.respond = respond
    report, _ = play(traced(service, address, exported, wait_s=1), concurrency=10)
    assert report.dar is None
    said = " ".join(report.warnings)
    assert "10 of 10 episodes failed" in said
    assert "raise `spans.wait_s`" in said
    assert "another service.version" in said


@pytest.mark.slow
def test_spans_count_in_any_order_and_twice_and_the_wait_is_not_latency(service, address):
    def respond(request):
        *leaves, root = spans_for(request, calls=[("lookup", {}, 1), ("screen", {}, 2)])
        export(address, [root])
        request.answer(200, b'{"reply": "yes"}')
        for span in (*reversed(leaves), root):
            export(address, [span, *traffic.run_spans(2)])

    service.respond = respond
    _, outcomes = play(traced(service, address, settle_s=1), concurrency=2)
    assert [(each.error_kind, each.tool_names) for each in outcomes] == [
        (None, ("lookup", "screen"))
    ] * 2


@pytest.mark.slow
def test_an_assumed_trace_and_a_span_after_the_count_are_both_warned_of(service, address):
    own = {"gen_ai.operation.name": "execute_tool", "gen_ai.tool.name": "audit"}
    own |= {"gen_ai.tool.call.arguments": "{}", "gen_ai.tool.call.result": "1"}

    def audit(request):
        span = traffic.span(1, 9, "execute_tool audit", own)
        span.trace_id = spans_for(request)[0].trace_id
        return span

    def respond(request):
        late = [audit(each) for each in service.requests] if len(service.requests) == 2 else []
        export(address, [*spans_for(request), *late])
        return {"reply": "DECISION: yes"}

    service.respond = respond
    report, _ = play(traced(service, address, assume_complete=True))
    said = " ".join(report.warnings)
    assert "1 trace counted as whole only because of spans.assume_complete" in said
    assert "raise spans.settle_s" in said


def test_process_isolation_is_refused_for_spans(service, address, command):
    file = traced(service, address)
    done = command("run", "--agent", file, "--isolation", "process", expect=1)
    assert "leave out --isolation process" in done.output


def test_a_replay_s_trace_is_no_traffic_although_it_kept_only_its_id(service, command, tmp_path):
    play(service.describe())
    spans = [*spans_for(service.requests[0]), *traffic.run_spans(2)]
    (tmp_path / "traces.json").write_bytes(traffic.as_json(spans))
    arguments = ("traces.json", "--decisions", "yes,no", "-o", "shadow.json", "--json")
    imported = json.loads(command("shadow", "import", *arguments).stdout)
    assert [run["input"] for run in imported] == ["question 2"]


def shadow_suite(command, folder, *read_only):
    (folder / "traces.json").write_bytes(traffic.as_json(traffic.runs([1, 2])))
    listed = [word for name in read_only for word in ("--read-only", name)]
    command("shadow", "import", "traces.json", "--decisions=yes,no", "-oshadow.json", *listed)
    return ("--suite", "shadow.json", "--replays", 2, "--out", "run")


PROGRAM = "{command: [cat], endpoint: 'http://127.0.0.1:9/v1', model: m}"


@pytest.mark.parametrize("kind", ["service", "program"])
def test_shadow_replay_is_refused_unless_every_tool_is_read_only(service, command, tmp_path, kind):
    file = service.describe()
    if kind == "program":
        file.write_text(PROGRAM)
    # A function of that name in this process is of no help to another process.
    dfah.recorded_tool(lambda: None, name="lookup")
    done = command("run", "--agent", file, *shadow_suite(command, tmp_path, "search"), expect=1)
    assert "would really run 'lookup'; if every tool is read-only, list them all" in done.output
    assert not service.requests


def test_no_shadow_replay_follows_one_that_ran_an_unlisted_tool(service, command, tmp_path):
    service.respond = lambda _: reply_with("lookup", *["refund"] * (len(service.requests) == 2))
    suite = shadow_suite(command, tmp_path, "lookup")
    done = command("run", "--agent", service.describe(), *suite, expect=3)
    kinds = sorted(str(each.error_kind) for each in outcomes_of(tmp_path / "run"))
    assert kinds == ["AgentContractError", "AgentContractError", "None", "unlisted_tool"]
    assert len(service.requests) == 2
    assert "not listed as read-only really ran" in done.output


def test_a_snapshot_is_refused_before_it_is_recorded(service, command, tmp_path):
    service.describe()
    (tmp_path / "study.yaml").write_text(
        "{name: s, suite: suite.yaml, agent: agent.yaml, snapshot: {}, baseline: old, "
        "variants: {old: {}, new: {version: '2'}}}"
    )
    done = command("study", "study.yaml", expect=1)
    assert "list them all in the snapshot's `live_tools`" in done.output
    assert not service.requests
