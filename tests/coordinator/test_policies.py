"""Policies, evaluated from Python."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

import dfah
from dfah_protocol.records.gate import policy_hash
from support.runs import replay
from support.scripted import answer, make_agent

NEW_LIMITS = (
    "min_tar_strong",
    "max_decision_flip_rate",
    "min_dar_low",
    "min_tar_seq_low",
    "min_tar_strong_low",
    "max_gap_high",
    "max_failed_tool_call_rate",
)


def failed(report, **limits):
    result = dfah.Gate(dfah.GatePolicy(**limits)).evaluate(report)
    assert result.passed == all(check.passed for check in result.checks)
    return {check.name: check.observed for check in result.checks if not check.passed}


def test_each_limit_passes_at_its_measure_and_fails_just_past_it(run):
    report = dfah.Report.from_json(run)
    in_tasks_too = {
        "min_dar": 0.875,
        "min_tar_seq": 0.875,
        "min_tar_strong": 0.75,
        "max_gap": 0,
        "max_decision_flip_rate": 0.25,
        "max_unanimous_path_change_rate": 0.5,
    }
    others = {"max_flags_per_100_cases": 50, "max_cost_per_case_usd": 0.5}

    for limit, measure in (in_tasks_too | others).items():
        past = measure + (1e-9 if limit.startswith("min") else -1e-9)
        assert failed(report, **{limit: measure}) == {}
        assert [*failed(report, **{limit: past}).values()] == [measure]
        if limit in in_tasks_too:
            assert failed(report, by_task=[{"task": "default", limit: measure}]) == {}
            assert [*failed(report, by_task=[{"task": "default", limit: past}]).values()] == [
                measure
            ]


def test_a_limit_on_an_interval_needs_enough_cases(tmp_path):
    limits = {"min_dar_low": 0.95, "min_tar_seq_low": 0.95, "max_gap_high": 0.05}
    few, many = (
        replay(make_agent(answer, cases=cases), tmp_path / str(cases), replays=2)
        for cases in (3, 60)
    )

    assert failed(few, min_dar=1) == {}
    assert list(failed(few, **limits)) == ["dar_low", "tar_seq_low", "gap_high"]
    assert failed(many, **limits, by_task=[{"task": "default", "min_tar_strong_low": 0.95}]) == {}


def test_a_missing_measure_fails_even_the_loosest_limit(run):
    loosest = {limit: float(limit.startswith("max")) for limit in ("min_dar", *NEW_LIMITS)}

    found = failed(dfah.Report.from_json(run), by_task=[{"task": "absent", **loosest}])

    assert found.pop("task[absent].observed_groups") == 0
    assert found.pop("task[absent].failed_tool_call_rate") == "undefined (no tool call was seen)"
    assert list(found.values()) == ["undefined (zero observed groups)"] * (len(loosest) - 1)


def test_one_agreeing_group_in_fifty_fails_the_default_policy(tmp_path):
    def play(case, context):
        return answer(case, context, "yes" if case.case_id == "c0007" else "perhaps")

    report = replay(make_agent(play, cases=50), tmp_path, replays=2)

    assert (report.dar, report.observed_groups) == (1, 1)
    assert failed(report) == {"report_complete": "partial"}


def test_an_unknown_cost_never_passes_a_cost_limit(tmp_path):
    agent = make_agent(lambda case, context: answer(case, context, cost_usd=None))

    unknown = replay(agent, tmp_path / "a")
    reserved = replay(agent, tmp_path / "b", estimated_max_episode_cost_usd=0.25)

    for report in (unknown, reserved):
        assert failed(report, max_cost_per_case_usd=9) == {
            "cost_per_case_usd": "unknown (6 episodes reported no cost)"
        }
    assert "cost_per_case_usd" in failed(unknown.model_copy(), max_cost_per_case_usd=9)


def test_an_edited_report_fails_verification(run):
    flattered = dfah.Report.from_json(run).model_copy(update={"dar": 1.0})

    assert failed(flattered, min_dar=1) == {"artifact_verification": "unverified"}


@given(st.dictionaries(st.sampled_from(NEW_LIMITS), st.floats(0, 1)), st.booleans())
def test_a_new_limit_is_written_and_hashed_only_when_it_is_set(limits, in_task):
    plain = dfah.GatePolicy(by_task=[{"task": "t"}])
    policy = plain.model_copy(update={"by_task": [{"task": "t", **limits}]} if in_task else limits)

    text = policy.model_dump_json()

    assert {name for name in NEW_LIMITS if f'"{name}"' in text} == set(limits)
    assert (policy_hash(policy) == policy_hash(plain)) == (not limits)
    assert dfah.GatePolicy.model_validate_json(text) == policy


@pytest.mark.parametrize(
    "limits", [{"min_dar": 90}, {"required_replays": 1}, {"by_task": [{"task": "t"}] * 2}]
)
def test_an_impossible_policy_is_refused_by_name(limits):
    with pytest.raises(ValueError, match=next(iter(limits))):
        dfah.GatePolicy(**limits)


def test_shadow_mode_records_a_failure_and_blocking_mode_raises_it(wavering_agent, tmp_path):
    policy = dfah.GatePolicy(min_dar=1)
    settings = {"suite": wavering_agent.suite, "replays": 2, "out": tmp_path, "gate": policy}
    shadow, blocking = dfah.Replay(**settings), dfah.Replay(**settings, mode="blocking")

    report = shadow.run(wavering_agent)
    with pytest.raises(dfah.GateViolationError, match="^DFAH gate failed: dar; record: ") as raised:
        blocking.run(wavering_agent)

    shadowed = dfah.GateRecord.from_json(tmp_path / "gates" / f"{report.report_id}.json")
    blocked = dfah.GateRecord.from_json(str(raised.value).partition("record: ")[2])
    assert (shadowed.mode, blocked.mode) == ("shadow", "blocking")
    assert shadowed.policy == blocked.policy == policy
    assert shadowed.result == shadow.last_gate_result == blocking.last_gate_result
    assert dfah.Report.from_json(tmp_path).total_cost_usd == report.total_cost_usd


def test_a_record_whose_policy_was_edited_is_refused(wavering_agent, tmp_path):
    replay(wavering_agent, tmp_path, gate=dfah.GatePolicy(min_dar=1))
    fields = json.loads(next((tmp_path / "gates").iterdir()).read_text())
    fields["policy"]["min_dar"] = 0.5

    with pytest.raises(ValueError, match="policy_sha256"):
        dfah.GateRecord.model_validate(fields)


def test_blocking_mode_needs_a_policy(wavering_agent):
    with pytest.raises(dfah.ConfigurationError, match="gate="):
        dfah.Replay(suite=wavering_agent.suite, mode="blocking")
