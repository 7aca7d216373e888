"""What identifies a call, which calls are steps, and how long a path may be."""

import asyncio
import json
from contextlib import suppress
from itertools import count

import pytest

import dfah
from dfah_protocol.canonical import content_hash
from support.processes import dfah as run_dfah
from support.runs import outcomes_of
from support.scripted import AGENT, answer, make_agent, make_suite


def replay(agent, folder, **settings):
    return dfah.Replay(suite=agent.suite, out=folder, **settings).run(agent)


def error_kinds(folder):
    return [outcome.error_kind for outcome in outcomes_of(folder)]


async def constant(**_arguments):
    return "same"


def stamping_agent(also_varies=None):
    numbers = count()

    async def play(case, context):
        stamp = next(numbers)
        await context.tools.call("lookup", id=1, request_id=stamp, filters=[{"at": stamp}])
        await context.tools.call("screen", id=stamp if also_varies else 1, request_id=stamp)
        return answer(case, context)

    return make_agent(play, lookup=constant, screen=constant)


@pytest.mark.parametrize("capture", [False, True])
@pytest.mark.parametrize(
    ("ignored", "strong"),
    [
        ((), 1 / 3),
        (["request_id"], 1 / 3),
        (["request_id", "at"], 1),
        ("request_id, lookup.at", 1),
        (["lookup.request_id", "at"], 1 / 3),
    ],
)
def test_arguments_are_left_out_of_strong_identity_by_name(tmp_path, ignored, strong, capture):
    report = replay(
        stamping_agent(), tmp_path, ignore_arguments=ignored, capture_tool_arguments=capture
    )
    assert report.tar.strong == pytest.approx(strong)


def test_other_arguments_still_count(tmp_path):
    report = replay(stamping_agent("id"), tmp_path, ignore_arguments=["request_id", "at"])
    assert report.flagged_groups == 2


def test_the_plan_records_the_rules_and_a_run_keeps_them(tmp_path):
    flags = ["run", "--agent", AGENT, "--out", tmp_path]
    run_dfah(*flags, "--ignore-arguments", "b,a", "--tool-errors-as-steps", "--max-tool-calls", 7)
    design = json.loads((tmp_path / "plan.json").read_text())["design"]
    assert design["ignore_arguments"] == ["a", "b"]
    assert (design["tool_errors_as_steps"], design["max_tool_calls"]) == (True, 7)
    assert "ignore_arguments" in run_dfah(*flags, expect=1).stderr


def test_other_rules_get_another_default_folder():
    agent = stamping_agent()
    folders = {
        dfah.Replay(suite=agent.suite, **settings).output_path(agent.manifest)
        for settings in ({}, {"ignore_arguments": ["at"]}, {"tool_errors_as_steps": True})
    }
    assert len(folders) == 3


def reporting_agent(calls_for):
    """An agent with no registry, which reports its calls as a traced one does."""
    model = make_agent(answer)

    async def play(case, context):
        session = model.tools.session()
        trajectory = dfah.Trajectory(state="observed_nonempty", tool_calls=calls_for(context))
        blank = dfah.RunContext("", "", 0, 0, "", tools=session)
        return answer(case, blank).model_copy(update={"trajectory": trajectory})

    return dfah.agent(play, manifest=model.manifest, suite=make_suite())


def executed(**arguments):
    return dfah.ToolCall(
        name="lookup",
        arguments=arguments,
        output_hash=content_hash("same"),
        result_state="observed_nonempty",
    )


def test_the_rules_apply_to_a_reported_path(tmp_path):
    failed = dfah.ToolCall(name="screen", execution_state="error", result_state="malformed")
    agent = reporting_agent(lambda context: [failed, executed(at=context.replay_index)])
    rules = {"ignore_arguments": ["at"], "tool_errors_as_steps": True}
    assert replay(agent, tmp_path / "a", **rules).tar.strong == 1
    assert replay(agent, tmp_path / "b", **rules, max_tool_calls=1).observed_groups == 0
    assert set(error_kinds(tmp_path / "b")) == {"tool_call_limit"}


def recovering_agent():
    async def lookup(fail):
        return 1 / (not fail)

    async def play(case, context):
        if context.replay_index == 0:
            with suppress(dfah.ToolExecutionError):
                await context.tools.call("lookup", fail=True)
        await context.tools.call("lookup", fail=False)
        return answer(case, context)

    return make_agent(play, lookup=lookup)


def test_a_recovered_error_is_a_step_only_on_request(tmp_path):
    assert replay(recovering_agent(), tmp_path / "off").observed_groups == 0
    report = replay(recovering_agent(), tmp_path / "on", tool_errors_as_steps=True)
    assert (report.dar, report.tar.seq, report.tar.set) == (1, pytest.approx(2 / 3), 1)


def test_an_error_that_ends_the_agent_is_never_a_step(tmp_path):
    async def play(case, context):
        await context.tools.call("unknown")

    assert replay(make_agent(play), tmp_path, tool_errors_as_steps=True).observed_groups == 0


async def loops(case, context):
    while True:
        with suppress(Exception):
            await context.tools.call("lookup")


async def swallows_everything(case, context):
    while True:
        try:
            await context.tools.call("lookup")
        except GeneratorExit:
            raise
        except BaseException:
            continue


async def answers_anyway(case, context):
    with suppress(BaseException):
        await loops(case, context)
    return answer(case, context)


async def fans_out(case, context):
    await asyncio.gather(*(context.tools.call("lookup") for _ in range(50)), return_exceptions=True)
    return answer(case, context)


def loops_in_a_thread(case, context):
    while True:
        with suppress(BaseException):
            context.tools.call_sync("lookup")


@pytest.mark.parametrize(
    "play", [loops, swallows_everything, answers_anyway, fans_out, loops_in_a_thread]
)
def test_a_looping_agent_ends_at_the_limit(tmp_path, play):
    ran = []

    async def lookup():
        ran.append(1)

    replay(make_agent(play, cases=1, lookup=lookup), tmp_path, replays=2, max_tool_calls=5)
    assert error_kinds(tmp_path) == ["tool_call_limit"] * 2
    assert len(ran) == 10


def test_there_is_a_limit_by_default_and_reaching_it_is_allowed(tmp_path):
    async def play(case, context):
        for _ in range(1000 + context.replay_index):
            await context.tools.call("lookup")
        return answer(case, context)

    replay(make_agent(play, cases=1), tmp_path, replays=2)
    assert error_kinds(tmp_path) == [None, "tool_call_limit"]
