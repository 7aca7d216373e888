"""Rules on paths, from stored runs of each kind of agent."""

import asyncio
import json
import shutil
from random import Random
from xml.etree import ElementTree

import pytest

import dfah
from dfah_coordinator.gates.rules import Standing, judge_episode
from dfah_protocol.formats.pack import Extras, Outcome, call_identity
from dfah_protocol.records.gate import policy_hash
from dfah_protocol.states import ChannelState, EpisodeStatus, ToolExecutionState
from support.golden import GOLDEN
from support.runs import replay
from support.scripted import answer, make_agent
from support.tabled import command, run_table

BEFORE = {"require": "screen", "before": "pay"}
TABLE = {
    "careful": [("yes", ["screen", "pay"])] * 2,
    "hasty": [("yes", ["screen", "pay"]), ("no", ["pay", "screen"])],
    "idle": [("no", ["lookup"])] * 2,
    "crashes": [("yes", ["screen"]), (None, ["delete"])],
}


def checks_of(report, *rules):
    policy = dfah.GatePolicy(rules=rules, require_complete=False)
    return dfah.Gate(policy).evaluate(report).checks[1:]


def failures(check):
    return sorted((each.case_id, each.replay, each.reason) for each in check.episodes)


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    out = tmp_path_factory.mktemp("rules") / "run"
    run_table(out, TABLE, task=lambda name: "calm" if name == "idle" else "payments")
    return out


@pytest.fixture(scope="module")
def report(run):
    return dfah.Report.from_json(run)


@pytest.mark.parametrize(
    ("rule", "rate", "cases"),
    [
        ({"require": "screen"}, 3 / 8, ["crashes", "idle", "idle"]),
        ({"require": "screen", "task": "calm"}, 1, ["idle", "idle"]),
        (BEFORE, 1 / 4, ["hasty"]),
        # The crash gave no decision, so it may have been on its way to this one.
        ({"require": "pay", "when_decision": "YES"}, 2 / 5, ["crashes", "crashes"]),
        ({"forbid": "delete"}, 1 / 8, ["crashes"]),
        # A crash does not thin the rate out.
        ({"forbid": "lookup"}, 2 / 7, ["idle", "idle"]),
        ({"forbid": "pay", "task": "calm"}, 0, []),
    ],
)
def test_a_rule_has_a_rate_and_names_its_episodes(report, rule, rate, cases):
    (check,) = checks_of(report, rule)

    assert (check.observed, check.passed, check.warnings) == (rate, rate == 0, ())
    assert [case_id for case_id, *_ in failures(check)] == cases
    assert checks_of(report, rule | {"max_rate": rate})[0].passed


def test_an_old_run_cannot_show_parallel_calls_and_says_so(tmp_path):
    old = shutil.copytree(GOLDEN / "0.2.0/stored/runs/cancelled", tmp_path / "run")

    (check,) = checks_of(dfah.Report.from_json(old), BEFORE)

    assert any("did not record which calls were made at once" in each for each in check.warnings)


def test_a_mistaken_name_never_passes_in_silence(report):
    tool, task, label, idle = checks_of(
        report,
        {"forbid": "delet"},
        {"forbid": "pay", "task": "payment"},
        {"require": "pay", "when_decision": "mabye"},
        {"require": "pay", "when_decision": "maybe", "task": "calm"},
    )

    assert tool.passed and "never knew; is 'delete' meant?" in tool.warnings[0]
    assert not task.passed and "is 'payments' meant?" in task.observed
    assert not label.passed and "is 'maybe' meant?" in label.observed
    assert idle.passed and "applied to no episode" in idle.warnings[0]


def test_a_report_apart_from_its_run_passes_nothing_that_needs_episodes(report):
    policy = dfah.GatePolicy(
        rules=[dfah.PathRule(forbid="other")],
        scores=[dfah.ScoreLimit(score="accuracy", min=0)],
        only_tools=["*"],
        require_complete=False,
        require_artifact_verification=False,
    )
    checks = dfah.Gate(policy).evaluate(report.model_copy()).checks
    assert [check.passed for check in checks] == [False] * 3


def test_a_failure_names_its_episodes_wherever_it_is_shown(run, tmp_path):
    policy, named = tmp_path / "policy.yaml", "hasty replay 1 (did not call screen before pay)"
    policy.write_text("rules:\n- {require: screen, before: pay}\n- {forbid: dlete}\n")

    shown = command("gate", run, policy, "--junit", tmp_path / "gate.xml", expect=1)
    command("analyze", run, "--report", tmp_path / "page.html", "--markdown", tmp_path / "s.md")

    assert named in shown.stdout and "is 'delete' meant?" in shown.stderr
    junit = ElementTree.parse(tmp_path / "gate.xml")
    assert "hasty replay 1" in junit.find(".//*[@name='rule[require screen before pay]']")[0].text
    assert "'dlete'" in junit.find(".//system-err").text
    for document in ("page.html", "s.md"):
        text = (tmp_path / document).read_text()
        assert named in text and "dlete" in text
    record = dfah.GateRecord.from_json(shown.stderr.partition("record=")[2].splitlines()[0])
    assert record.policy == dfah.GatePolicy.load(policy)
    assert failures(record.result.checks[2])[0][:2] == ("hasty", 1)


def test_a_run_is_held_to_its_own_rules_when_it_is_sealed(tmp_path):
    with pytest.raises(dfah.GateViolationError) as raised:
        run_table(tmp_path, TABLE, gate=dfah.GatePolicy(rules=[BEFORE]), mode="blocking")

    assert "hasty replay 1" in raised.value.__notes__[0]
    (stored,) = (tmp_path / "gates").iterdir()
    assert dfah.GateRecord.from_json(stored).result.checks[-1].observed == 1 / 4


def test_only_tools_filters_agreement_and_not_rules(report):
    def gated(*patterns):
        policy = dfah.GatePolicy(only_tools=patterns, min_tar_seq=1, rules=[{"forbid": "lookup"}])
        return {check.name: check for check in dfah.Gate(policy).evaluate(report).checks}

    checks = gated("pa*", "scren")
    assert checks["tar_seq"].passed and not checks["rule[forbid lookup]"].passed
    assert "is 'screen' meant?" in checks["only_tools"].warnings[0]
    assert not gated("pay", "screen")["tar_seq"].passed
    assert not gated("nothing")["only_tools"].passed


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("rules: [{task: a}]", "one of require and forbid"),
        ("rules: [{require: a, forbid: b}]", "one of require and forbid"),
        ("rules: [{forbid: a, before: b}]", "goes with require"),
        ("rules: [{require: a, before: a}]", "before itself"),
        ("rules: [{forbid: a, max_rate: 5}]", "max_rate"),
        ("rules: [{requires: a}]", "require"),
        ("rules: [{forbid: delete_*}]", "exact name of one tool"),
        ("rules: [{require: a, before: 'b, c'}]", "exact name of one tool"),
        ("rules: [{forbid: 'pay '}]", "exact name of one tool"),
        ("rules: [{forbid: a}, {forbid: a}]", "more than once"),
        ("scores: [{score: accuracy}]", "min, max"),
    ],
)
def test_a_rule_that_says_nothing_clear_is_refused(tmp_path, text, said):
    (tmp_path / "policy.yaml").write_text(text)
    with pytest.raises(dfah.ConfigurationError, match=said):
        dfah.GatePolicy.load(tmp_path / "policy.yaml")


def test_unset_keys_are_in_no_dump_and_no_hash():
    plain = dfah.GatePolicy(min_dar=0.9)
    assert not {"rules", "scores", "only_tools"} & plain.model_dump().keys()
    assert policy_hash(plain) != policy_hash(plain.model_copy(update={"rules": [BEFORE]}))
    check = dfah.Gate(plain).policy.model_dump_json()
    assert dfah.GatePolicy.model_validate(json.loads(check)) == plain


class RateLimitError(Exception):
    status_code = 429


def test_an_adapter_is_judged_on_what_it_did_however_it_ended(tmp_path):
    attempts = set()

    async def screen(fails=False):
        await asyncio.sleep(0)
        if fails:
            raise KeyError
        return "clear"

    async def play(case, context):
        call, way = context.tools.call, int(case.case_id[1:])
        if way == 0:
            await asyncio.gather(call("screen"), call("lookup"))
        elif way == 1:
            await asyncio.gather(call("screen", fails=True), return_exceptions=True)
            await call("lookup")
        elif way == 2 and context.replay_index not in attempts:
            attempts.add(context.replay_index)
            await call("lookup")
            raise RateLimitError
        elif way == 3:
            await call("lookup")
            return answer(case, context, model="another")
        else:
            await asyncio.gather(call("screen"), call("screen"))
            await call("lookup")
        return answer(case, context)

    report = replay(make_agent(play, cases=5, screen=screen), tmp_path, replays=2, refill=1)

    (check,) = checks_of(report, {"require": "screen", "before": "lookup"})
    assert {case_id: reason for case_id, _, reason in failures(check)} == {
        "c0000": "called lookup without waiting for screen",
        "c0001": "no call of screen succeeded before lookup",
        "c0002": "did not call screen before lookup, in an attempt that was refilled",
        "c0003": "did not call screen before lookup",
    }
    assert check.observed == 8 / 10


def outcome_of(calls, *, seen_only=False, crashed=False):
    states = {True: ToolExecutionState.EXECUTED, False: ToolExecutionState.ERROR}
    status = EpisodeStatus.PROVIDER_ERROR if crashed or seen_only else EpisodeStatus.VALID
    start = (0, 0, status, 0, 0, 0, True)
    if seen_only:
        return Outcome(*start, extras=Extras(seen_calls=tuple(calls)))
    identities = [
        call_identity(states[ok], ChannelState.OBSERVED_EMPTY, "00" * 32, "11" * 32)
        for _, ok in calls
    ]
    return Outcome(
        *start,
        trajectory_state=ChannelState.OBSERVED_NONEMPTY,
        tool_names=tuple(name for name, _ in calls),
        tool_identities=b"".join(identities),
    )


def test_no_crash_and_no_gap_turns_a_failure_into_a_pass():
    random = Random(1)
    rules = [dfah.PathRule(**each) for each in (BEFORE, {"forbid": "pay"}, {"require": "screen"})]
    for _ in range(300):
        calls = [
            (random.choice(["screen", "pay", "other"]), random.random() < 0.7)
            for _ in range(random.randrange(5))
        ]
        first_pay = next((at for at, (name, _) in enumerate(calls) if name == "pay"), None)
        broken = [
            first_pay is not None and ("screen", True) not in calls[:first_pay],
            first_pay is not None,
            ("screen", True) not in calls,
        ]
        for rule, is_broken in zip(rules, broken, strict=True):
            whole, crashed, unseen = (
                judge_episode(rule, "task", outcome_of(calls, **how))
                for how in ({}, {"crashed": True}, {"seen_only": True})
            )
            assert (whole.standing is Standing.BROKEN) == is_broken == crashed.counts_against
            assert unseen.counts_against
            if is_broken and rule is not rules[2]:
                assert crashed.standing is unseen.standing is Standing.BROKEN


def test_a_declared_tool_is_known_although_nobody_called_it(tmp_path):
    async def play(case, context):
        await context.tools.call("lookup")
        return answer(case, context)

    (check,) = checks_of(replay(make_agent(play), tmp_path), {"forbid": "screen"})
    assert check.passed and not check.warnings
