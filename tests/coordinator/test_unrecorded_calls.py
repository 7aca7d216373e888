"""Replays that leave their recording and then give no decision."""

import itertools
import json

import pytest
from click.testing import CliRunner
from opentelemetry.sdk.trace import TracerProvider

import dfah
from dfah.cli import cli
from dfah_protocol.formats.recording import RecordedCall, Recording
from dfah_protocol.recording import with_recording
from dfah_worker.tools import recorded_tool as recorded
from support.scripted import answer, make_agent

RECORDING = Recording(
    format=1, calls=(RecordedCall("lookup", {"id": "a"}, {"balance": 1}),), decision="yes"
)


def suite_of(cases):
    made = [with_recording(dfah.Case(case_id=f"c{n}", input=n), RECORDING) for n in range(cases)]
    return dfah.Suite(suite_id="shadow", suite_version="1.0.0", decisions=("yes", "no"), cases=made)


def test_a_replay_that_trips_over_a_lacking_result_keeps_its_case_and_agrees_with_none(tmp_path):
    async def play(case, context):
        await context.tools.call("lookup", id="a")
        if context.replay_index < case.input:
            (await context.tools.call("lookup", id="other"))["balance"]
        return answer(case, context)

    run = str(tmp_path / "run")
    report = dfah.Replay(suite=suite_of(4), out=run).run(make_agent(play))
    measured = [(case.dar, case.tar.seq) for case in report.case_reports]
    assert measured == [(1, 1), (2 / 3, 2 / 3), (1 / 3, 2 / 3), (1 / 3, 1)]
    for command in (
        ["verify", run],
        ["analyze", run, "--report", str(tmp_path / "report.html")],
        ["inspect", run, "--case", "c3"],
        ["compare", run, run],
    ):
        done = CliRunner().invoke(cli, command, catch_exceptions=False)
        assert done.exit_code == 0, done.output


@pytest.mark.parametrize("gives_up", [lambda: "I cannot tell.", lambda: 1 / 0])
def test_a_traced_agent_that_gives_up_keeps_its_path(tmp_path, monkeypatch, gives_up):
    monkeypatch.setattr(recorded, "_recorded_tools", {})
    provider, replays = TracerProvider(shutdown_on_exit=False), itertools.count()
    lookup = dfah.recorded_tool(lambda id: pytest.fail("it ran"), name="lookup")

    def span(operation, attributes):
        described = {f"gen_ai.{name}": json.dumps(value) for name, value in attributes.items()}
        described |= {"gen_ai.operation.name": operation, "gen_ai.tool.name": "lookup"}
        provider.get_tracer("framework").start_span(operation, attributes=described).end()

    def call(**arguments):
        asked = [{"type": "tool_call", "name": "lookup", "arguments": arguments}]
        given, made = {"role": "user", "content": "hi"}, {"role": "assistant", "parts": asked}
        span("chat", {"input.messages": [given], "output.messages": [made]})
        result = lookup(**arguments)
        span("execute_tool", {"tool.call.arguments": arguments, "tool.call.result": result})

    async def triage(_alert):
        call(id="a")
        if next(replays):
            return "DECISION: yes"
        call(id="other")
        return gives_up()

    agent = dfah.traced_agent(triage, tracer_provider=provider)
    (case,) = dfah.Replay(suite=suite_of(1), out=tmp_path).run(agent).case_reports
    assert (case.dar, case.tar.seq) == (2 / 3, 2 / 3)
