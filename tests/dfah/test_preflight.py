"""`check_agent` and `dfah check-agent`."""

import itertools
import json
import sys
from types import SimpleNamespace

import pytest

import dfah
from dfah.demo import make_toy_agent
from dfah.testing import check_agent
from support.scripted import answer, make_agent


async def looks_up(case, context):
    await context.tools.call("lookup")
    return answer(case, context)


def raises(case, context):
    raise RuntimeError("private text")


def failures(report):
    return {check.name: check.detail for check in report.checks if not check.passed}


async def test_a_sound_agent_passes_on_the_calls_that_were_planned_and_leaves_nothing(
    tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    agent, _, _, agent_calls, _ = make_toy_agent()

    report = check_agent(
        agent,
        expected_tools={"CASE-001": ["read_risk_tier"]},
        estimated_max_episode_cost_usd=0.1,
        raise_on_error=True,
    )

    assert [check.status for check in report.checks] == ["pass"] * 8
    assert agent_calls["count"] == report.episodes_planned == 4
    assert report.estimated_cost_ceiling_usd == 0.4
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("agent", "check", "detail"),
    [
        (make_agent(raises), "eligible_capture", "provider_error(RuntimeError)=4"),
        (make_agent(lambda *given: answer(*given, "perhaps")), "eligible_capture", "parse_failure"),
        (make_agent(lambda *given: answer(*given, model="x")), "wire_manifest_echo", "4 requests"),
        (
            make_agent(looks_up, lookup=itertools.count().__next__),
            "deterministic_tool_outputs",
            "lookup gave different results",
        ),
        (object(), "suite_load", "not an agent"),
    ],
)
def test_each_fault_fails_its_check_and_is_named(agent, check, detail):
    report = check_agent(agent)

    assert detail in failures(report)[check]
    with pytest.raises(dfah.AgentContractError, match=check) as raised:
        report.raise_for_failures()
    assert "private text" not in str(raised.value)


def test_variation_is_a_warning_but_a_missing_expected_tool_fails(wavering_agent):
    varies = check_agent(wavering_agent, max_cases=4)
    misses = check_agent(wavering_agent, max_cases=4, expected_tools={"c0002": ["lookup"]})

    assert varies.passed
    assert varies.checks[-2].detail.startswith("WARNING: the replays of c0001, c0002, c0003 differ")
    assert "not captured: c0002/replay-1:lookup;" in failures(misses)["expected_tool_capture"]


@pytest.mark.parametrize(
    "expected", [{}, {"c0000": []}, {"c0009": ["lookup"]}, {"c0000": ["invented"]}]
)
def test_an_expectation_that_cannot_be_checked_is_refused_before_any_call(expected):
    calls = []

    with pytest.raises(dfah.ConfigurationError):
        check_agent(make_agent(lambda *given: calls.append(given)), expected_tools=expected)
    assert calls == []


def test_a_run_that_cannot_start_is_a_failed_check():
    assert list(failures(check_agent(make_agent(answer), budget_usd=1))) == ["execution"]


def test_uncaptured_tools_are_pointed_out_at_every_step(command, policy_file, monkeypatch):
    monkeypatch.setitem(sys.modules, "framework", SimpleNamespace(agent=make_agent(answer)))
    agent, warning = ("--agent", "framework:agent"), "no tool call was captured"

    checked = command("check-agent", *agent)
    expected = command("check-agent", *agent, "--expect-tools", "c0000=lookup, screen", expect=1)
    ran = command("run", *agent, "--out", "run")
    gated = command("gate", "run", policy_file("min_tar_seq: 1"))
    command("analyze", "run", "--report", "page.html")

    assert checked.stdout.startswith(
        "planned calls: at most 4 across 2 case(s)\nselected cases: c0000, c0001\nPASS suite_load: "
    )
    assert "FAIL expected_tool_capture: not captured: c0000/replay-0:lookup" in expected.stdout
    assert all(warning in done.stderr for done in (checked, ran, gated))
    with open("page.html", encoding="utf-8") as page:
        assert warning in page.read()


def test_the_command_prints_json(command):
    printed = json.loads(command("check-agent", "--agent", "dfah.demo:toy_agent", "--json").stdout)

    assert (printed["passed"], printed["selected_case_ids"]) == (True, ["CASE-001", "CASE-002"])


def test_the_planned_calls_are_printed_before_the_first_is_made(command, monkeypatch):
    def talkative(case, context):
        print("called")
        return answer(case, context)

    monkeypatch.setitem(sys.modules, "talkative", SimpleNamespace(agent=make_agent(talkative)))

    lines = command("check-agent", "--agent", "talkative:agent").stdout.splitlines()

    assert lines[0].startswith("planned calls: ")
    assert lines[2:6] == ["called"] * 4
