"""Later turns of production's conversations, and answers in free text, as shadow cases."""

import json
from dataclasses import replace
from pathlib import Path

import pytest
import yaml
from click.testing import CliRunner

import dfah
from dfah._shadow.launch import _history_refusal
from dfah._shadow.settings import case_rules
from dfah.cli import cli
from dfah_protocol.recording import recording_of
from dfah_protocol.records.suite import is_free_text
from dfah_storage.plans import read_inputs
from dfah_worker.agents.served import ServedAgent
from support import sessions
from support.chat_server import ChatServer, Reply
from support.processes import DATA
from support.streams import HOUR, World
from support.traffic import as_protobuf, runs, span
from support.user_modules import forget_modules_of_the_test  # noqa: F401

LABELS = ("--decisions", "resolved,escalated")
SESSION = DATA / "sessions/pydantic_ai_session.pb.gz"
TURNS = [
    ("I am {}", ["find_order"], ""),
    ("Refund it", ["find_order", "refund"], "uata"),
    ("Thanks", [], "uatauatta"),
]


@pytest.fixture(autouse=True)
def in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("REAL_CALLS", str(tmp_path / "real-calls"))


def dfah_(*arguments):
    return CliRunner().invoke(cli, list(map(str, arguments)), catch_exceptions=False)


def imported(traces, *flags):
    if not isinstance(traces, Path):
        Path("traces.pb").write_bytes(as_protobuf(traces))
        traces = "traces.pb"
    done = dfah_("shadow", "import", traces, "-o", "suite.yaml", *flags)
    return done.output, dfah.Suite.load("suite.yaml").cases if done.exit_code == 0 else ()


def gist(case):
    names = [call.name for call in recording_of(case).calls]
    return case.input, names, "".join(message["role"][0] for message in case.history)


@pytest.mark.parametrize("grouping", ["turns", "session"])
@pytest.mark.parametrize("framework", ["pydantic_ai", "langgraph", "openai_agents"])
def test_each_turn_is_a_case_with_its_history_and_only_its_own_calls(framework, grouping):
    said, cases = imported(DATA / f"sessions/{framework}_{grouping}.pb.gz", *LABELS)
    expected = [(text.format(who), *rest) for who in ("Ada", "Bo") for text, *rest in TURNS]
    assert sorted(map(gist, cases)) == sorted(expected)
    assert {"turns": "traces=6 cases=6", "session": "traces=2 turns=6 cases=6"}[grouping] in said
    assert "4 cases with a history" in said and "4 cases in free text" in said
    assert [case.input for case in cases if not is_free_text(case)] == ["Thanks"] * 2
    assert {recording_of(case).weight for case in cases} == {1}
    last = next(case for case in cases if case.input == "Thanks")
    *_, asked, _found, refunded, answer = last.history
    assert asked["tool_calls"][1]["id"] == refunded["tool_call_id"]
    assert (refunded["content"], answer["content"]) == ("refunded", "It is refunded.")


def test_history_is_redacted_and_first_turns_can_be_taken_alone():
    Path("hooks.py").write_text("def clean(text):\n    return text.replace('Ada', '[name]')\n")
    _, cases = imported(SESSION, "--redact", "hooks:clean")
    written = Path("suite.yaml").read_text()
    assert "Ada" not in written and "I am [name]" in written
    assert len(cases) == 6 and all(map(is_free_text, cases))
    said, first = imported(SESSION, "--first-turns")
    assert "4 turns skipped, continued_conversation" in said
    assert [recording_of(case).weight for case in first if not case.history] == [3, 3]


@pytest.mark.slow
@pytest.mark.parametrize(("flags", "decision"), [(LABELS, 1), ((), None)])
def test_replays_get_productions_history_and_run_no_tool(flags, decision):
    def skips_bos_refund(request):
        reply = sessions.script(request)
        is_bos = request.user_text == "I am Bo" and isinstance(reply, Reply)
        return Reply(calls=reply.calls[:1]) if is_bos else reply

    _, cases = imported(SESSION, *flags)
    Path("shop.py").write_text("from support.sessions import find_order, refund\n")
    with ChatServer(skips_bos_refund) as server:
        agent = {"endpoint": server.url, "model": "m", "tools": ["shop:find_order", "shop:refund"]}
        Path("agent.yaml").write_text(yaml.safe_dump(agent))
        done = dfah_("run", "--agent", "agent.yaml", "--suite", "suite.yaml", "--out", "run")
    assert done.exit_code == 0, done.output
    found = json.loads(dfah_("analyze", "run", "--json").stdout)["production"]
    assert (found["cases_compared"], found["path"]["point"]) == (6, pytest.approx(5 / 6))
    assert (found["decision"] and found["decision"]["point"]) == decision
    (differing,) = found["differing_cases"]
    case = next(case for case in cases if case.case_id == differing["case_id"])
    assert (case.input, case.history[0]["content"]) == ("Refund it", "I am Bo")
    assert (differing["decision"], differing["production_decision"]) == (None, None)
    assert not Path("real-calls").exists()
    assert dfah_("analyze", "run", "--report", "page.html").exit_code == 0
    assert "free text" in Path("page.html").read_text()


def test_an_agent_that_takes_no_history_is_refused_by_name():
    imported(SESSION, *LABELS, "--read-only", "find_order,refund")
    source = "import dfah\n@dfah.traced_agent\ndef forgetful(message):\n    raise SystemExit\n"
    Path("app.py").write_text(source)
    done = dfah_("run", "--agent", "app:forgetful", "--suite", "suite.yaml", "--out", "run")
    assert done.exit_code != 0 and "forgetful cannot be given a history" in done.output


def says(role, text):
    return {"role": role, "content": text}


def chat(position, given, answer="ok", *, parent=1, number=1, **attributes):
    messages = {"input": given, "output": [says("assistant", answer)]}
    attributes |= {f"gen_ai.{side}.messages": each for side, each in messages.items()}
    return span(
        number, position, "chat", {"gen_ai.operation.name": "chat", **attributes}, parent=parent
    )


def session(*texts, kept=99, number=1):
    """Of a program with no framework. It keeps so many messages of the history."""
    spans, history = [span(number, 1, "session", {}, parent=None)], []
    for position, text in enumerate(texts, 2):
        history = [*history[-kept:], says("user", text)]
        spans.append(chat(position, history, f"on {text}", number=number))
        history.append(says("assistant", f"on {text}"))
    return spans


ROOT = span(1, 1, "request", {}, parent=None)
EARLIER = [says("user", "hi"), says("assistant", "hello")]
NOW = says("user", "now")
CALL = {"type": "tool_call", "id": "1", "name": "a", "arguments": {}}


def test_a_trimmed_history_is_the_one_that_production_had():
    _, cases = imported(session("one", "yes", "yes", "four", kept=2))
    assert [(case.input, [m["content"] for m in case.history]) for case in cases] == [
        ("one", []),
        ("yes", ["one", "on one"]),
        ("yes", ["yes", "on yes"]),
        ("four", ["yes", "on yes"]),
    ]


def test_a_guard_that_sees_only_the_newest_message_hides_no_history():
    guard = chat(2, [says("system", "guard"), NOW])
    _, (case,) = imported([ROOT, guard, chat(3, [says("system", "help"), *EARLIER, NOW])])
    assert list(map(dict, case.history)) == EARLIER


def test_a_call_between_turns_that_could_be_eithers_makes_no_case():
    title = chat(3, [says("system", "title"), says("user", "name this")])
    said, _ = imported([ROOT, chat(2, EARLIER[:1]), title, chat(4, [*EARLIER, NOW])])
    assert "cases=0" in said and "several_runs" in said


@pytest.mark.parametrize(
    ("earlier", "attributes"),
    [
        ([], {"llm.invocation_parameters": {"previous_response_id": "resp_1"}}),
        ([{"role": "user", "parts": [{"type": "blob"}]}, EARLIER[1]], {}),
        ([EARLIER[0], {"role": "assistant", "parts": [CALL]}], {}),
        ([EARLIER[0], {"role": "assistant", "parts": [{"type": "hologram"}]}], {}),
        (EARLIER[:1], {}),
    ],
)
def test_a_history_that_cannot_be_given_again_makes_no_case(earlier, attributes):
    said, _ = imported([ROOT, chat(2, [*earlier, NOW], **attributes)])
    assert "cases=0" in said and "1 trace skipped, unseen_history" in said


def test_examples_in_a_prompt_are_warned_of():
    spans = [chat(2, [*EARLIER, says("user", str(n))], parent=None, number=n) for n in range(3)]
    assert "opens with the same messages" in imported(spans)[0]
    assert "opens with" not in imported(SESSION)[0]


def test_free_text_is_no_misspelt_label():
    unlabelled = runs([1], answer="It depends.") + runs([2], answer="DECISION: maybe")
    said, (case,) = imported(unlabelled, *LABELS)
    assert is_free_text(case) and "1 trace skipped, no_decision" in said


async def test_a_window_takes_no_more_turns_than_it_may_and_counts_all_as_traffic():
    @dfah.traced_agent
    def support(message, history): ...

    world = World(max_cases=4, rules=case_rules((), (), None))
    usual = world.settings.prepare
    agent = ServedAgent.of(support).describe()
    prepare = lambda suite: usual.func(agent, suite, **usual.keywords)  # noqa: E731
    world.settings = replace(world.settings, prepare=prepare)
    world.scheduler = world.started()
    await world.send(10, [each for n in range(5) for each in session("a", "b", "c", number=n)])

    (window,) = await world.step(HOUR + 60)

    assert (window.cases, window.skipped, window.traffic_runs) == (4, {}, 15)
    suite = await read_inputs(world.store.child(window.run))
    assert sum(recording_of(case).weight for case in suite.cases) == 15


async def test_a_stream_names_the_agent_for_whose_sake_it_skips_later_turns():

    @dfah.traced_agent
    def forgetful(message): ...

    refusal = _history_refusal(ServedAgent.of(forgetful).describe())
    world = World(rules=case_rules(["yes,no"], (), None, first_turns=True), history_refusal=refusal)
    await world.send(10, runs([2]) + session("a", "b"))

    (window,) = await world.step(HOUR + 60)

    assert (window.cases, window.skipped) == (2, {"continued_conversation": 1})
    assert "forgetful cannot be given a history" in window.detail
