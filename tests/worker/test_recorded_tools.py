import asyncio
import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from datetime import date

import pytest
from pydantic import BaseModel

import dfah
from dfah._loops import run_blocking
from dfah_coordinator.shadow.agreement import read_agreement
from dfah_coordinator.studies.snapshots import snapshot_of, with_snapshot
from dfah_protocol.canonical import to_plain
from dfah_protocol.formats.recording import RecordedCall, RecordedError, Recording
from dfah_protocol.recording import NOT_RECORDED, with_recording
from dfah_storage.locations import open_store
from dfah_storage.plans import read_plan
from dfah_worker.tools import recorded_tool as recorded
from dfah_worker.tools.strays import may_be_replay, shadow_replay
from support.processes import eventually
from support.runs import outcomes_of, stored_text
from support.scripted import PARAMETERS, answer, make_agent

LOOKUP = RecordedCall("lookup", {"id": "a"}, {"balance": "planted-result"})


class ScreeningDownError(Exception):
    pass


@pytest.fixture(autouse=True)
def nothing_routed(monkeypatch):
    monkeypatch.setattr(recorded, "_recorded_tools", {})


def suite_of(*calls, cases=1, **fields):
    recording = Recording(format=1, calls=calls, decision="yes", **fields)
    made = [with_recording(dfah.Case(case_id=f"c{n}", input=n), recording) for n in range(cases)]
    return dfah.Suite(suite_id="shadow", suite_version="1.0.0", decisions=("yes", "no"), cases=made)


def shadow(agent, suite, out, **settings):
    report = dfah.Replay(suite=suite, out=out, **settings).run(agent)
    run = open_store(out)
    return report, run_blocking(read_agreement(run, run_blocking(read_plan(run)).plan))[1]


def counting_agent(function):
    real = []
    return make_agent(
        function, lookup=lambda **a: real.append(a), screen=lambda **a: real.append(a) or "live"
    ), real


def test_calls_are_matched_by_name_arguments_and_occurrence(tmp_path):
    got = []

    async def play(case, context):
        assert not case.metadata
        got.append([await context.tools.call("lookup", id=each) for each in "baaa"])
        got[-1][0].append("changed by the agent")
        return answer(case, context)

    agent, real = counting_agent(play)
    calls = [RecordedCall("lookup", {"id": i}, r) for i, r in (("a", 1), ("a", 2), ("b", []))]
    report, _ = shadow(agent, suite_of(*calls), tmp_path)
    assert got == [[["changed by the agent"], 1, 2, NOT_RECORDED]] * 3
    assert report.observed_groups == 1 and not real


def test_a_call_that_the_recording_lacks_is_a_step_and_is_flagged(tmp_path):
    async def play(case, context):
        await context.tools.call("lookup", id="a")
        if case.input == 0 and context.replay_index == 0:
            await context.tools.call("screen")
        return answer(case, context, cost_usd=0.01)

    agent, real = counting_agent(play)
    report, found = shadow(agent, suite_of(LOOKUP, cases=4, weight=25), tmp_path)
    assert (report.observed_groups, report.flagged_groups, real) == (4, 1, [])
    assert (found.decision.point, found.path.point) == (1, pytest.approx(11 / 12))
    assert (found.traffic_runs, found.share_of_traffic, found.projected_flags) == (100, 0.04, 25)
    assert found.projected_cost_usd == pytest.approx(3)
    assert [(case.case_id, case.unrecorded_calls) for case in found.differing_cases] == [("c0", 1)]
    assert "planted-result" not in stored_text(tmp_path)


def test_an_agent_that_trips_over_a_lacking_result_counts_against_production(tmp_path):
    async def play(case, context):
        (await context.tools.call("lookup", id="a" if case.input else "other"))["balance"]
        return answer(case, context)

    report, found = shadow(make_agent(play), suite_of(LOOKUP, cases=2), tmp_path)
    assert found.cases_compared == 2
    assert (found.decision.point, found.path.point) == (0.5, 0.5)


def test_failed_replays_are_no_agreement(tmp_path):
    _, found = shadow(make_agent(lambda case, context: 1 / 0), suite_of(LOOKUP), tmp_path)
    assert (found.cases_compared, found.decision, found.projected_cost_usd) == (0, None, None)


def test_a_read_only_tool_runs_only_for_what_the_recording_lacks(tmp_path):
    async def play(case, context):
        assert [await context.tools.call("screen") for _ in range(2)] == ["recorded", "live"]
        return answer(case, context)

    agent, real = counting_agent(play)
    suite = suite_of(RecordedCall("screen", {}, "recorded"), read_only=("screen",))
    assert shadow(agent, suite, tmp_path)[0].observed_groups == 1
    assert len(real) == 3


def test_a_recorded_error_is_raised_again_and_keeps_the_case(tmp_path):
    async def play(case, context):
        with pytest.raises(dfah.ToolExecutionError) as raised:
            await context.tools.call("lookup", id="a")
        assert isinstance(raised.value.__cause__, ScreeningDownError)
        await context.tools.call("lookup", id="a")
        return answer(case, context)

    failed = RecordedCall("lookup", {"id": "a"}, error=RecordedError("app.ScreeningDownError", "x"))
    report, found = shadow(make_agent(play), suite_of(failed, LOOKUP), tmp_path)
    assert (report.observed_groups, found.calls.point) == (1, 1)


def test_ignored_arguments_do_not_count_in_matching_or_agreement(tmp_path):
    async def play(case, context):
        assert await context.tools.call("lookup", id=context.idempotency_key) == LOOKUP.result
        return answer(case, context)

    _, found = shadow(make_agent(play), suite_of(LOOKUP), tmp_path, ignore_arguments=["id"])
    assert found.calls.point == 1


def self_running(function):
    """An agent with no registry, like one whose framework runs the tools."""

    def play(case, context):
        function()
        wire = {"provider": "test", "model": "m", "adapter": "own"}
        return dfah.AgentResult(
            output_text="DECISION: yes",
            trajectory=dfah.Trajectory(state="observed_empty"),
            wire_request=dfah.WireRequest.from_payload(
                payload=PARAMETERS, parameters=PARAMETERS, **wire
            ),
        )

    pinned = {"request_parameters": PARAMETERS, "git_sha": "0" * 40}
    manifest = dfah.build_manifest(suite_of(), provider="test", model="m", adapter="own", **pinned)
    return dfah.agent(play, manifest=manifest)


class Query(BaseModel):
    name: str
    limit: int = 10


@dataclass
class Range:
    start: date


def test_the_decorator_sees_through_what_frameworks_do_to_arguments(tmp_path):
    @dfah.recorded_tool
    def search(context, amount: float, period: Range, page: int = 1) -> str:
        return "real"

    @dfah.recorded_tool(name="find")
    async def find_customer(query: Query):
        return "real"

    got, period = [], Range(date(2024, 1, 2))

    def call_all():
        got[:] = [
            search(object(), 5.0, period, page=2),
            search(object(), 5.0, period, 1),
            asyncio.run(find_customer(Query(name="a", limit=3))),
            asyncio.run(find_customer(Query(name="a"))),
        ]

    suite = suite_of(
        RecordedCall("search", {"amount": 5}, error=RecordedError("", "period is required")),
        RecordedCall("search", {"amount": 5, "period": {"start": "2024-01-02"}}, {"hits": 1}),
        RecordedCall("find", {"name": "a"}, 7),
    )
    assert shadow(self_running(call_all), suite, tmp_path)[0].observed_groups == 1
    assert "No result" in got[0] and got[1:] == ['{"hits": 1}', NOT_RECORDED, 7]
    call_all()
    assert got == ["real"] * 4


def test_an_agent_with_an_unrouted_tool_is_refused_before_it_runs(tmp_path):
    def register(function):
        return function

    @dfah.recorded_tool
    def lookup(id): ...

    @dfah.recorded_tool
    @register
    def refund(): ...

    suite = suite_of(LOOKUP, tools=("lookup", "pay", "refund", "search"), read_only=("search",))
    with pytest.raises(dfah.ConfigurationError, match="would really run 'pay', 'refund'; "):
        shadow(self_running(pytest.fail), suite, tmp_path / "run")
    assert not (tmp_path / "run").exists()


def test_a_tool_that_no_trace_showed_is_stopped(tmp_path):
    ran = []

    def framework():
        try:
            recorded.guard("pay")
        except Exception:
            ran.append("swallowed")
        ran.append("pay")

    shadow(self_running(framework), suite_of(), tmp_path)
    assert {outcome.status for outcome in outcomes_of(tmp_path)} == {"contract_error"}
    assert not ran


def test_an_ordinary_run_beside_a_shadow_replay_gets_the_real_tool(tmp_path):
    got = []

    @dfah.recorded_tool
    def lookup(id):
        return "real"

    agent = make_agent(lambda case, context: got.append(lookup("a")), cases=1)
    with shadow_replay():
        dfah.Replay(suite=agent.suite, out=tmp_path).run(agent)
    assert got == ["real"] * 3


def test_a_thread_without_the_context_does_not_reach_the_real_tool(tmp_path):
    seen = []

    @dfah.recorded_tool
    def lookup(id):
        seen.append("real")

    def call():
        try:
            lookup("a")
        except dfah.AgentContractError:
            seen.append("refused")

    def in_bare_thread():
        (thread := threading.Thread(target=call)).start()
        thread.join()

    shadow(self_running(in_bare_thread), suite_of(LOOKUP), tmp_path)
    assert seen == ["refused"] * 3


def test_after_a_timeout_only_the_threads_that_the_agent_left_are_refused(tmp_path):
    @dfah.recorded_tool
    def lookup(id):
        return "real"

    async def play(case, context):
        await asyncio.get_running_loop().run_in_executor(left_behind, int)
        await asyncio.Event().wait()

    with ThreadPoolExecutor(1) as left_behind, ThreadPoolExecutor(1) as fresh:
        shadow(make_agent(play), suite_of(LOOKUP), tmp_path, episode_timeout_s=0.05)

        assert lookup("a") == fresh.submit(lookup, "a").result() == "real"
        with pytest.raises(dfah.AgentContractError, match="was not run"):
            left_behind.submit(lookup, "a").result()


def test_a_blocking_agent_that_timed_out_is_a_replay_until_it_returns_but_the_program_is_not(
    tmp_path,
):
    may_return = threading.Event()
    agent = make_agent(lambda case, context: may_return.wait())
    shadow(agent, suite_of(LOOKUP), tmp_path, episode_timeout_s=0.1)

    with ThreadPoolExecutor(1) as other_thread:
        in_main, in_other = may_be_replay(), other_thread.submit(may_be_replay).result()
        may_return.set()
        assert (in_main, in_other) == (False, True)
        eventually(lambda: not other_thread.submit(may_be_replay).result())


class McpResult(BaseModel):
    content: list
    isError: bool = False  # noqa: N815


@pytest.mark.parametrize(
    ("result", "failed"),
    [
        ({"content": [], "isError": True}, True),
        ({"content": [], "is_error": True}, True),
        (McpResult(content=[], isError=True), True),
        (McpResult(content=[]), False),
        ({"status": "error", "content": [{"text": "As Strands says it."}]}, True),
        ({"status": "error", "payment": 7}, False),
        ({"rows": [{"is_error": True}], "isError": "no"}, False),
    ],
)
def test_a_result_with_the_error_flag_is_a_failed_call_also_from_a_snapshot(
    tmp_path, result, failed
):
    got = []

    async def play(case, context):
        got.append((await context.tools.call("lookup"), context.tools.calls[0].execution_state))
        return answer(case, context)

    agent = make_agent(play, cases=1, lookup=lambda: result)
    settings = {"replays": 2, "tool_errors_as_steps": True}
    dfah.Replay(suite=agent.suite, out=tmp_path / "live", transcripts=True, **settings).run(agent)
    live = open_store(tmp_path / "live")
    plan = run_blocking(read_plan(live)).plan
    snapshot = run_blocking(snapshot_of([live], plan, agent.suite))
    suite = with_snapshot(snapshot, agent.suite, plan.case_ids, ())
    dfah.Replay(suite=suite, out=tmp_path / "replayed", **settings).run(agent)

    state = "error" if failed else "executed"
    assert got == [(result, state)] * 2 + [(to_plain(result), state)] * 2
