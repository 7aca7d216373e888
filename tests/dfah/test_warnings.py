"""Whatever makes a figure doubtful is said wherever the figure is shown."""

import json
from contextlib import suppress
from itertools import count
from pathlib import Path
from xml.etree import ElementTree

import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import replace

import dfah
from dfah.testing import check_agent
from dfah_coordinator.measures.tool_calls import ToolCallTally
from dfah_protocol.formats.pack import call_identity
from dfah_protocol.states import ChannelState, ToolExecutionState
from support.runs import replay
from support.scripted import answer, make_agent
from support.tabled import group, run_table

DEAD = "6 of 12 tool calls failed: screen 6 of 6 (every call)"


async def _down(**_):
    raise ConnectionError("the list is down")


async def _carries_on(case, context):
    await context.tools.call("lookup")
    with pytest.raises(dfah.ToolExecutionError):
        await context.tools.call("screen")
    return answer(case, context)


async def _looks_up(case, context):
    await context.tools.call("lookup")
    return answer(case, context)


def with_dead_tool():
    return make_agent(_carries_on, screen=_down)


@pytest.fixture(scope="module")
def dead(tmp_path_factory):
    out = tmp_path_factory.mktemp("store") / "dead"
    assert replay(with_dead_tool(), out, tool_errors_as_steps=True).tar.strong == 1
    return out


@pytest.mark.slow
@pytest.mark.parametrize(
    "words", ["analyze", "inspect", "inspect --case c0000", "verify", "export --out exported"]
)
def test_each_command_names_a_dead_tool_and_takes_a_run_by_name(command, dead, words):
    done = command(*words.split(), "dead", "--store", dead.parent, "--json")

    assert f"Warning: {DEAD}" in done.stderr
    assert json.loads(done.stdout)["warnings"][0].startswith(DEAD)


@pytest.mark.slow
def test_a_gate_that_a_dead_tool_passes_says_so_in_every_document(command, dead, policy_file):
    gated = command("gate", dead, policy_file("min_tar_strong: 1"), "--junit", "-")
    page = command("analyze", dead, "--report", "-").stdout

    assert DEAD in gated.stderr
    assert DEAD in ElementTree.fromstring(gated.stdout).findtext("testsuite/system-err")
    assert DEAD in page
    assert "3 checks met, with 1 warning" in page
    assert page.rstrip().endswith("</html>")
    assert DEAD in command("analyze", dead, "--markdown", "-").stdout
    assert DEAD in command("pull", dead, "copy").stderr
    assert json.loads(command("analyze", dead, "--json").stdout)["failed_tool_calls"] == [
        {"tool": "screen", "calls": 6, "failed": 6, "causes": {}}
    ]


@pytest.mark.slow
def test_a_run_that_a_dead_tool_made_steadier_is_not_plainly_better(command, tmp_path):
    async def play(case, context):
        with suppress(dfah.ToolExecutionError):
            await context.tools.call("screen")
        return answer(case, context, cost_usd=None)

    results = count()
    for name, screen in {"a": lambda **_: next(results), "b": _down}.items():
        agent = make_agent(play, cases=8, screen=screen)
        replay(agent, tmp_path / name, tool_errors_as_steps=True)

    done = command("compare", tmp_path / "a", tmp_path / "b")

    assert done.stdout.startswith("Better: B is more repeatable than A, with 2 warnings.")
    assert "Warning: B: 24 of 24 tool calls failed" in done.stderr
    assert "Warning: both runs: the cost of 24 of 24 attempts is unknown" in done.stderr


def test_replay_and_gate_log_the_warnings_that_the_report_holds(tmp_path, capsys):
    policy = dfah.GatePolicy(min_dar=1)

    report = replay(
        with_dead_tool(), tmp_path, tool_errors_as_steps=True, gate=policy, mode="blocking"
    )
    assert DEAD in capsys.readouterr().err
    assert dfah.Gate(policy).evaluate(report).passed
    assert DEAD in capsys.readouterr().err
    assert [each[: len(DEAD)] for each in report.warnings] == [DEAD]


def test_a_policy_limits_the_share_of_failed_calls_or_fails_where_it_cannot_tell(dead):
    def observed(report, limit):
        rate = {"max_failed_tool_call_rate": limit}
        policy = dfah.GatePolicy(**rate, by_task=[{"task": "default", **rate}])
        checks = dfah.Gate(policy).evaluate(report).checks
        return [each.observed for each in checks if "failed_tool" in each.name and not each.passed]

    report = dfah.Report.from_json(dead)

    assert observed(report, 1) == []
    assert observed(report, 0.99) == [1, 1]
    assert observed(report.model_copy(), 1) == ["unknown (the report is apart from its run)"] * 2


def test_busy_tools_do_not_hide_a_rarely_called_one_that_fails(tmp_path):
    async def play(case, context):
        for _ in range(10):
            await context.tools.call("lookup")
        with suppress(dfah.ToolExecutionError):
            await context.tools.call("screen", name=case.case_id)
        return answer(case, context)

    async def screen(name):
        return await _down() if name == "c0000" else "clear"

    report = replay(make_agent(play, screen=screen), tmp_path, tool_errors_as_steps=True)
    result = dfah.Gate(dfah.GatePolicy(max_failed_tool_call_rate=0.05)).evaluate(report)

    assert report.warnings[0].startswith("3 of 66 tool calls failed: screen 3 of 6")
    assert [each.observed for each in result.checks if not each.passed] == [0.5]


_CALLS = st.tuples(
    st.sampled_from("abc"), *map(st.sampled_from, (ToolExecutionState, ChannelState))
)


@given(st.lists(st.lists(_CALLS, max_size=4), min_size=1, max_size=3))
def test_failed_calls_are_those_whose_stored_step_says_so(paths):
    (blank,) = group([("yes", [])]).replays
    outcomes = [
        replace(
            blank,
            tool_names=tuple(name for name, *_ in path),
            tool_identities=b"".join(call_identity(*call[1:], "05" * 32, None) for call in path),
        )
        for path in paths
    ]
    (tally := ToolCallTally()).add("task", outcomes)

    failed = [name for path in paths for name, state, _ in path if state in ("error", "rejected")]
    assert {each.tool: each.failed for each in tally.failing()} == {
        name: failed.count(name) for name in failed
    }
    assert tally.total == sum(map(len, paths))
    called = [name for path in paths for name, *_ in path]
    worst = max((failed.count(name) / called.count(name) for name in called), default=None)
    assert (tally.worst_share(), tally.worst_share("task")) == (worst, worst)
    assert tally.worst_share("another task") is None


@pytest.mark.slow
def test_a_sound_run_has_no_warning_and_each_doubt_has_its_own(tmp_path):
    steady = [("yes", ["lookup"])] * 2
    table = {f"c{n}": steady for n in range(21)}

    def warnings(name, table, **settings):
        return " | ".join(run_table(tmp_path / name, table, **settings).warnings)

    def with_clock(context):
        request = dfah.WireRequest.from_payload(
            provider="test",
            model="m",
            adapter="scripted",
            payload={"system": f"It is {context.replay_index} o'clock", "temperature": 0.0},
            parameters={"temperature": 0.0},
        )
        return {"wire_request": request}

    offered = {"usage": dfah.Usage(provider_usage={"tools_offered": 2})}
    tasks = warnings("tasks", table, task=lambda case: "Pay" if case == "c0" else "pay")

    assert warnings("sound", table) == ""
    assert "'pay' (20 cases) and 'Pay' (1 case) look alike" in tasks
    assert "'Pay' (1 case) counts up to 20 times as much" in tasks
    assert "the instructions differed in 1; keep clocks" in warnings(
        "clock", {"c": steady}, report=with_clock
    )
    assert "the cost of 2 of 2 attempts is unknown" in warnings(
        "cost", {"c": steady}, report=lambda _: {"cost_usd": None}
    )
    assert "1 of 2 episodes failed" in warnings("failed", {"c": [("yes", []), (None, [])]})
    notes = {"provider_tool_calls": 2, "unseen_tool_results": 1, "unknown_token_counts": ["audio"]}
    hosted = warnings(
        "hosted", {"c": steady}, report=lambda _: {"usage": dfah.Usage(provider_usage=notes)}
    )
    assert "the results of 2 tool calls" in hosted
    assert "the provider ran 4 tool calls" in hosted
    assert "unknown kinds of token (audio)" in hosted
    assert "was offered tools" in warnings(
        "offered", {"c": [("yes", [])] * 2}, report=lambda _: offered
    )


@pytest.mark.slow
def test_only_a_small_sample_is_warned_of(tmp_path):
    agent = make_agent(_looks_up, cases=60)

    few, many = (replay(agent, tmp_path / str(r), replays=2, sample_rate=r) for r in (0.1, 0.8))

    assert few.warnings[0].startswith(
        f"the run sampled only {few.cases_selected} of the suite's 60"
    )
    assert many.warnings == []
    assert not check_agent(agent).warnings


@pytest.mark.slow
def test_a_refilled_attempt_is_warned_of_though_the_run_is_complete(tmp_path):
    seen = []

    def play(case, context):
        seen.append(case)
        if len(seen) == 1:
            raise dfah.ProviderUnavailableError(retry_after_s=0)
        return answer(case, context)

    report = replay(make_agent(play, cases=1), tmp_path, refill=1)
    costs = dfah.Gate(dfah.GatePolicy(max_cost_per_case_usd=9)).evaluate(report)

    assert report.status == "complete"
    assert "(provider_unavailable=1), and 1 of them refilled" in " ".join(report.warnings)
    assert not costs.passed


@pytest.mark.slow
def test_the_preflight_has_its_runs_warnings_and_says_when_it_played_nothing(tmp_path):
    first, second = (check_agent(with_dead_tool(), out=tmp_path) for _ in range(2))

    assert first.warnings[0].startswith("4 of 8 tool calls failed: screen 4 of 4")
    assert second.warnings[0].startswith("nothing was played")


@pytest.mark.slow
def test_every_verdict_shows_and_the_latest_leads(command, run, policy_file):
    def gate(limit, expect):
        command("gate", run, policy_file(f"min_dar: {limit}"), expect=expect)
        gates = json.loads(command("analyze", run, "--json", "--report", "page.html").stdout)
        return [each["result"]["passed"] for each in gates["gates"]], Path("page.html").read_text()

    gate(0.8, 0)
    verdicts, page = gate(0.9, 1)
    assert verdicts == [False, True]
    assert "Policy failed" in page
    assert "Policy passed" not in page
    assert "dar is 0.875 (limit 0.9)" in page

    verdicts, page = gate(0.8, 0)
    assert verdicts == [True, False, True]
    assert "The latest policy passed, but an earlier one failed" in page

    (run / "gates/stray.json").write_text("[")
    printed = command("analyze", run)
    assert [line.split()[3] for line in printed.stdout.splitlines()[-3:]] == [
        "PASS",
        "FAIL",
        "PASS",
    ]
    assert "gates/stray.json is not a gate record" in printed.stderr


@pytest.mark.slow
def test_a_failed_gate_gives_the_value_and_the_limit(command, policy_file):
    words = (
        "run",
        "--agent",
        "dfah.demo:toy_agent",
        "--policy",
        policy_file("required_replays: 5"),
    )

    assert "replays is 3 (limit 5)" in command(*words).stderr
    assert "replays is 3 (limit 5)" in command(*words, "--mode", "blocking", expect=1).stderr
