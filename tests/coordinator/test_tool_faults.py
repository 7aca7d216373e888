"""Seeded tool faults in a study's snapshot."""

import json

import pytest
import yaml

from dfah._files.study import read_study
from dfah_protocol.errors import ConfigurationError
from dfah_protocol.formats.plan import ToolFaults
from dfah_protocol.formats.recording import RecordedCall, Recording
from dfah_worker.tools.injected_faults import InjectedFaults
from dfah_worker.tools.recording_lookup import RecordingLookup, perform
from support.processes import dfah

AGENTS = """
from support.scripted import answer, make_agent

import dfah

async def lookup(**arguments):
    return ["listed"]

async def play(case, context):
    for _ in range(2):
        try:
            found = await context.tools.call("lookup", case=case.case_id)
            return answer(case, context, "yes" if found else "no")
        except dfah.ToolExecutionError:
            if case.case_id == "c0":
                raise
    return answer(case, context, "no")

agent = make_agent(play, lookup=lookup)
"""


@pytest.fixture
def write(tmp_path):
    (tmp_path / "agents.py").write_text(AGENTS)
    cases = [{"case_id": f"c{n}", "input": n} for n in range(4)]
    suite = {"suite_id": "s", "suite_version": "1.0.0", "decisions": ["yes", "no"], "cases": cases}
    (tmp_path / "suite.json").write_text(json.dumps(suite))

    def write_study(faults, **keys):
        variants = {"sound": {}} | {name: {"tool_faults": each} for name, each in faults.items()}
        spec = {"suite": "suite.json", "agent": "agents:agent", "variants": variants, "replays": 2}
        spec |= {"snapshot": {"record_with": ["sound"]}, "tool_errors_as_steps": True} | keys
        (tmp_path / "study.yaml").write_text(yaml.safe_dump(spec, sort_keys=False))
        return tmp_path / "study.yaml"

    return write_study


def faulty(case_id="a", **settings):
    faults = InjectedFaults(ToolFaults(**settings), case_id)
    return {n for n in range(2000) if faults.instead_of(RecordedCall("t", {"n": n}, 1))}


def test_the_seed_and_the_case_choose_the_calls_and_a_higher_rate_only_adds_to_them():
    chosen = faulty(rate=0.2)
    assert len(chosen) == pytest.approx(400, abs=55)
    assert chosen == faulty(rate=0.2, kind="empty", tools=("t",)) < faulty(rate=0.5)
    assert faulty(rate=0.2, seed=1) != chosen != faulty("b", rate=0.2)
    assert (len(faulty(rate=1)), faulty(rate=1, tools=("other",))) == (2000, set())


def test_a_passing_fault_uses_up_no_result_of_a_conversation():
    calls = tuple(RecordedCall("balance", {}, each) for each in (100, 70))
    faults = InjectedFaults(ToolFaults(rate=1, kind="timeout", times=1), "a")
    lookup = RecordingLookup(Recording(format=1, calls=calls, repeats=True), (), faults)
    first, *later = (lookup.take("balance", lambda *_: True) for _ in range(3))
    with pytest.raises(TimeoutError):
        perform(first)
    assert (list(map(perform, later)), faults.count) == ([100, 70], 1)


@pytest.mark.slow
def test_a_study_says_which_decisions_survive(write, tmp_path):
    faults = {
        "brief": {"rate": 1, "times": 1},
        "lasting": {"rate": 1, "kind": ["timeout", "empty"]},
        "missed": {"rate": 1, "tools": ["screen"]},
    }
    done = dfah("study", write(faults), "--out", tmp_path / "out", cwd=tmp_path)
    study = json.loads((tmp_path / "out/study.json").read_text())
    found = {each["name"]: each["survival"] for each in study["variants"]}
    assert found.pop("sound") is None
    # Faults, the episodes that met one, those compared, and those with the same decision.
    assert {name: tuple(each.values()) for name, each in found.items()} == {
        "brief": (8, 8, 8, 6),
        "lasting[kind=timeout]": (14, 8, 8, 0),
        "lasting[kind=empty]": (8, 8, 8, 0),
        "missed": (0, 0, 0, 0),
    }
    assert "6/8" in done.stdout and "6 of 8" in (tmp_path / "out/study.html").read_text()
    assert any(each.startswith("missed: no call met a fault") for each in study["warnings"])
    assert "faults were injected" in dfah("analyze", tmp_path / "out/runs/study.brief").stderr


@pytest.mark.parametrize(
    ("faults", "keys", "message"),
    [
        ({"rate": 20}, {}, r"variants.f.tool_faults.rate"),
        ({"rate": 0.2, "kind": "eror"}, {}, "did you mean 'error'"),
        ({"rat": 0.2}, {}, "rate"),
        (0.2, {}, "tool_faults"),
        ({"rate": 0.2}, {"snapshot": False}, "snapshot: true"),
        ({"rate": 0.2}, {"tool_errors_as_steps": False}, "tool_errors_as_steps: true"),
    ],
)
def test_faults_that_could_show_nothing_are_refused(write, faults, keys, message):
    with pytest.raises(ConfigurationError, match=message):
        read_study(write({"f": faults}, **keys))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("agent", "message"),
    [("agents:agent", "no tool named 'lookop'"), ("program.yaml", "no fault can reach them")],
)
def test_faults_that_reach_no_tool_are_refused_before_anything_is_paid_for(
    write, tmp_path, agent, message
):
    program = {"command": ["true"], "endpoint": "http://127.0.0.1:1/v1", "model": "m"}
    (tmp_path / "program.yaml").write_text(yaml.safe_dump(program))
    spec = write({"f": {"rate": 1, "tools": ["lookop"]}}, agent=agent)
    done = dfah("study", spec, cwd=tmp_path, expect=1)
    assert message in done.stderr
    assert not list(tmp_path.rglob("plan.json"))
