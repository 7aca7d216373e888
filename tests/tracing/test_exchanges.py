"""A run's path, from the requests that passed a gateway or from a list of messages."""

import json
import random
from itertools import count

import pytest
from msgspec import UNSET

from dfah_tracing.exchanges import Exchange, read_exchanges
from dfah_tracing.message_lists import read_message_list
from dfah_tracing.runs import Unavailable
from support.chat_server import Reply, usage
from support.wires import PATHS, echoed, fed, user, wire_reply, wire_request

each_api = pytest.mark.parametrize("api", PATHS)
USED = usage(10, 5)
DONE = Reply("done", usage=USED)
A, B = ("a", {"n": 1}), ("b", {})
OK, NO = {"ok": 1}, {"ok": 0}


class Program:
    """A tool loop. Several may share a clock and a log."""

    def __init__(self, api, text="hello", beside=None, numbers=None):
        self.api, self.history = api, [user(api, text)]
        self.log, self.clock = (beside.log, beside.clock) if beside else ([], count(10, 10))
        self.numbers = numbers or (beside.numbers if beside else count())

    def send(self, body, *, is_stream=False, lasting=5, **more):
        reply = None if body is None else fed(self.api, body, is_stream)
        now = next(self.clock)
        self.log.append(
            Exchange(wire_request(self.api, self.history, **more), reply, now, now + lasting)
        )
        return self

    def ask(self, *calls, results=None, **more):
        reply, number = Reply(None, list(calls), usage=USED), next(self.numbers)
        self.send(wire_reply(self.api, reply, number=number), **more)
        if results is not None:
            self.history += echoed(self.api, reply, results, number)
        return self

    def end(self, **more):
        return self.send(wire_reply(self.api, DONE), **more)

    @property
    def run(self):
        return read_exchanges(reversed(self.log))


def path(run):
    return run.missing.get("path") or [(c.name, c.arguments, c.result) for c in run.calls]


@each_api
@pytest.mark.parametrize("ids", ["unique", "the same in every reply"])
def test_the_path_is_what_ran_whatever_is_retried_or_trimmed(api, ids):
    for seed in range(30):
        chance, ran, paid = random.Random(seed), [], 1
        program = Program(api, numbers=None if ids == "unique" else iter(int, 1))
        opening = list(program.history)
        for _ in range(chance.randint(0, 5)):
            calls = chance.choices([A, B, ("a", {"n": 2})], k=chance.randint(1, 3))
            results = [{"number": len(ran) + at} for at in range(len(calls))]
            if chance.random() < 0.3:
                program.send(None)
            if chance.random() < 0.3:  # The client gave up on this reply.
                program.ask(chance.choice([A, B]))
                paid += 1
            size = len(program.history)
            program.ask(*calls, results=results)
            paid += 1
            ran += [(*call, result) for call, result in zip(calls, results, strict=True)]
            start = chance.choice([None, None, opening, [user(api, f"summary {paid}")]])
            if start is not None:
                program.history = start + program.history[size:]
        run = program.end().run
        assert (path(run), run.missing, run.output) == (ran, {}, "done"), seed
        assert (run.input, run.tokens) == ("hello", (10 * paid, 5 * paid, 0, 0)), seed


@each_api
def test_the_same_loop_twice_is_its_calls_twice(api):
    first = Program(api, numbers=iter(int, 1)).ask(A, results=[OK]).end()
    second = Program(api, beside=first).ask(A, results=[OK]).end()
    assert path(second.run) == [(*A, OK)] * 2


def test_a_history_that_the_provider_keeps():
    program = Program("responses")
    for call, result in [(A, OK), (A, NO)]:
        program.ask(call, results=[result], previous_response_id="r")
        program.history = program.history[-1:]
    assert path(program.end(previous_response_id="s").run) == [(*A, OK), (*A, NO)]
    program.history = [{"type": "function_call_output", "call_id": "other", "output": "x"}]
    assert path(program.end().run) is Unavailable.STRAY_RESULT


def test_results_without_ids_are_paired_by_name():
    program = Program("gemini").ask(A, B, results=[OK, {"error": "down"}])
    program.history[-1]["parts"].reverse()
    run = program.end().run
    assert [(call.name, call.failed) for call in run.calls] == [("a", False), ("b", True)]


def test_a_failure_is_flagged_known_or_said_to_be_unseen():
    flagged = Program("anthropic").ask(A, results=["down"])
    flagged.history[-1]["content"][0]["is_error"] = True
    assert flagged.end().run.calls[0].failed
    tools = [{"type": "function", "function": {"name": "a"}}]
    real, made_up = Program("chat").ask(A, B, results=[OK, NO], tools=tools).end().run.calls
    assert (real.failed, real.may_hide_failure, made_up.failed) == (False, True, True)


@each_api
def test_a_call_whose_result_is_never_sent_back_is_only_asked_for(api):
    run = Program(api).ask(A, results=[OK]).ask(A).run
    assert path(run) == [(*A, OK), (*A, UNSET)]
    assert run.missing["results"] is run.missing["output"] is Unavailable.PARTIAL_RUN


@each_api
def test_a_result_counts_although_its_request_was_refused(api):
    assert path(Program(api).ask(A, results=[OK]).send(None).run) == [(*A, OK)]


@each_api
def test_a_cut_stream_is_no_step_if_it_is_retried_and_its_cost_is_unknown(api):
    stream = wire_reply(api, Reply("Looking.", [B], usage=USED), stream=True)
    program = Program(api).send(stream[: len(stream) // 2], is_stream=True)
    assert path(program.run) is Unavailable.CUT_REPLY
    run = program.ask(A, results=[OK]).end().run
    assert (path(run), run.tokens) == ([(*A, OK)], None)


@each_api
def test_examples_in_the_prompt_are_no_steps_but_the_programs_own_call_is(api):
    program, example = Program(api), Reply(None, [B])
    program.history += [*echoed(api, example, [NO], 98), user(api, "and now?")]
    program.history += echoed(api, Reply(None, [("fetch", {})]), [OK], 99)
    run = program.ask(A, results=[OK]).end().run
    assert path(run) == [("fetch", {}, OK), (*A, OK)]


@each_api
def test_a_sub_agent_costs_tokens_and_adds_no_step(api):
    program = Program(api).ask(A, results=[OK])
    Program(api, "look into it", beside=program).ask(A, results=[NO]).ask(B, results=[NO]).end()
    run = program.end().run
    assert (path(run), run.tokens[0]) == ([(*A, OK)], 50)
    assert [call.nested for call in run.model_calls] == [False, True, True, True, False]


@each_api
def test_loops_side_by_side_read_the_same_in_any_timing(api):
    runs = []
    for seed in range(12):
        chance = random.Random(seed)
        left = Program(api, "left")
        right = Program(api, "right", beside=left)
        results = {left: OK, right: NO}
        for at, each in enumerate(chance.sample([left, right], 2)):
            each.ask(A, results=[results[each]], lasting=15 - 10 * at)
        rest = chance.sample([left, left, right, right], 4)
        for at, each in enumerate(rest):
            each.end() if each in rest[:at] else each.ask(B, results=[results[each]])
        runs.append(left.run)
    assert {json.dumps(path(run)) for run in runs} == {
        json.dumps([(*A, OK), (*B, OK), (*A, NO), (*B, NO)])
    }
    assert len({(run.request_hash, run.request_parts) for run in runs}) == 1


def test_a_loop_that_may_or_may_not_be_a_tools_leaves_the_path_unavailable():
    left = Program("chat", "left").ask(A, results=[OK], lasting=15)
    Program("chat", "right", beside=left).ask(B, results=[OK]).end()
    Program("chat", "whose?", beside=left).ask(B, results=[OK]).end()
    assert path(left.end().run) is Unavailable.TANGLED_LOOPS


def test_a_paused_call_of_the_providers_gets_its_result():
    def reply(block, stop):
        return json.dumps({"content": [block], "stop_reason": stop}).encode()

    call = {"type": "server_tool_use", "id": "s", "name": "web_search", "input": {"q": 1}}
    program = Program("anthropic").send(reply(call, "pause_turn"))
    program.history.append({"role": "assistant", "content": [call]})
    found = {"type": "web_search_tool_result", "tool_use_id": "s", "content": "page"}
    assert path(program.send(reply(found, "end_turn")).run) == [("web_search", {"q": 1}, "page")]


def test_what_was_not_understood_is_unavailable_and_named():
    body = json.dumps({"output": [{"type": "program"}], "status": "completed"}).encode()
    run = Program("responses").send(body).run
    assert (path(run), run.unknown) == (Unavailable.UNKNOWN_CONTENT, ("program",))
    assert Program("chat").send(b"<html>").run.calls is None
    assert read_exchanges([]) is Program("chat").send(None).run is Unavailable.NO_REQUESTS


def test_the_first_request_is_known_by_all_but_its_identifiers():
    def first(**more):
        return Program("chat").end(**more).run.request_hash

    assert first() == first(user="random") != first(temperature=1) != first(tools=[{"name": "a"}])


@each_api
def test_a_list_of_messages_gives_its_last_turn_or_all_of_it(api):
    messages = [user(api, "hi"), *echoed(api, Reply(None, [B]), [NO]), *echoed(api, DONE, [])]
    messages += [user(api, "more"), *echoed(api, Reply("Looking.", [A, B]), [OK, OK])]
    assert read_message_list(messages).missing["output"] is Unavailable.PARTIAL_RUN
    run = read_message_list(messages := messages + echoed(api, DONE, []))
    assert (run.input, path(run), run.output) == ("more", [(*A, OK), (*B, OK)], "done")
    assert (run.earlier_turns, run.missing) == (1, {"tokens": Unavailable.NO_USAGE})
    assert path(read_message_list(messages, whole=True)) == [(*B, NO), (*A, OK), (*B, OK)]


@pytest.mark.parametrize(
    ("spoken", "said", "calls"),
    [
        (["Task: pay\n it.", "End with a decision."], ["pay it"], 2),
        (["an example", "pay it"], ["pay it"], 1),
        (["hi", "pay it", "Try again."], ["hi", "pay it"], 2),
        (["yes", "yes"], ["yes", "yes"], 1),
        (["yes"], ["yes", "yes"], 1),
        (["reworded", "reworded too"], ["hi", "pay it"], 1),
        (["reworded", "Try again."], ["pay it"], None),
        (["pay it", "pay it"], ["pay it"], None),
        (["yes", "Say yes or no."], ["yes"], None),
    ],
)
def test_a_turn_begins_at_the_input_and_not_at_what_an_agent_says_as_the_user(spoken, said, calls):
    answer = [*echoed("chat", Reply(None, [A]), [OK]), *echoed("chat", DONE, [])]
    messages = [each for text in spoken for each in (user("chat", text), *answer)]
    run = read_message_list(messages, said=said)
    assert run is Unavailable.UNCLEAR_TURN if calls is None else len(run.calls) == calls


def test_langchains_messages_in_each_of_their_forms():
    from langchain_core.load import dumpd
    from langchain_core.messages import AIMessage, HumanMessage, ToolMessage, message_to_dict

    used = {"usage_metadata": {"input_tokens": 10, "output_tokens": 5, "total_tokens": 15}}
    messages = [
        HumanMessage("hi"),
        AIMessage("", tool_calls=[{"name": "a", "args": {"n": 1}, "id": "1"}], **used),
        ToolMessage("down", tool_call_id="1", status="error"),
        AIMessage("done", **used),
    ]
    for form in (dumpd, message_to_dict, lambda message: message.model_dump()):
        run = read_message_list(list(map(form, messages)))
        assert (path(run), run.calls[0].failed) == ([(*A, "down")], True)
        assert (run.input, run.output, run.tokens) == ("hi", "done", (20, 10, 0, 0))


ANSWER = {"role": "assistant", "content": "done"}


@pytest.mark.parametrize(
    ("messages", "reason"),
    [
        ([], Unavailable.NO_MESSAGES),
        ("done", Unavailable.NO_MESSAGES),
        ([{"speaker": "bot", "says": "done"}], Unavailable.NO_MESSAGES),
        ([{"step": "a"}, ANSWER], Unavailable.UNKNOWN_CONTENT),
        ([{"role": "action", "content": "a()"}, ANSWER], Unavailable.UNKNOWN_CONTENT),
        ([ANSWER | {"toolCalls": [{"name": "a"}]}], Unavailable.UNKNOWN_CONTENT),
        ([ANSWER | {"toolInvocations": [{"toolName": "a"}]}], Unavailable.UNKNOWN_CONTENT),
        ([ANSWER | {"parts": [{"type": "tool-a", "input": {}}]}], Unavailable.UNKNOWN_CONTENT),
        ([{"role": "tool", "tool_call_id": "1", "content": "x"}, ANSWER], Unavailable.STRAY_RESULT),
    ],
)
def test_a_list_that_may_hide_a_call_has_no_path(messages, reason):
    run = read_message_list(messages)
    assert (run if isinstance(run, Unavailable) else path(run)) is reason
